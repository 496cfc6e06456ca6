"""How a host differs from what was last proven on it. It needs no pins."""

from collections.abc import Iterator

from rigfleet.domain.settings import Host
from rigfleet.domain.snapshot import Instance, NoPython, Snapshot


def drift_of(host: Host, seen: Snapshot | NoPython) -> Iterator[str]:
    instances = seen.instances if isinstance(seen, Snapshot) else {}
    wanted = [service.name for service in host.services]
    yield from (f"{name}: it is not deployed" for name in wanted if name not in instances)
    for name, instance in instances.items():
        if name not in wanted:
            yield f"{name}: it is not in the manifest"
        if trouble := unit_trouble(instance):
            yield f"{name}: {trouble}"
        elif not instance.healthy:
            yield f"{name}: it fails its health check"
        assert isinstance(seen, Snapshot)
        for file in seen.store.weights.get(instance.spec["model"], ()):
            yield f"{name}: the weight file {file} is missing or altered"


def unit_trouble(instance: Instance) -> str | None:
    if not instance.unit_intact:
        return "its unit was edited"
    if not instance.unit.enabled:
        return "its unit is disabled"
    return None if instance.unit.state == "active" else f"its unit is {instance.unit.state}"
