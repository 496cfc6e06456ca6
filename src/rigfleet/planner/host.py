"""The plan for one host."""

from collections.abc import Iterator, Mapping

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import ModelFacts, ServicePins
from rigfleet.domain.settings import FolderModel, Host, HubModel, Service
from rigfleet.domain.snapshot import NoPython, Snapshot
from rigfleet.planner import downloads, nvidia, placement
from rigfleet.planner.base import plan_base, plan_python
from rigfleet.planner.docker import plan_docker
from rigfleet.planner.driver import plan_driver
from rigfleet.planner.nccl import plan_library
from rigfleet.planner.release import plan_release
from rigfleet.planner.steps import Change, LoadDriver, Note, Plan, RemoveInstance, Step, deferred


def plan_host(
    host: Host, pins: Mapping[str, ServicePins], seen: Snapshot | NoPython, ready_timeout_s: int
) -> Plan:
    """Raises a Failure for whatever is known to fail, so that nothing is changed in vain."""
    for service in host.services:
        if model := pins[service.name].model:
            placement.check_size(service, model.facts)
    if isinstance(seen, NoPython):
        return Plan(tuple(plan_python(seen)), ())
    if not (host.services or seen.instances):
        return Plan((), ("no service runs here",))
    decisions = list(_decide(host, pins, seen, ready_timeout_s))
    # Services that share an image, weights or a patch would each ask for it.
    steps = {each.change: each for each in decisions if isinstance(each, Step)}
    downloads.check_space(list(steps.values()), seen)
    notes = tuple(each.text for each in decisions if isinstance(each, Note))
    return Plan(tuple(steps.values()), notes)


def _decide(
    host: Host, pins: Mapping[str, ServicePins], snapshot: Snapshot, ready_timeout_s: int
) -> Iterator[Step | Note]:
    models = {each.name: _model(each, pins[each.name], snapshot) for each in host.services}
    placed = {each.name: placement.on_cpu(each) for each in host.services if each.device == "cpu"}
    yield from plan_base(host, snapshot)

    if on_gpus := [service for service in host.services if service.device == "gpu"]:
        builds = [downloads.build_for(pins[service.name].image, snapshot) for service in on_gpus]
        floor = nvidia.branch_floor(build.cuda for build in builds if build.cuda)
        driver = list(plan_driver(host, snapshot, floor))
        settled = not any(isinstance(step, LoadDriver) for step in driver)
        yield from driver
        yield from plan_library(host, snapshot, settled)
        if settled:
            placed |= placement.place(on_gpus, models, snapshot.gpus, snapshot.links)
        else:
            placement.check_count(on_gpus, len(nvidia.cards_on_bus(snapshot)))

    if host.services:
        yield from plan_docker(host, snapshot)
    for service in host.services:
        name, pin = service.name, pins[service.name]
        yield from downloads.plan_image(service, pin, snapshot)
        if pin.model and isinstance(service.model, HubModel):
            yield from downloads.plan_weights(service.model, pin.model, snapshot)
        image = downloads.image_facts(pin, snapshot)
        if image and name in placed:
            yield from plan_release(
                host, service, pin, models[name], image, placed[name], snapshot, ready_timeout_s
            )
        else:
            why = "needs the image" if name in placed else "needs the driver"
            yield deferred("service", "~" if name in snapshot.instances else "+", name, why)

    for name in sorted(snapshot.instances.keys() - models.keys()):
        change = Change("-", name, "stop it and remove its unit", "it is not in the manifest")
        yield RemoveInstance("service", change, name)


def _model(service: Service, pins: ServicePins, snapshot: Snapshot) -> ModelFacts:
    if not isinstance(service.model, FolderModel):
        assert pins.model
        return pins.model.facts
    folder = snapshot.model_folders.get(service.model.path)
    if not folder:
        raise Failure(
            f"{service.name}: there is no {service.model.path}/config.json on this host.",
            "put the model there, or correct `model.path`.",
        )
    placement.check_size(service, folder.facts)
    return folder.facts
