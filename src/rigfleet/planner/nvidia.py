"""Which NVIDIA drivers suit a set of cards and an image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rigfleet.domain.failure import Failure
from rigfleet.domain.quantities import version_numbers
from rigfleet.domain.snapshot import PciCard, Snapshot
from rigfleet.planner.tables import table

VENDOR = 0x10DE
ANY_BRANCH = 9999


@dataclass(frozen=True)
class Suitable:
    module: str
    first_branch: int
    last_branch: int
    generations: str


def cards_on_bus(snapshot: Snapshot) -> list[PciCard]:
    """Less those that are set aside for a virtual machine."""
    return [card for card in snapshot.pci if card.vendor == VENDOR and card.driver != "vfio-pci"]


def working_driver(snapshot: Snapshot) -> str | None:
    return snapshot.driver.loaded if snapshot.gpus else None


def suitable_for(cards: Sequence[PciCard]) -> Suitable:
    known = table("nvidia")["generations"]
    found = [[each for each in known if each["from_device"] <= card.device][-1] for card in cards]
    names = " and ".join(sorted({each["name"] for each in found}))
    modules = [m for m in ("open", "proprietary") if all(m in each["modules"] for each in found)]
    if not modules:
        raise Failure(
            f"No single NVIDIA driver serves these cards: {names}.",
            "take the odd card out, or bind it to vfio-pci.",
        )
    first = max(each.get("first_branch", 0) for each in found)
    last = min(each.get("last_branch", ANY_BRANCH) for each in found)
    return Suitable(modules[0], first, last, names)


def branch_floor(cuda_versions: Iterable[str]) -> int:
    """The oldest branch that runs all of these. An unknown CUDA needs at least the newest's."""
    floors: dict[int, int] = table("nvidia")["cuda_floors"]
    needed = max((version_numbers(version)[:1] for version in cuda_versions), default=())
    return max((branch for cuda, branch in floors.items() if (cuda,) <= needed), default=0)


def newest_cuda(branch: int) -> int:
    floors: dict[int, int] = table("nvidia")["cuda_floors"]
    return max((cuda for cuda, floor in floors.items() if floor <= branch), default=0)


def branch_of(version: str) -> int:
    return version_numbers(version)[0]
