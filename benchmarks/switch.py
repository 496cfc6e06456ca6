"""What a switch adds to the engine's own stop and start.

On one lab host, it alternates two ways of replacing a running container and getting a right answer
from the new one: rigfleet's switch, and `docker stop` and `docker run` by hand. The engine is the
tests' stand-in, which starts and stops at once, so that a real engine's spread hides nothing.
"""

import json
from collections.abc import Iterator
from itertools import count

from benchmarks.figures import Figure, interleaved
from benchmarks.rack import Rack
from tests.support.fleet import LabFleet
from tests.support.ssh import Box

ROUNDS = 5
MOST_ADDED_S = 3

BY_HAND = """
start() {{
    docker run -d --rm --name by-hand -p 127.0.0.1:8001:8000 {image} >/dev/null
    until curl -sf -d '{{}}' 127.0.0.1:8001/v1/completions >/dev/null; do sleep 0.02; done
}}
start; date +%s.%N
docker stop by-hand >/dev/null; while docker inspect by-hand >/dev/null 2>&1; do :; done
start; date +%s.%N
docker rm -f by-hand >/dev/null
"""


def by_hand(box: Box, image: str) -> float:
    began, ended = map(float, box.run(BY_HAND.format(image=image)).split())
    return ended - began


def by_switch(box: Box, fleet: LabFleet, edition: int) -> float:
    """The whole life of the switch's unit, from systemd's journal."""
    fleet.describe([box], chat={"env": {"EDITION": edition}})
    fleet.deploy().succeeded()
    entries = box.run("journalctl -o json UNIT=rigfleet_switch.service").splitlines()
    times = {"Started": 0.0, "Deactivated": 0.0}
    for entry in map(json.loads, entries):
        times |= {
            w: int(entry["__MONOTONIC_TIMESTAMP"]) / 1e6 for w in times if w in entry["MESSAGE"]
        }
    assert times["Deactivated"] > times["Started"] > 0
    return times["Deactivated"] - times["Started"]


def measure(rack: Rack, rounds: int) -> Iterator[Figure]:
    rack.power_off()
    (box,), editions = rack.serving(1), count(1)
    rack.hub.publish("acme/tiny")
    fleet = LabFleet(rack.folder / "switch", rack.lab, rack.hub, rack.image)
    by_switch(box, fleet, 0)
    turns = {
        "by hand": lambda: by_hand(box, rack.image),
        "switch": lambda: by_switch(box, fleet, next(editions)),
    }
    times = interleaved(turns, rounds)
    rack.power_off()
    yield from (Figure(name, each, "s") for name, each in times.items())
    added = [ours - theirs for theirs, ours in zip(*times.values(), strict=True)]
    yield Figure("added", added, "s", most=MOST_ADDED_S)
