"""The way back from a comparison of layouts, for when its controller is no longer there."""

from __future__ import annotations

import os
import time
from typing import Any

from . import jobs, lease, record
from .system import Say

# More than one beat of the lease, so that a controller which reconnects keeps its host.
GRACE_S = 20


def arm(service: str, hold: dict[str, str], timeout_s: int) -> None:
    """Before each layout. `hold` has the `by` and `since` that the comparison's holds will have."""
    instances = _instances_of(service)
    if not _is_held(instances, hold):
        home = {
            name: {**each, "secrets": record.secrets_of(name)} for name, each in instances.items()
        }
        request = {"service": service, "hold": hold, "home": home, "timeout_s": timeout_s}
        jobs.start("detour", os.urandom(6).hex(), "detour.guard", request, preempt=True)


def guard(service: str, hold: dict[str, str], home: Any, timeout_s: int, say: Say) -> None:
    """Once no run holds the host, end the comparison's own hold if it is still there."""
    say(f"{service} goes back to its release if this comparison's controller is lost")
    attended = time.monotonic()
    while time.monotonic() < attended + GRACE_S:
        time.sleep(1)
        if lease.is_taken() or jobs.is_running("switch"):
            attended = time.monotonic()
    instances = _instances_of(service)
    if _is_held(instances, hold):
        say(f"the controller is gone; putting {service} back")
        request = {
            "changes": way_back(instances, home),
            "others": {"stop": [], "restore": []},
            "timeout_s": timeout_s,
            "prune_next": False,
            "undoable": False,
        }
        jobs.start("switch", os.urandom(6).hex(), "switch.switch", request, preempt=False)


def way_back(instances: Any, home: Any) -> dict[str, Any]:
    changes: dict[str, Any] = {name: {"action": "remove"} for name in instances}
    for name, old in home.items():
        now = instances.get(name)
        is_running = now and now["standing"]["current"] == old["standing"]["current"]
        is_same = is_running and record.secrets_of(name) == old["secrets"]
        changes[name] = {**old, "action": "note" if is_same else "start"}
    return changes


def _instances_of(service: str) -> dict[str, Any]:
    instances = record.load()["instances"].items()
    return {n: each for n, each in instances if record.current(each)["spec"]["service"] == service}


def _is_held(instances: Any, hold: dict[str, str]) -> bool:
    holds = [each["standing"]["hold"] or {} for each in instances.values()]
    return any(hold.items() <= each.items() for each in holds)
