"""`--help` and `validate`, against `pyinfra --version`."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, interleaved, ratios
from benchmarks.tools import BIN, Command, peers_venv

ROUNDS = 15
ROOT = Path(__file__).parents[1]
PEER = "pyinfra --version"


def measure(rounds: int) -> Iterator[Figure]:
    manifest = ROOT / "inventory/examples/router.yaml"
    commands = {
        PEER: Command([peers_venv() / "bin/pyinfra", "--version"], ROOT).run,
        "rigfleet --help": Command([BIN / "rigfleet", "--help"], ROOT).run,
        "rigfleet validate": Command([BIN / "rigfleet", "validate", "-f", manifest], ROOT).run,
    }
    runs = interleaved(commands, rounds)
    times = {name: [run.wall_s for run in each] for name, each in runs.items()}
    for name, each in times.items():
        yield Figure(name, each, "s")
        if name != PEER:
            yield Figure(f"{name} / {PEER}", ratios(each, times[PEER]), "x", most=0.5)
