"""A service's release on one host, and what must be staged for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rigfleet.domain.pins import ModelFacts, ServicePins
from rigfleet.domain.release import Binding, Spec
from rigfleet.domain.settings import FolderModel, Host, Service
from rigfleet.domain.snapshot import ImageFacts, Snapshot
from rigfleet.engines import ENGINES
from rigfleet.planner import nccl
from rigfleet.planner.changes import Change
from rigfleet.planner.patches import overlays_for
from rigfleet.planner.placement import Placement
from rigfleet.planner.plan import Decision, Wanted
from rigfleet.planner.steps import BuildOverlay, Launch, Note, Overlay, WriteRelease


def launch_of(
    host: Host,
    service: Service,
    pins: ServicePins,
    model: ModelFacts,
    image: ImageFacts,
    placement: Placement,
    snapshot: Snapshot,
) -> Launch:
    patching = list(overlays_for(service, pins, model, image, len(placement.cards)))
    overlays = tuple(each for each in patching if isinstance(each, Overlay))
    spec = _spec(service, pins, placement, overlays, snapshot)
    peers = nccl.peers_of(placement.cards, snapshot.links)
    binding = Binding(host.data_dir, tuple(card.uuid for card in placement.cards), peers)
    settings = nccl.settings_for(service, peers)
    command = ENGINES[service.engine].command(spec, image.version, settings.peer_access)
    command = replace(command, env=settings.env | dict(command.env))

    cards = ", ".join(str(snapshot.gpus.index(card)) for card in placement.cards)
    layout = f"TP={spec.tensor_parallel}{f' on cards {cards}' if cards else ''}"
    notes = [Note(f"{service.name}: {layout} ({placement.reason})")]
    if settings.env:
        variables = " ".join(f"{key}={value}" for key, value in settings.env.items())
        notes.append(Note(f"{service.name}: {variables} ({settings.reason})"))
    notes += [each for each in patching if isinstance(each, Note)]
    return Launch(service, pins, spec, binding, command, overlays, image.version, tuple(notes))


def plan_release(launch: Launch, snapshot: Snapshot) -> Iterator[Decision]:
    spec = launch.spec
    yield Wanted(spec, launch.pins.image.reference)
    for overlay in launch.overlays:
        if overlay.id not in snapshot.store.overlays:
            names = ", ".join(patch.name for patch in overlay.patches)
            change = Change("+", "patch", f"build {names}", "the stock file's hash is known")
            yield BuildOverlay("patches", change, launch.pins.image, overlay)
    if spec.id not in snapshot.store.releases:
        change = Change("+", "release", f"write {spec.id} of {spec.service}")
        yield WriteRelease("service", change, spec, launch.pins.files)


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
