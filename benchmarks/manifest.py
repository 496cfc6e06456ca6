"""Time and memory to read a manifest and its lock, at 100 and 1,000 hosts: `make bench`.

Every host has settings, a service's override and a choice of cards of its own, so nothing is
shared that a real fleet might not share. Time is the processor's, the best of a few rounds.
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import yaml

from rigfleet import collector
from rigfleet.resolve import lock_file
from rigfleet.resolve.lock import Lock
from rigfleet.resolve.pinned_profiles import read_manifest

SIZES = (100, 1000)
ROUNDS = 5
MOST_GROWTH = 15


def write(file: Path, count: int) -> None:
    names = [f"rig{number}" for number in range(count)]
    host = {"groups": ["all-rigs"], "cards": {"display": {"keep_free": "2GiB"}}}
    services = {
        "chat": {
            "hosts": names,
            "profile": "qwen3.6-27b/dual",
            "overrides": {name: {"max_seqs": 1 + n % 8} for n, name in enumerate(names)},
            "variants": {"short": {"context": "32K"}},
        },
        "coder": {"hosts": ["all-rigs"], "model": "acme/coder", "port": 8001},
    }
    hosts = {name: {"address": f"ops@{name}.example:22", **host} for name in names}
    manifest = {"version": 1, "groups": {"all-rigs": {}}, "hosts": hosts, "services": services}
    choice = {"inputs": "0", "cards": ["0000:01:00.0", "0000:02:00.0"], "tensor_parallel": 2}
    lock = lock_file.empty() | {"choices": {name: {"chat": choice} for name in names}}
    dumper = type("Dumper", (yaml.SafeDumper,), {"ignore_aliases": lambda *_: True})
    file.write_text(yaml.dump(manifest, Dumper=dumper))
    lock_file.beside(file).write_text(yaml.dump(lock, Dumper=dumper))


def read(file: Path) -> float:
    lock_file._parse.cache_clear()
    began = time.process_time()
    assert Lock(read_manifest(file).fleet()).choices("rig0")
    return time.process_time() - began


def main() -> None:
    collector.relax()
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        for count in SIZES:
            write(file := Path(folder, "rigs.yaml"), count)
            seconds = min(read(file) for _ in range(ROUNDS))
            tracemalloc.start()
            read(file)
            peak_mb = tracemalloc.get_traced_memory()[1] / 10**6
            tracemalloc.stop()
            figures.append((seconds, peak_mb))
            print(f"{count:5} hosts: {seconds:.2f} s, at most {peak_mb:.1f} MB")
    if max(large / small for small, large in zip(*figures, strict=True)) > MOST_GROWTH:
        raise SystemExit(f"Missed: ten times the hosts should cost under {MOST_GROWTH} times more.")


if __name__ == "__main__":
    main()
