"""Wall time for one changed setting on 20 hosts: a canary, then five at a time."""

from collections.abc import Iterator
from functools import partial

from benchmarks.figures import Figure, interleaved, leads
from benchmarks.rack import Rack
from benchmarks.tools import ANSIBLE, APPLY, Usage

ROUNDS = 3
HOSTS, BATCH = 20, 5
TARGETS = {ANSIBLE: 5}


def measure(rack: Rack, rounds: int) -> Iterator[Figure]:
    boxes = rack.serving(HOSTS)
    deployment = rack.deployment({box.name: {} for box in boxes}, batch=BATCH)
    deployment.open_masters()

    def turn(tool: str) -> Usage:
        deployment.edition += 1
        usage = deployment.run(tool)
        deployment.check(tool, boxes)
        return usage

    runs = interleaved({tool: partial(turn, tool) for tool in (APPLY, *TARGETS)}, rounds)
    rack.power_off()
    yield from leads({tool: [run.wall_s for run in each] for tool, each in runs.items()}, TARGETS)
