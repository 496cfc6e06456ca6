"""Showing what hosts run."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rigfleet.cli.terminal import echo
from rigfleet.domain.snapshot import Snapshot
from rigfleet.planner.drift import drift_of
from rigfleet.rollout.rig import Rig


def status_as_json(rig: Rig) -> dict[str, Any]:
    if rig.failure:
        return {"services": {}, "drift": [], "error": str(rig.failure)}
    host, seen = rig.target.host, rig.target.seen
    instances = seen.instances if isinstance(seen, Snapshot) else {}
    services: dict[str, Any] = {
        service.name: {"healthy": False, "release": None, "state": "not deployed"}
        for service in host.services
    }
    for name, instance in instances.items():
        services[name] = {
            "healthy": instance.healthy,
            "release": instance.release,
            "state": instance.unit.state,
            "cards": instance.spec.get("cards", []),
            "uptime_s": instance.unit.uptime_s,
        }
    return {"services": services, "drift": list(drift_of(host, seen)), "error": None}


def show_health(report: Mapping[str, Any]) -> None:
    table = Table("HOST", "SERVICE", "HEALTH", "RELEASE", "CARDS", "UP", box=None, pad_edge=False)
    for host, entry in report.items():
        if entry["error"]:
            table.add_row(host, "", Text("unknown", "red"))
        for name, service in entry["services"].items():
            state = "unhealthy" if service["state"] == "active" else service["state"]
            health = Text("healthy", "green") if service["healthy"] else Text(state, "red")
            cards = " ".join(card.removeprefix("0000:") for card in service.get("cards", []))
            uptime = _duration(service.get("uptime_s", 0))
            table.add_row(host, name, health, service["release"], cards, uptime)
    Console(width=200).print(table)
    for host, entry in report.items():
        for drift in entry["drift"]:
            echo(f"{host}: drift: {drift}", "yellow")
        if entry["error"]:
            echo(f"{host}: {entry['error']}", "red")


def _duration(seconds: int) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds >= length:
            return f"{seconds // length}{unit}"
    return ""
