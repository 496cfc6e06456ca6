"""What differs between distributions."""

from typing import Any

from rigfleet.domain.failure import Failure
from rigfleet.domain.settings import Host, Mirror
from rigfleet.domain.snapshot import NoPython, System
from rigfleet.planner.steps import Repository
from rigfleet.planner.tables import table


def supported(system: System | NoPython, needed: str, otherwise: str) -> dict[str, Any]:
    """The distribution's facts. Refuses to install `needed` on one that rigfleet does not know."""
    known = table("systems")
    architecture = system.architecture if isinstance(system, System) else "amd64"
    name = f"{system.id}-{system.version}"
    if name not in known or architecture != "amd64":
        found = name if architecture == "amd64" else f"{name} on {architecture}"
        raise Failure(
            f"This host needs {needed}, and runs {found}. "
            f"rigfleet installs software only on amd64 {', '.join(known)}.",
            f"{otherwise}.",
        )
    return {"id": system.id, "system": name, **known[name]}


def repository(vendor: str, host: Host, facts: dict[str, Any]) -> Repository:
    own = {key: value.format(**facts) for key, value in table("vendors")[vendor].items()}
    mirror = host.mirrors.get(vendor, Mirror())
    base = (mirror.url or own["url"]).rstrip("/")
    return Repository(
        name=vendor,
        url=f"{base}/{own['path']}",
        suite=own["suite"],
        key_url=mirror.key or f"{base}/{own['key']}",
        fingerprint=(mirror.fingerprint or own["fingerprint"]).replace(" ", "").upper(),
    )
