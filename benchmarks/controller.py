"""The controller's CPU time for 20 hosts that need no change."""

from collections.abc import Iterator
from functools import partial

from benchmarks.figures import Figure, interleaved, leads
from benchmarks.rack import Rack
from benchmarks.tools import ANSIBLE, APPLY, MITOGEN, PLAIN, PYINFRA

ROUNDS = 3
HOSTS = 20
TARGETS = {ANSIBLE: 25, MITOGEN: 20, PYINFRA: 4}


def measure(rack: Rack, rounds: int) -> Iterator[Figure]:
    boxes = rack.serving(HOSTS)
    deployment = rack.deployment({box.name: {} for box in boxes})
    deployment.open_masters()
    turns = {t: partial(deployment.run_unchanged, t, boxes) for t in (APPLY, PLAIN, *TARGETS)}
    runs = interleaved(turns, rounds)
    yield from leads({tool: [run.cpu_s for run in each] for tool, each in runs.items()}, TARGETS)
