"""The doctor's memory and speed on a log of 1 GB."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure

ROUNDS = 1
MOST_MB = 100
BLOCK = (
    b"Dec 25 10:00:01 rig docker[812]: \x1b[1;36m(APIServer pid=1)\x1b[0;0m INFO:     "
    b'127.0.0.1:50000 - "POST /v1/chat/completions HTTP/1.1" 200 OK\r\n'
) * 7000
LAST_LINE = b"NVRM: Xid (PCI:0000:41:00): 79, GPU has fallen off the bus.\n"


def measure(rounds: int) -> Iterator[Figure]:
    seconds, peaks_mb = zip(*(_diagnose() for _ in range(rounds)), strict=True)
    yield Figure("time", seconds, "s")
    yield Figure("memory", peaks_mb, "MB", most=MOST_MB)


def _diagnose() -> tuple[float, float]:
    command = [sys.executable, "-m", "rigfleet", "doctor", "--log", "-", "--json"]
    began = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as doctor:
        for _ in range(10**9 // len(BLOCK) + 1):
            doctor.stdin.write(BLOCK)
        # Not from `wait`, whose figure includes this process, which the doctor was forked from.
        peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{doctor.pid}/status").read_text())[1]
        findings = json.loads(doctor.communicate(LAST_LINE)[0])["findings"]
    assert [each["code"] for each in findings] == ["card-fell-off"]
    return time.monotonic() - began, int(peak_kib) * 1024 / 10**6
