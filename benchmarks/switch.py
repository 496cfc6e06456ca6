"""What a switch adds to the engine's own stop and start: `make bench`.

On one lab host, it alternates two ways of replacing a running container and getting a right answer
from the new one: rigfleet's switch, and `docker stop` and `docker run` by hand. The engine is the
tests' stand-in, which starts and stops at once, so that a real engine's spread hides nothing.
"""

import json
import statistics
import tempfile
from pathlib import Path

from rigfleet.lab.lab import Lab
from tests.standins import engine
from tests.standins.hub import Hub
from tests.support.fleet import LabFleet
from tests.support.ssh import Box

ROUNDS = 10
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


def measure(folder: Path) -> list[tuple[float, float]]:
    with Lab.starting(folder / "lab") as lab, Hub(lab.network.gateway) as hub:
        host, image = lab.add_host(), engine.publish(lab.registry)
        host.start()
        host.wait_for_ssh()
        hub.publish("acme/tiny")
        box, fleet = Box(host.name, lab.ssh_config), LabFleet(folder / "fleet", lab, hub, image)
        by_switch(box, fleet, 0)
        rounds = [(by_hand(box, image), by_switch(box, fleet, n + 1)) for n in range(ROUNDS)]
    lab.down()
    return rounds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        hand, switch = zip(*measure(Path(folder)), strict=True)
    added = [ours - theirs for ours, theirs in zip(switch, hand, strict=True)]
    for name, times in {"by hand": hand, "switch": switch, "added": added}.items():
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"{name:8} median {statistics.median(times):.2f} s, {spread}")
    print(f"ratio    {statistics.median(switch) / statistics.median(hand):.1f}")
    if statistics.median(added) > MOST_ADDED_S:
        raise SystemExit(f"Missed: a switch should add at most {MOST_ADDED_S} s.")


if __name__ == "__main__":
    main()
