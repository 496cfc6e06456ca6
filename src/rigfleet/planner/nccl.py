"""The host's NCCL library, and the container's NCCL settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rigfleet.domain.pins import PackagePins
from rigfleet.domain.release import Peers
from rigfleet.domain.settings import Host, Service
from rigfleet.domain.snapshot import Gpu, Link, Snapshot
from rigfleet.planner import nvidia
from rigfleet.planner.changes import Change
from rigfleet.planner.packages import plan_pinned, source_of
from rigfleet.planner.plan import Adopted, Decision, Pinned
from rigfleet.planner.steps import Note, PackageSet, deferred
from rigfleet.planner.systems import repository, supported

LIBRARY = "libnccl2"

FOR_PEERS: dict[Peers, tuple[str, dict[str, str]]] = {
    "single": ("one card", {}),
    "nvlink": ("NVLink joins the cards", {"NCCL_CUMEM_ENABLE": "0", "NCCL_P2P_LEVEL": "NVL"}),
    "pcie": (
        "every pair has PCIe peer access",
        {"NCCL_CUMEM_ENABLE": "0", "NCCL_P2P_LEVEL": "PHB"},
    ),
    "none": (
        "the cards have no usable peer access",
        {"NCCL_CUMEM_ENABLE": "0", "NCCL_CUMEM_HOST_ENABLE": "0", "NCCL_P2P_DISABLE": "1"},
    ),
}
P2P_VARIABLES = {"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL"}


@dataclass(frozen=True)
class NcclSettings:
    env: dict[str, str]
    peer_access: bool | None
    """The engine's own all-reduce and its allocator follow this. None leaves them alone."""
    reason: str


def plan_library(
    host: Host, snapshot: Snapshot, driver_is_settled: bool, pins: PackagePins
) -> Iterator[Decision]:
    exact = None if host.nccl in ("auto", "unmanaged") else host.nccl
    present = snapshot.packages.get(LIBRARY)
    is_theirs = "nccl" not in snapshot.installed and (present or host.driver == "unmanaged")
    if host.nccl == "unmanaged" or (is_theirs and not exact):
        if present:
            yield Adopted("nccl", present.version)
        return
    facts = supported(snapshot.system, LIBRARY, "set `nccl: unmanaged`; images bring their own")
    working = nvidia.working_driver(snapshot)
    if not (working and driver_is_settled):
        yield deferred("nccl", "~" if present else "+", LIBRARY, "needs the driver")
        return
    source, cuda = repository("nvidia", host, facts), nvidia.newest_cuda(nvidia.branch_of(working))
    wanted = PackageSet("nccl", source_of(facts, source), (LIBRARY,), source, cuda)
    if exact:
        pins = {wanted.source: {wanted.name: {LIBRARY: exact}}}
    elif pins.get(wanted.source, {}).get(wanted.name) == {}:
        yield Note(f"the repository had no {LIBRARY} for this driver; images bring their own")
    change = Change("+", LIBRARY, f"install {exact or f'one for CUDA {cuda}'}")
    for decision in plan_pinned("nccl", wanted, change, pins, snapshot):
        if not (exact and isinstance(decision, Pinned)):  # The manifest is that pin.
            yield decision


def peers_of(cards: Sequence[Gpu], links: Sequence[Link]) -> Peers:
    if len(cards) < 2:
        return "single"
    addresses = {card.address for card in cards}
    among = [link for link in links if link.ends <= addresses]
    if any(link.nvlinks for link in among):
        return "nvlink"
    # A small BAR1 can hang NCCL even though the driver reports peer access.
    mappable = all(card.bar1 is None or card.bar1 >= card.memory / 2 for card in cards)
    return "pcie" if mappable and all(link.p2p for link in among) else "none"


def settings_for(service: Service, peers: Peers) -> NcclSettings:
    own = {name: value for name, value in service.env.items() if isinstance(value, str)}
    if service.nccl != "auto":
        reason = "as listed"
        env = {name: value for name, _, value in (each.partition("=") for each in service.nccl)}
    elif own.keys() & P2P_VARIABLES:
        reason = "`env` decides peer access"
        env = {key: value for key, value in FOR_PEERS[peers][1].items() if key not in P2P_VARIABLES}
    else:
        reason, env = FOR_PEERS[peers]
    final = env | own
    if peers == "single":
        peer_access = None
    elif final.get("NCCL_P2P_DISABLE") == "1" or final.get("NCCL_P2P_LEVEL") == "LOC":
        peer_access = False
    else:
        peer_access = None if peers == "none" else True
    return NcclSettings({name: final[name] for name in env}, peer_access, reason)
