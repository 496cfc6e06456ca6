"""Fetching and verifying 2 GB of weights, against `hf download` and `sha256sum`.

Ours is timed from the line that announces the step until the deploy ends, so it includes the probe
that follows. Both read the same stand-in for the hub, with no limit on the link.
"""

import hashlib
import random
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.figures import Figure, interleaved, ratios
from benchmarks.rack import INT4, Rack
from benchmarks.tools import APPLY, PEERS, peers_venv
from rigfleet.lab import cgroups, machine
from tests.support.fleet import LabFleet, read_until
from tests.support.ssh import Box

ROUNDS = 3
MODEL, SHARDS, SHARD_BYTES = "acme/2gb", 4, 500 * 10**6
HOSTS_PYTHON = "3.13"
BY_HAND = """\
export PYTHONPATH=/opt/hf HF_ENDPOINT={hub} HF_HUB_DISABLE_TELEMETRY=1
export HF_HUB_DISABLE_UPDATE_CHECK=1 HF_HUB_DISABLE_PROGRESS_BARS=1
python3 /opt/hf/bin/hf download {model} --local-dir /srv/model >/dev/null
cd /srv/model; sha256sum *.safetensors"""
WIPE = "rm -rf /srv/model /var/lib/rigfleet/blobs/* /var/lib/rigfleet/weights/*/*; sync"


def measure(rack: Rack, rounds: int) -> Iterator[Figure]:
    shards = {
        f"model-{n}.safetensors": random.Random(n).randbytes(SHARD_BYTES // 100) * 100
        for n in range(SHARDS)
    }
    sums = [f"{hashlib.sha256(data).hexdigest()}  {name}" for name, data in shards.items()]
    rack.hub.publish(MODEL, INT4, {"model.safetensors": None, **shards})
    rack.power_off()
    (box,) = rack.serving(1)
    box.write("/opt/hf.tar", _hf().read_bytes())
    box.run("tar -xf /opt/hf.tar -C /opt; python3 -m compileall -q /opt/hf")
    deployment = rack.deployment({box.name: {}}, model=MODEL)
    deployment.run(APPLY)
    peaks_mb = []

    def ours() -> float:
        box.run(WIPE)
        seconds, peak_mb = _fetch(deployment.fleet, box, deployment.command(APPLY).words)
        peaks_mb.append(peak_mb)
        folder = box.run("dirname /var/lib/rigfleet/weights/*/model-0.safetensors")
        assert box.run(f"cd {folder}; sha256sum *.safetensors").splitlines() == sums
        return seconds

    def by_hand() -> float:
        box.run(WIPE)
        began = time.monotonic()
        assert box.run(BY_HAND.format(hub=rack.hub.url, model=MODEL)).splitlines() == sums
        return time.monotonic() - began

    times = interleaved({"rigfleet": ours, "hf download and sha256sum": by_hand}, rounds)
    rack.power_off()
    del rack.hub.repos[MODEL]
    yield from (Figure(name, each, "s") for name, each in times.items())
    yield Figure(" / ".join(times), ratios(*times.values()), "x", most=1.15)
    yield Figure("memory of the download's processes", peaks_mb, "MB", most=300)


def _fetch(fleet: LabFleet, box: Box, command: Sequence[str | Path]) -> tuple[float, float]:
    peaks_kib: dict[int, int] = {}
    with fleet.start(command) as deploy:
        read_until(deploy, f"[{box.name}] + weights")
        began = time.monotonic()
        while deploy.poll() is None:
            peaks_kib |= _download_peaks_kib(box)
            time.sleep(0.1)
        seconds = time.monotonic() - began
        assert (deploy.returncode, bool(peaks_kib)) == (0, True), deploy.stdout.read()
    return seconds, sum(peaks_kib.values()) * 1024 / 10**6


def _download_peaks_kib(box: Box) -> dict[int, int]:
    """The most that each process has had resident. The page cache is not theirs to keep."""
    peaks = {}
    unit = f"{box.lab_host.cgroup}/boot1/payload/system.slice/rigfleet_download.service"
    for pid in cgroups.members(unit):
        with suppress(OSError, TypeError):  # It has just ended.
            status = Path(f"/proc/{pid}/status").read_text()
            peaks[pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return peaks


def _hf() -> Path:
    """The hub's own client, for the hosts' Python."""
    requirements = PEERS / "hf.txt"

    def build(folder: Path) -> None:
        machine.run(
            *(peers_venv() / "bin/pip", "install", "--no-deps", "--no-compile", "-r", requirements),
            *("--target", folder / "hf", "--python-version", HOSTS_PYTHON, "--only-binary=:all:"),
        )
        machine.run("tar", "-cf", folder / "hf.tar", "-C", folder, "hf")
        shutil.rmtree(folder / "hf")

    pins = hashlib.sha256(requirements.read_bytes()).hexdigest()[:8]
    return machine.cached(f"hf-{pins}", build) / "hf.tar"
