"""The plan for one host."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import ModelFacts, ServicePins
from rigfleet.domain.settings import FolderModel, Host, HubModel, Service
from rigfleet.domain.snapshot import NoPython, Snapshot
from rigfleet.planner import downloads, nvidia, placement
from rigfleet.planner.base import plan_base, plan_helper, plan_python, plan_watchdog
from rigfleet.planner.changes import Change
from rigfleet.planner.differences import collide
from rigfleet.planner.docker import plan_docker
from rigfleet.planner.driver import plan_driver
from rigfleet.planner.instance import plan_instance
from rigfleet.planner.nccl import plan_library
from rigfleet.planner.placement import Placement
from rigfleet.planner.plan import Chosen, Decision, Plan
from rigfleet.planner.pruning import plan_pruning
from rigfleet.planner.release import launch_of, plan_release
from rigfleet.planner.steps import (
    Deferred,
    Launch,
    LoadDriver,
    Note,
    RemoveInstance,
    StartRelease,
    Step,
    deferred,
)
from rigfleet.planner.terms import Terms


def as_held(host: Host, seen: Snapshot | NoPython, terms: Terms) -> Host:
    """The host with each service replaced by the variant that it is held on, if any."""

    def form(service: Service) -> Service:
        hold = terms.hold_on(service.name, seen)
        variant = service.variants.get(hold.variant or "") if hold else None
        return replace(variant, variants=service.variants) if variant else service

    return replace(host, services=tuple(map(form, host.services)))


def plan_host(
    host: Host, pins: Mapping[str, ServicePins], seen: Snapshot | NoPython, terms: Terms
) -> Plan:
    """Raises a Failure for whatever is known to fail, so that nothing is changed in vain."""
    for service in host.services:
        if model := pins[service.name].model:
            placement.check_size(service, model.facts)
    if isinstance(seen, NoPython):
        return Plan.of(list(plan_python(seen)) if host.services else [])
    if seen.is_switching:
        later = deferred("service", "~", "everything else", "needs that switch's outcome")
        return Plan.of([*plan_helper(seen), later])
    decisions = list(_decide(host, pins, seen, terms))
    # While a release is undecided or left out, so is what it needs.
    if not terms.holds and not any(isinstance(each, Deferred) for each in decisions):
        decisions += plan_pruning(host, seen, decisions, terms.rollout.keep)
    if any(isinstance(each, Step) for each in decisions):
        decisions = [*plan_helper(seen), *decisions]
    elif host.services:
        decisions += plan_helper(seen)  # So that the next run is one command again.
    plan = Plan.of(decisions)
    downloads.check_space(plan.steps, seen)
    _check_room(plan, seen)
    return plan


def _decide(
    host: Host, pins: Mapping[str, ServicePins], snapshot: Snapshot, terms: Terms
) -> Iterator[Decision]:
    models = {each.name: _model(each, pins[each.name], snapshot) for each in host.services}
    placed = {each.name: placement.on_cpu(each) for each in host.services if each.device == "cpu"}
    if host.services:
        yield from plan_base(host, snapshot)
    else:
        yield Note("no service runs here")

    if on_gpus := [service for service in host.services if service.device == "gpu"]:
        builds = [downloads.build_for(pins[service.name].image, snapshot) for service in on_gpus]
        floor = nvidia.branch_floor(build.cuda for build in builds if build.cuda)
        driver = list(plan_driver(host, snapshot, floor, terms.packages))
        settled = not any(isinstance(step, LoadDriver) for step in driver)
        if not settled:
            _check_not_lent_out(snapshot, terms)
        yield from driver
        yield from plan_library(host, snapshot, settled, terms.packages)
        if settled:
            placed |= placement.place_as_locked(on_gpus, models, snapshot, terms.choices)
            yield from _choices(on_gpus, models, placed, snapshot)
        else:
            placement.check_count(on_gpus, len(nvidia.cards_on_bus(snapshot)))

    if host.services:
        yield from plan_docker(host, snapshot, terms.packages)
    launches = {
        service.name: launch_of(
            host,
            service,
            pins[service.name],
            models[service.name],
            image,
            placed[service.name],
            snapshot,
        )
        for service in host.services
        if service.name in placed and (image := downloads.image_facts(pins[service.name], snapshot))
    }
    for service in host.services:
        if _is_in_scope(service.name, launches, snapshot, terms):
            launch = launches.get(service.name)
            why = "needs the image" if service.name in placed else "needs the driver"
            yield from _service(service, pins[service.name], launch or why, snapshot, terms)
    yield from plan_watchdog(host, snapshot)

    for name in sorted(snapshot.instances.keys() - models.keys()):
        if _is_in_scope(name, launches, snapshot, terms):
            change = Change("-", name, "stop it and remove its unit", "it is not in the manifest")
            yield RemoveInstance("service", change, name)


def _service(
    service: Service, pins: ServicePins, launch: Launch | str, snapshot: Snapshot, terms: Terms
) -> Iterator[Decision]:
    """In place of a launch there may be the reason that it cannot be known yet."""
    instance = snapshot.instances.get(service.name)
    yield from downloads.plan_image(service, pins, snapshot)
    if pins.model and isinstance(service.model, HubModel):
        yield from downloads.plan_weights(service.model, pins.model, snapshot)
    if isinstance(launch, str):
        step = deferred("service", "~" if instance else "+", service.name, launch)
        restart = instance is not None and instance.current.spec["image"] != pins.image.digest
        yield replace(step, change=replace(step.change, restart=restart))
        return
    yield from plan_release(launch, snapshot)
    hold = terms.hold_on(service.name, snapshot)
    yield from plan_instance(launch, instance, hold, terms.rollout.ready_timeout_s)


def _check_not_lent_out(snapshot: Snapshot, terms: Terms) -> None:
    holds = [terms.hold_on(name, snapshot) for name in snapshot.instances]
    if stop := next((hold for hold in holds if hold and hold.kind == "stop"), None):
        raise Failure(
            f"The driver needs work, and the cards may be in other use: {stop}.",
            "run `rigfleet start` for this host when they are free; it sees to the driver first.",
        )


def _check_room(plan: Plan, snapshot: Snapshot) -> None:
    """A held release keeps cards and a port that the manifest may since have given away."""
    leaving = {s.instance for s in plan.steps if isinstance(s, StartRelease | RemoveInstance)}
    for start in (step for step in plan.steps if isinstance(step, StartRelease)):
        for name, other in snapshot.instances.items():
            stays = name not in leaving and other.standing.hold and not other.standing.is_stopped
            if stays and collide(start.launch.spec.canonical(), other.current.spec):
                raise Failure(
                    f"{start.instance} needs a card or port that {name} has: "
                    f"it is {other.standing.hold}.",
                    f"end that with `rigfleet start {name}`, or give {start.instance} others.",
                )


def _is_in_scope(
    name: str, launches: Mapping[str, Launch], snapshot: Snapshot, terms: Terms
) -> bool:
    """`use` and `start` touch another service only if it is in the way."""
    if not terms.holds or name in terms.holds:
        return True
    wanted = [launches[each].spec.canonical() for each in terms.holds if each in launches]
    instance = snapshot.instances.get(name)
    return instance is not None and any(collide(instance.current.spec, spec) for spec in wanted)


def _choices(
    services: Sequence[Service],
    models: Mapping[str, ModelFacts],
    placed: Mapping[str, Placement],
    snapshot: Snapshot,
) -> Iterator[Chosen]:
    # What a variant leaves for the other services is for an afternoon, not for the lock.
    for service in [each for each in services if each.variant] or services:
        if "auto" in (service.cards, service.tensor_parallel):
            choice = placement.choice_of(
                service, models[service.name], placed[service.name], snapshot
            )
            yield Chosen(service.label, choice)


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
