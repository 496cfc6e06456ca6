"""An instance that spans hosts: one release for all its ranks, and one switch."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rigfleet.domain.failure import Failure
from rigfleet.domain.hashing import short_hash
from rigfleet.domain.release import Rank, Spec
from rigfleet.domain.settings import Host, span_ports
from rigfleet.domain.snapshot import Address, NoPython, Snapshot
from rigfleet.planner import network
from rigfleet.planner.base import plan_helper
from rigfleet.planner.changes import Change
from rigfleet.planner.differences import differences
from rigfleet.planner.layout.demand import SHARE
from rigfleet.planner.plan import Plan
from rigfleet.planner.rounds import next_spec
from rigfleet.planner.steps import (
    NEEDS_RANK,
    Deferred,
    Prune,
    RemoveInstance,
    ResumeRelease,
    StandingStep,
    Step,
    StopInstance,
    SwitchStep,
    deferred,
)

# The rest, such as cards and variables, may differ from host to host.
SHARED = ("image", "device", "rocm", "tensor_parallel", "pipeline_parallel", "tuning", "args")

Outlook = Mapping[str, tuple[Plan, Snapshot | NoPython]]
"""By host."""


@dataclass(frozen=True)
class Draft:
    """A host's releases as they would be with no regard to the other ranks."""

    host: Host
    seen: Snapshot | NoPython
    specs: Mapping[str, Spec]
    """By service. One is missing until the host has its driver and its image."""


def rank_of(service: str, drafts: Sequence[Draft], rank: int) -> Rank | Deferred:
    snapshots = [each.seen for each in drafts if isinstance(each.seen, Snapshot)]
    addresses = _addresses(service, drafts, snapshots) if len(snapshots) == len(drafts) else []
    if late := [each for each in drafts if service not in each.specs]:
        why = f"{NEEDS_RANK} {', '.join(each.host.name for each in late)}"
        # The driver of a host that serves is changed in the gate.
        is_gated = any(_awaits_driver_in_service(each) for each in late)
        return replace(deferred("service", "+", service, why), is_gated=is_gated)
    _check_alike(service, drafts)
    specs, hosts = [each.specs[service] for each in drafts], [each.host.name for each in drafts]
    ips, interfaces = [each.ip for each in addresses], [each.interface for each in addresses]
    id = short_hash([[spec.id for spec in specs], hosts, ips, interfaces])
    return Rank(id, rank, hosts, ips, interfaces[rank], *span_ports(specs[0].port))


def hosts_of(spec: Mapping[str, Any] | None) -> list[str]:
    return list(spec["span"]["hosts"]) if spec and "span" in spec else []


def in_step(own: str, outlook: Outlook, fleet: Collection[str]) -> Plan:
    """This host's plan, given that an instance's ranks all start together or not at all."""
    plan, seen = outlook[own]
    if not isinstance(seen, Snapshot) or seen.is_switching:
        return plan
    for name in seen.serving:
        if _leaves(name, own, outlook):
            _check_others_know(name, seen.instances[name].current.spec, outlook, fleet)
    for name in sorted({*seen.instances, *(s.instance for s in _switch_steps(plan))}):
        hosts = [at for at in hosts_of(_outcome(name, *outlook[own])) if at in outlook]
        if hosts and not any(_is_undecided(outlook[at][0]) for at in hosts):
            plan = _aligned(name, own, hosts, plan, seen, outlook)
    return plan


def _aligned(
    name: str, own: str, hosts: list[str], plan: Plan, snapshot: Snapshot, outlook: Outlook
) -> Plan:
    step = _step_of(name, plan)
    rest = [each for each in plan.steps if each is not step]
    if stopped := [at for at in hosts if _stays_stopped(name, *outlook[at])]:
        note = f"{name} cannot run while it is held stopped on {', '.join(stopped)}"
        # Any pruning was planned for after that step.
        steps = [each for each in rest if not (step and isinstance(each, Prune))]
        return replace(plan, steps=tuple(steps), notes=(*plan.notes, note))
    if not (starting := [at for at in hosts if _starts(name, *outlook[at])]):
        return plan
    if own in starting:
        _check_all_there(name, _outcome(name, plan, snapshot), outlook)
        return plan
    other, instance = starting[0], snapshot.instances[name]
    standing = step.standing if isinstance(step, StandingStep) else instance.standing
    theirs = _step_of(name, outlook[other][0])
    hold = theirs.standing.hold if isinstance(theirs, ResumeRelease) else None
    if hold and hold.kind == "rollback" and own not in hosts_of(_outcome(name, *outlook[other])):
        change = Change("~", name, "stop it", f"{other} rolls back to a release without this rank")
        held = replace(standing, hold=replace(hold, kind="stop", abandoned=standing.current))
        joining: Step = StopInstance("service", change, name, held)
    else:
        _check_all_there(name, instance.current.spec, outlook)
        detail = f"restart on release {standing.current}"
        change = Change("~", name, detail, f"its rank on {other} restarts", restart=True)
        joining = ResumeRelease("service", change, name, standing, None)
    helper = [each for each in plan_helper(snapshot) if each not in rest]
    return replace(plan, steps=(*helper, *rest, joining))


