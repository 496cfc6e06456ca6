"""Runs on a lab host, and prints what `end_state` compares. It shares no code with the probe."""

import base64
import hashlib
import json
import subprocess
from pathlib import Path

FILES = (
    "etc/apt/*/rigfleet-*",
    "etc/mod*/rigfleet-*",
    "etc/docker/daemon.json",
    "etc/systemd/system/rigfleet*",
    "etc/systemd/system/*.d/rigfleet*",
    "etc/rigfleet/firewall.nft",
    "etc/rigfleet/secrets/*",
    "var/lib/rigfleet/overlays/*",
)
UNITS = "docker nvidia-persistenced rigfleet-chat"


def output(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


files = [file for pattern in FILES for file in Path("/").glob(pattern)]
weights = Path("/var/lib/rigfleet/weights").glob("*/*")
held = output("dpkg-query -W $(apt-mark showhold)").splitlines()
state = {
    "files": {
        str(file): [oct(file.stat().st_mode)[-3:], base64.b64encode(file.read_bytes()).decode()]
        for file in files
    },
    "held": dict(map(str.split, held)),
    "headers": output("dpkg-query -Wf '${Package} ' 'linux-headers-*'").split(),
    "weights": {str(file): hashlib.sha256(file.read_bytes()).hexdigest() for file in weights},
    "images": output("docker images --digests -a --format '{{.Repository}}@{{.Digest}}'").split(),
    "cdi": output("docker info --format '{{.CDISpecDirs}}'"),
    "driver": output("cat /sys/module/nvidia/version /boot/simulated-initramfs"),
    "units": output(f"systemctl is-enabled {UNITS}; systemctl is-active {UNITS}").split(),
}
print(json.dumps(state))
