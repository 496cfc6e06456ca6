"""`make bench`, or `python -m benchmarks [NAME]... [--rounds N]` as root."""

import importlib
import inspect
import sys
from contextlib import ExitStack
from functools import cache

import click

from benchmarks import rack
from rigfleet.lab.lab import interrupt_on_any_ending_signal

# Each module has `measure`, which yields figures. This order lets most of them share their hosts.
NAMES = (
    *("startup", "manifest", "planner", "doctor", "unchanged", "controller", "scale"),
    *("change", "switch", "weights", "tokens", "bare"),
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--rounds", type=click.IntRange(1), help="Default: each benchmark's own number.")
def main(names: tuple[str, ...], rounds: int | None) -> None:
    """Run these benchmarks, or all. It exits with 1 if a target is missed."""
    interrupt_on_any_ending_signal()
    missed = []
    with ExitStack() as stack:
        shared_rack = cache(lambda: stack.enter_context(rack.started()))
        for name in (name for name in NAMES if name in names or not names):
            module = importlib.import_module(f"benchmarks.{name}")
            needs_hosts = "rack" in inspect.signature(module.measure).parameters
            count = rounds or module.ROUNDS
            click.echo(f"\n{name}, rounds: {count}. {module.__doc__.splitlines()[0]}")
            for figure in module.measure(*([shared_rack()] if needs_hosts else []), count):
                click.echo(figure)
                missed += [f"{name}: {figure.name}"] * figure.is_missed
    if missed:
        sys.exit("\nMissed:\n" + "\n".join(missed))


main()
