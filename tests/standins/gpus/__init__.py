"""Simulated cards for a lab host. The product sees only files, libraries and packages."""

import json
import subprocess
import uuid
from pathlib import Path

HERE = Path(__file__).parent
GIB = 2**30
BOOT_UNIT = """\
[Unit]
DefaultDependencies=no
After=local-fs.target
Before=sysinit.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/local/lib/simulated-gpus/boot
"""
# Each probe calls it, as `modinfo -k KERNEL ...`, so it does without Python.
MODINFO = """\
#!/bin/sh
case " $* " in *" nvidia "*) cat "/lib/modules/$2/updates/dkms/nvidia.ko" 2>/dev/null && exit;; esac
echo "modinfo: ERROR: Module not found." >&2; exit 1
"""


def card(bus, name="NVIDIA GeForce RTX 3090", gib=24, **facts):
    return {
        "address": f"0000:{bus}:00.0",
        "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, bus)}",
        "vendor": "0x10de",
        "device": "0x2204",
        "name": name,
        "memory": gib * GIB,
        "bar1": GIB // 4,
        "display": False,
        "capability": "8.6",
        "lanes": 16,
        "p2p": False,
        "nvlink": None,
        **facts,
    }


def radeon(bus, device="0x7551", target=120001, gib=32):
    return card(bus, gib=gib, vendor="0x1002", device=device, target=target)


def fit(files, cards, nouveau, radeons=()):
    """`nouveau` is None, `idle` (it can be unloaded) or `console` (it takes a reboot)."""
    program = (HERE / "kernel.py").read_text()
    for name, text in {
        "etc/simulated-gpus.json": json.dumps(
            {"cards": cards, "nouveau": nouveau, "radeons": radeons}
        ),
        "etc/systemd/system/simulated-gpus.service": BOOT_UNIT,
        "usr/local/lib/simulated-gpus/boot": program,
        "usr/local/sbin/modprobe": program,
        "usr/local/sbin/modinfo": MODINFO,
        "usr/local/sbin/dkms": program,
        "usr/local/sbin/update-initramfs": program,
    }.items():
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        (files / name).write_text(text)
        (files / name).chmod(0o644 if name.startswith("etc") else 0o755)
    wants = files / "etc/systemd/system/sysinit.target.wants"
    wants.mkdir(exist_ok=True)
    (wants / "simulated-gpus.service").symlink_to("../simulated-gpus.service")


def build_nvml(version, output):
    compiler = ["cc", "-shared", "-fPIC", f'-DVERSION="{version}"']
    subprocess.run([*compiler, "-o", output, HERE / "nvml.c"], check=True)
    return output


def break_link(box, fault):
    """Containers that start from now on meet this fault of standins/engine/torch.py."""
    box.run(f"echo {fault} > /run/simulated-gpus/link-fault")


def hold_memory(box, cards, pid, gib):
    """For as long as that process lives."""
    lines = "".join(f"{card['uuid']} {pid} {int(gib * GIB)}\n" for card in cards)
    box.run(f"printf '{lines}' >> /run/simulated-gpus/holders")


def break_driver(box, version, fault):
    """Once loaded, it has `no-cards`, or else a link with that fault."""
    box.run(f"echo {version} {fault} > /etc/simulated-driver-faults")
