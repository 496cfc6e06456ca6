"""200 hosts that need no change, behind one jump host. They are names for four lab hosts."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from benchmarks.figures import Figure, interleaved, ratios
from benchmarks.rack import Rack
from benchmarks.tools import APPLY, Usage
from tests.support.ssh import Box

ROUNDS = 3
MANY, FEW, REAL = 200, 20, 4
# Each stands for fifty hosts, and so must admit as many at once. The jump host keeps its defaults.
SSHD_SETTINGS = "/etc/ssh/sshd_config.d/scale.conf"
COUNTING = f"printf 'LogLevel VERBOSE\\nMaxStartups {MANY}\\n' > {SSHD_SETTINGS}"


def measure(rack: Rack, rounds: int) -> Iterator[Figure]:
    jump, *boxes = rack.serving(1 + REAL)
    for box in boxes:
        box.run(f"{COUNTING}; systemctl restart ssh")
    commands = []

    def turn(count: int) -> Usage:
        hosts = {
            f"rig{number}": {"address": box.name, "ssh": {"jump": jump.name}}
            for number, box in zip(range(count), cycle(boxes))
        }
        before = _sessions(boxes)
        usage = rack.deployment(hosts).run(APPLY)  # It fails if it loses a host.
        if "Plan: no changes." not in usage.output:
            raise SystemExit(f"A host needed a change:\n{usage.output}")
        commands.append((_sessions(boxes) - before - len(boxes)) / count)  # Less our counting.
        return usage

    few, many = interleaved({"20": lambda: turn(FEW), "200": lambda: turn(MANY)}, rounds).values()
    for box in boxes:
        box.run(f"rm {SSHD_SETTINGS}; systemctl restart ssh")
    cpu = ratios([run.cpu_s for run in many], [run.cpu_s for run in few])
    yield Figure("SSH commands for each host", [max(commands), min(commands)], "", least=1, most=1)
    yield Figure("memory", [run.peak_mb for run in many], "MB", most=150)
    yield Figure("CPU", [run.cpu_s for run in many], "s")
    yield Figure(f"CPU / that for {FEW} hosts", cpu, "x", most=11)


def _sessions(boxes: Sequence[Box]) -> int:
    count = "journalctl --sync; journalctl -o cat | grep -c '^Starting session'"
    return sum(int(box.run(count)) for box in boxes)