def _leaves(name: str, own: str, outlook: Outlook) -> bool:
    """Whether its plan replaces or removes a rank."""
    plan, seen = outlook[own]
    is_rank = isinstance(seen, Snapshot) and hosts_of(seen.instances[name].current.spec)
    is_removed = isinstance(_step_of(name, plan), RemoveInstance)
    return bool(is_rank and (is_removed or _starts(name, plan, seen)))


def _check_others_know(name: str, spec: Any, outlook: Outlook, fleet: Collection[str]) -> None:
    """Or a host whose own change has failed would be left with half an instance."""
    for host in hosts_of(spec):
        if host in fleet and host not in outlook:
            raise Failure(
                f"{name} has a rank on {host}, which is not part of this run.",
                f"run again when {host} is sound and within any --limit. If it is gone for good, "
                "take it out of the manifest's `hosts`.",
            )


def _check_all_there(name: str, spec: Any, outlook: Outlook) -> None:
    for host in hosts_of(spec):
        if host not in outlook:
            raise Failure(
                f"This release of {name} has a rank on {host}, which is not part of this run.",
                f"run again when {host} is in the manifest, within any --limit, and in reach.",
            )
        theirs = _outcome(name, *outlook[host]) or {}
        if theirs.get("span", {}).get("id") != spec["span"]["id"]:
            raise Failure(
                f"The ranks of {name} would differ: {host} would not run its part of this release.",
                f"put what you want in the manifest, and run `rigfleet start {name}`.",
            )


def _switch_steps(plan: Plan) -> list[SwitchStep]:
    return [step for step in plan.steps if isinstance(step, SwitchStep)]


def _step_of(name: str, plan: Plan) -> SwitchStep | None:
    return next((step for step in _switch_steps(plan) if step.instance == name), None)


def _starts(name: str, plan: Plan, seen: Snapshot | NoPython) -> Mapping[str, Any] | None:
    step = _step_of(name, plan)
    return next_spec(step, seen) if step and isinstance(seen, Snapshot) else None


def _outcome(name: str, plan: Plan, seen: Snapshot | NoPython) -> Mapping[str, Any] | None:
    """The spec of what the host would run after its plan."""
    if spec := _starts(name, plan, seen):
        return spec
    is_leaving = isinstance(_step_of(name, plan), RemoveInstance | StopInstance)
    if is_leaving or not isinstance(seen, Snapshot) or name not in seen.serving:
        return None
    return seen.instances[name].current.spec


def _stays_stopped(name: str, plan: Plan, seen: Snapshot | NoPython) -> bool:
    if isinstance(step := _step_of(name, plan), StandingStep):
        return step.standing.is_stopped
    is_there = isinstance(seen, Snapshot) and name in seen.instances.keys() - seen.serving
    return is_there and step is None


def _is_undecided(plan: Plan) -> bool:
    return any(isinstance(step, Deferred) and step.role == "service" for step in plan.steps)


def _awaits_driver_in_service(draft: Draft) -> bool:
    seen = draft.seen
    is_serving = isinstance(seen, Snapshot) and seen.serving and not seen.gpus
    return bool(is_serving and draft.host.uses_gpus)


def _addresses(service: str, drafts: Sequence[Draft], seen: Sequence[Snapshot]) -> list[Address]:
    names, private = [each.host.name for each in drafts], []
    for draft, snapshot in zip(drafts, seen, strict=True):
        own = network.own_addresses(draft.host, snapshot.addresses)
        private.append([each for each in own if network.is_private(each)])
        if not private[-1]:
            raise Failure(
                f"{service} needs a private address on {draft.host.name}: whoever can reach or "
                "overhear a rank can run code on it.",
                "join its hosts by a private network or a VPN, and name that in `lan_address`.",
                "\n".join(f"{each.interface}: {each.ip}" for each in own),
            )
    head = network.facing(names[0], private[0], [each for own in private[1:] for each in own])
    others = zip(names[1:], private[1:], strict=True)
    chosen = [head, *(network.facing(name, own, [head]) for name, own in others)]
    if len({each.ip for each in chosen}) < len(chosen):
        raise Failure(
            f"Two hosts of {service} have the same address, and so are not on one network.",
            "set each one's `lan_address`.",
            "\n".join(f"{name}: {each.ip}" for name, each in zip(names, chosen, strict=True)),
        )
    return chosen


def _check_alike(service: str, drafts: Sequence[Draft]) -> None:
    head, *others = drafts
    for other in others:
        one, two = (_shared(each.specs[service]) for each in (head, other))
        if values := list(differences(one, two, {})):
            raise Failure(
                f"The ranks of {service} must agree, and {head.host.name} and {other.host.name} "
                "do not.",
                f"set these for the service as a whole, to what suits its smallest host. If one "
                f"host is on a variant, `rigfleet start {service}` ends that.",
                "\n".join(map(str, values)),
            )


def _shared(spec: Spec) -> dict[str, Any]:
    shared = {key: value for key, value in spec.canonical().items() if key in SHARED}
    shared["tuning"] = {key: value for key, value in spec.tuning.items() if key != SHARE}
    # A folder's fingerprint is of its files' times, which differ from copy to copy.
    return shared | ({} if spec.model.startswith("/") else {"model": spec.model})
