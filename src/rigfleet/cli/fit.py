"""`fit`."""

import math
from typing import Any

import click

from rigfleet.cli import options

POSITIVE = click.IntRange(1, 2**50)


@click.command()
@click.argument("model")
@click.option("--gpu", metavar="NAME|GIB", help="A card, such as 'RTX 3090', or its usable GiB.")
@click.option("--tp", "tensor_parallel", type=click.IntRange(1, 1024), default=1, help="Default 1.")
@click.option(
    "--pp", "pipeline_parallel", type=click.IntRange(1, 1024), default=1, help="Likewise."
)
@click.option(
    "--context", type=POSITIVE, metavar="TOKENS", help="Default: the longest that is safe."
)
@click.option("--max-seqs", type=POSITIVE, metavar="N", help="Default: as in a deploy.")
@click.option("--max-batched-tokens", type=POSITIVE, metavar="N", help="Default: as in a deploy.")
@click.option("--kv-cache-dtype", default="auto", metavar="FORMAT", help="Such as fp8.")
@click.option(
    "--gpu-memory-utilization",
    "utilization",
    type=click.FloatRange(0, 1, min_open=True),
    help="Default: the engine's.",
)
@click.option(
    "--speculative-tokens", type=click.IntRange(0, 1024), default=0, metavar="N", help="For MTP."
)
@click.option("--prefix-caching/--no-prefix-caching", default=True, help="On by default.")
@click.option("--weights-bytes", type=POSITIVE, metavar="N", help="In place of the files' sizes.")
@click.option("--engine-version", metavar="VERSION", help="Of vLLM. Default: as in a deploy.")
@options.as_json
def fit(
    model: str,
    gpu: str | None,
    weights_bytes: int | None,
    engine_version: str | None,
    as_json: bool,
    **settings: Any,
) -> int:
    """Say whether a model will boot, and with how much room.

    MODEL is a name on the hub, a folder or a config.json. No weights are downloaded. Without
    --gpu, only the valid tensor-parallel sizes are reported. It exits with 1 if the answer is no.
    """
    from rigfleet.cli.fit_report import FitReport

    if math.isnan(settings["utilization"] or 0):  # It is within every range.
        raise click.BadParameter("not a number.", param_hint="--gpu-memory-utilization")
    report = FitReport(model, gpu, weights_bytes, engine_version, settings)
    if as_json:
        options.print_json(report.as_json())
    else:
        report.show()
    return int(report.verdict == "no")
