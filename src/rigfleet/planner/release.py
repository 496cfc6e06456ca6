"""A service's release on one host, and whether what runs there must give way to it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rigfleet.domain.pins import ModelFacts, ServicePins
from rigfleet.domain.release import Binding, Spec
from rigfleet.domain.settings import FolderModel, Host, Service
from rigfleet.domain.snapshot import ImageFacts, Instance, Snapshot
from rigfleet.engines import ENGINES
from rigfleet.planner import nccl
from rigfleet.planner.drift import unit_trouble
from rigfleet.planner.patches import overlays_for
from rigfleet.planner.placement import Placement
from rigfleet.planner.steps import (
    AwaitInstance,
    BuildOverlay,
    Change,
    Note,
    Overlay,
    StartRelease,
    Step,
    WriteRelease,
)


def plan_release(
    host: Host,
    service: Service,
    pins: ServicePins,
    model: ModelFacts,
    image: ImageFacts,
    placement: Placement,
    snapshot: Snapshot,
    ready_timeout_s: int,
) -> Iterator[Step | Note]:
    name = service.name
    decisions = list(overlays_for(service, pins, model, image, len(placement.cards)))
    overlays = tuple(each for each in decisions if isinstance(each, Overlay))
    yield from (each for each in decisions if isinstance(each, Note))
    for overlay in overlays:
        if overlay.id not in snapshot.store.overlays:
            names = ", ".join(patch.name for patch in overlay.patches)
            change = Change("+", "patch", f"build {names}", "the stock file's hash is known")
            yield BuildOverlay("patches", change, pins.image, overlay)

    spec = _spec(service, pins, placement, overlays, snapshot)
    if spec.id not in snapshot.store.releases:
        change = Change("+", "release", f"write {spec.id} of {name}")
        yield WriteRelease("service", change, spec, pins.files)

    peers = nccl.peers_of(placement.cards, snapshot.links)
    binding = Binding(host.data_dir, tuple(card.uuid for card in placement.cards), peers)
    running = snapshot.instances.get(name)
    why = running and _why_restart(running, spec, binding, pins, ready_timeout_s)
    if running and not why:
        if not running.healthy:
            change = Change("~", name, "wait for it to answer", "it is still starting")
            yield AwaitInstance("service", change, name)
        return

    settings = nccl.settings_for(service, peers)
    command = ENGINES[service.engine].command(spec, image.version, settings.peer_access)
    command = replace(command, env=settings.env | dict(command.env))
    cards = ", ".join(str(snapshot.gpus.index(card)) for card in placement.cards)
    layout = f"TP={spec.tensor_parallel}{f' on cards {cards}' if cards else ''}"
    yield Note(f"{name}: {layout} ({placement.reason})")
    if settings.env:
        variables = " ".join(f"{key}={value}" for key, value in settings.env.items())
        yield Note(f"{name}: {variables} ({settings.reason})")
    if running:
        releases = spec.id if running.release == spec.id else f"{running.release} -> {spec.id}"
        change = Change("~", name, f"restart on release {releases}", why or "", restart=True)
    else:
        change = Change("+", name, f"start release {spec.id} on port {spec.port}")
    yield StartRelease(
        "service", change, name, service, pins, spec, binding, command, overlays, image.version
    )


def _spec(
    service: Service,
    pins: ServicePins,
    placement: Placement,
    overlays: Sequence[Overlay],
    snapshot: Snapshot,
) -> Spec:
    if isinstance(service.model, FolderModel):
        model = f"{service.model.path}@{snapshot.model_folders[service.model.path].fingerprint}"
    else:
        assert pins.model
        model = pins.model.weights_id
    return Spec(
        service=service.name,
        engine=service.engine,
        image=pins.image.digest,
        model=model,
        device=service.device,
        cards=tuple(card.address for card in placement.cards),
        tensor_parallel=placement.tensor_parallel,
        pipeline_parallel=service.pipeline_parallel,
        tuning=service.tuning,
        nccl=service.nccl if service.nccl == "auto" else tuple(sorted(service.nccl)),
        patches={overlay.patches[0].target: overlay.id for overlay in overlays},
        files={path: file.sha256 for path, file in pins.files.items()},
        served_name=service.served_name,
        listen=service.listen,
        port=service.port,
        args=service.args,
        env={name: value for name, value in service.env.items() if isinstance(value, str)},
    )


def _why_restart(
    running: Instance, spec: Spec, binding: Binding, pins: ServicePins, ready_timeout_s: int
) -> str | None:
    if running.release != spec.id:
        return "; ".join(_differences(running.spec, spec.canonical()))
    if running.binding != binding:
        return "its cards, their links or `data_dir` changed"
    if running.secrets_digest != pins.secrets_digest:
        return "a secret changed"
    if trouble := unit_trouble(running):
        return trouble
    if not running.healthy and running.unit.uptime_s > ready_timeout_s:
        return "it fails its health check"
    return None


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if not prefix and isinstance(before or after, Mapping):
            yield from _differences(before or {}, after or {}, f"{key}.")
        else:
            yield f"{prefix.removeprefix('tuning.')}{key}: {_brief(before)} -> {_brief(after)}"


def _brief(value: Any) -> str:
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False).strip('"')
    return text if len(text) <= 40 else f"{text[:19]}..."
