"""A lab's bridge, and its way out for DNS, HTTP and HTTPS."""

import ipaddress
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rigfleet.lab.machine import exclusively, run, succeeds

BRIDGE_PREFIX = "rflab"
FORWARDING = Path("/proc/sys/net/ipv4/ip_forward")
# Present while forwarding is on only because of a lab.
FORWARDING_IS_OURS = Path("/run/rigfleet-lab-forwarding")

RULES = """
table ip {bridge} {{
    chain forward {{
        type filter hook forward priority 0;
        iifname {bridge} oifname {bridge} accept
        iifname {bridge} tcp dport {{ 53, 80, 443 }} accept
        iifname {bridge} udp dport 53 accept
        iifname {bridge} drop
        oifname {bridge} ct state new drop
    }}
    chain postrouting {{
        type nat hook postrouting priority 100;
        ip saddr {subnet} ip daddr != {subnet} masquerade
    }}
}}
"""


@dataclass(frozen=True)
class Network:
    slot: int

    @property
    def bridge(self) -> str:
        return f"{BRIDGE_PREFIX}{self.slot}"

    @property
    def subnet(self) -> ipaddress.IPv4Network:
        return ipaddress.IPv4Network(f"10.213.{self.slot}.0/24")

    @property
    def gateway(self) -> str:
        return str(self.subnet[1])

    def is_free(self) -> bool:
        routed = [route["dst"] for route in _ip("route") if route["dst"] != "default"]
        near = [net for net in map(ipaddress.IPv4Network, routed) if net.prefixlen > 1]
        return not any(self.subnet.overlaps(net) for net in near)

    def up(self) -> None:
        with exclusively("network"):
            run("ip", "link", "add", self.bridge, "mtu", str(uplink_mtu()), "type", "bridge")
            # Left alone, a bridge changes its address as hosts come and go, and ARP goes stale.
            run("ip", "link", "set", self.bridge, "address", f"02:72:66:00:00:{self.slot:02x}")
            run("ip", "address", "add", f"{self.gateway}/24", "dev", self.bridge)
            run("ip", "link", "set", self.bridge, "up")
            run("nft", RULES.format(bridge=self.bridge, subnet=self.subnet))
            # Docker and ufw make iptables drop by default, which no rule of our own table undoes.
            if shutil.which("iptables"):
                policies = run("iptables", "-S")
                for chain, *rule in self._exemptions():
                    if f"-P {chain} DROP" in policies:
                        run("iptables", "-I", chain, *rule)
            if FORWARDING.read_text().strip() == "0":
                FORWARDING_IS_OURS.touch()
                FORWARDING.write_text("1")

    def down(self) -> None:
        """Undo however much of `up` happened."""
        with exclusively("network"):
            for rule in self._exemptions():
                succeeds("iptables", "-D", *rule)
            succeeds("nft", "delete", "table", "ip", self.bridge)
            succeeds("ip", "link", "delete", self.bridge)
            other_labs = any(link["ifname"].startswith(BRIDGE_PREFIX) for link in _ip("link"))
            if FORWARDING_IS_OURS.exists() and not other_labs:
                FORWARDING.write_text("0")
                FORWARDING_IS_OURS.unlink()

    def _exemptions(self) -> list[tuple[str, ...]]:
        ways = [("INPUT", "-i"), ("FORWARD", "-i"), ("FORWARD", "-o")]
        return [(chain, way, self.bridge, "-j", "ACCEPT") for chain, way in ways]


def uplink_mtu() -> int:
    uplinks = {route.get("dev") for route in _ip("route", "show", "default")}
    return min([1500, *(link["mtu"] for link in _ip("link") if link["ifname"] in uplinks)])


def nameservers() -> list[str]:
    """This machine's resolvers, less a loopback stub that a lab host could not reach."""
    files = [Path("/etc/resolv.conf"), Path("/run/systemd/resolve/resolv.conf")]
    lines = [line.split() for file in files if file.exists() for line in file.open()]
    servers = [line[1] for line in lines if line[:1] == ["nameserver"]]
    return [server for server in servers if "." in server and not server.startswith("127.")]


def _ip(*query: str) -> Any:
    return json.loads(run("ip", "-json", *query))
