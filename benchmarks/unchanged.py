"""Wall time for one host that needs no change."""

from collections.abc import Iterator
from functools import partial

from benchmarks.figures import Figure, interleaved, leads
from benchmarks.rack import Rack
from benchmarks.tools import ANSIBLE, APPLY, MITOGEN, PLAIN, PYINFRA, PYINFRA_NO_DELAY

ROUNDS = 3
TARGETS = {ANSIBLE: 10, MITOGEN: 4, PYINFRA: 2.5, PYINFRA_NO_DELAY: None}


def measure(rack: Rack, rounds: int) -> Iterator[Figure]:
    boxes = rack.serving(1)
    deployment = rack.deployment({box.name: {} for box in boxes})
    deployment.open_masters()
    turns = {t: partial(deployment.run_unchanged, t, boxes) for t in (APPLY, PLAIN, *TARGETS)}
    runs = interleaved(turns, rounds)
    yield from leads({tool: [run.wall_s for run in each] for tool, each in runs.items()}, TARGETS)
