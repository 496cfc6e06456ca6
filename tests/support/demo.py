"""What the tests of `rigfleet demo` share."""

import re
from pathlib import Path

from rigfleet.lab import machine
from tests.support.fleet import FleetFolder

QUESTION = {
    "model": "chat",
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "temperature": 0,
    "max_tokens": 12,
}


def traces():
    """Everything of a lab's that could outlive it."""
    machine.install(machine.NEEDS)
    processes = machine.run("ps", "-eo", "pid,args").splitlines()
    return {
        "mounts": Path("/proc/mounts").read_text(),
        "links": re.findall(r"^\d+: ([^:@]+)", machine.run("ip", "link"), re.M),
        "rules": machine.run("nft", "--stateless", "list", "ruleset"),
        "forwarding": Path("/proc/sys/net/ipv4/ip_forward").read_text(),
        "processes": [p for p in processes if re.search("rigfleet-(lab|demo)|vllm|VLLM", p)],
        "cgroups": sorted(Path("/sys/fs/cgroup").glob("**/rflab*")),
        "state": sorted(Path("/var/lib/rigfleet-lab").glob("*")),
    }


def demo_folder(output):
    return Path(re.search(r"fleet folder in (\S+)", output)[1])


def users_own_fleet(folder):
    """A fleet folder whose manifest the demo must not read."""
    fleet = FleetFolder(folder)
    fleet.manifest.write_text("not a manifest")
    fleet.env["RIGFLEET_MANIFEST"] = str(fleet.manifest)
    return fleet


def statuses(verified):
    """Of each check, from `verify --json` of one replica."""
    (run,) = verified.json["runs"]
    print(*run["checks"], sep="\n")
    return {each["check"]: each["status"] for each in run["checks"]}
