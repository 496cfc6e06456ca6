"""Keep, load or install the NVIDIA driver."""

import re
from collections.abc import Iterator

from rigfleet.domain.failure import Failure
from rigfleet.domain.quantities import plural
from rigfleet.domain.settings import DriverChoice, Host
from rigfleet.domain.snapshot import Snapshot
from rigfleet.planner import nvidia
from rigfleet.planner.steps import (
    Change,
    HoldPackages,
    InstallDriver,
    LoadDriver,
    Note,
    StartUnit,
    Step,
    WriteConfig,
)
from rigfleet.planner.systems import repository, supported

# Matches the driver's packages, but not the container toolkit's or Debian's nouveau firmware.
DRIVER_PACKAGE = re.compile(r"(?!.*container|firmware-nvidia-graphics).*(nvidia|cuda-drivers).*")
MODULE_PACKAGE = re.compile(r"nvidia-.*(dkms|kernel-source).*|linux-modules-nvidia-.*")
KERNEL_METAPACKAGE = re.compile(r"linux-image-(?!unsigned|extra)([a-z].*)")
PERSISTENCE = "nvidia-persistenced.service"

SETTINGS = {
    "nouveau_blacklist": ("nouveau", "blacklist it", "it would take the cards first"),
    "modules_at_boot": ("driver modules", "load at boot", "they otherwise appear on first use"),
    "persistence_mode": ("persistence mode", "turn on", "keeps the cards initialised"),
}


def plan_driver(host: Host, snapshot: Snapshot, floor: int) -> Iterator[Step | Note]:
    """`floor` is the oldest branch that the host's images run on."""
    if not nvidia.cards_on_bus(snapshot):
        raise Failure(
            "No NVIDIA card is free on this host's PCI bus.",
            "check `lspci -k` on the host, or set `device: cpu` on its services.",
        )
    working = nvidia.working_driver(snapshot)
    if host.driver == "unmanaged":
        _check_unmanaged(snapshot, working, floor)
        return
    ours = "own_driver" in snapshot.config_files
    if working and _satisfies(working, host.driver, floor):
        yield from _upkeep(snapshot) if ours else [Note(f"driver {working} is kept: it suits")]
        return
    on_disk = snapshot.driver.on_disk
    if not (on_disk and _satisfies(on_disk, host.driver, floor)):
        _check_replaceable(host.driver, snapshot, floor, ours)
        yield _install(host, host.driver, snapshot, floor)
        ours = True
    if ours:
        yield from _settings(snapshot)
    yield _load(host, snapshot)


def _satisfies(version: str, choice: DriverChoice, floor: int) -> bool:
    branch = nvidia.branch_of(version)
    return branch >= floor and choice.branch in (None, branch) and choice.version in (None, version)


def _check_unmanaged(snapshot: Snapshot, working: str | None, floor: int) -> None:
    next_step = "mend the driver yourself, or remove `driver: unmanaged`."
    if not working:
        why = snapshot.driver.nvml_error or "no module is loaded, or it found no card"
        raise Failure(f"The NVIDIA driver does not work: {why}.", next_step)
    if nvidia.branch_of(working) < floor:
        raise Failure(
            f"The image needs driver {floor} or later; the host has {working}.", next_step
        )


def _check_replaceable(choice: DriverChoice, snapshot: Snapshot, floor: int, ours: bool) -> None:
    found = snapshot.driver.on_disk or snapshot.driver.loaded
    wanted = choice.version or choice.branch or f"{floor} or later"
    if choice.branch and choice.branch < floor:
        raise Failure(
            f"The manifest asks for driver {wanted}, but the image's CUDA needs {floor} or later.",
            "raise `driver.nvidia`, or choose an image built for an older CUDA.",
        )
    if not ours and (found or any(map(MODULE_PACKAGE.fullmatch, snapshot.packages))):
        have = f"driver {found}" if found else "a driver with no module for the running kernel"
        raise Failure(
            f"This host needs driver {wanted}, and has {have}, which rigfleet did not install.",
            "mend, upgrade or remove that driver yourself and run again; rigfleet leaves it alone.",
        )
    if snapshot.serving and found:
        units = " ".join(f"rigfleet-{name}" for name in snapshot.serving)
        raise Failure(
            f"Changing driver {found} to {wanted} would pull it from under a running service.",
            f"run `systemctl stop {units}` on the host when it can be spared, and run again.",
        )
    if "display-manager.service" in snapshot.units and not ours:
        raise Failure(
            "This host has a desktop, which the headless driver would leave without graphics.",
            f"install your distribution's desktop driver ({wanted}) and run again.",
        )


def _install(host: Host, choice: DriverChoice, snapshot: Snapshot, floor: int) -> InstallDriver:
    facts = supported(
        snapshot.system, "an NVIDIA driver", "install it yourself and set `driver: unmanaged`"
    )
    cards = nvidia.cards_on_bus(snapshot)
    suitable = nvidia.suitable_for(cards)
    first = max(floor, suitable.first_branch)
    branch = choice.branch or min(max(facts["default_branch"], first), suitable.last_branch)
    if not first <= branch <= suitable.last_branch:
        needed = choice.branch or first
        too_new = needed > suitable.last_branch
        limit = f"{suitable.last_branch} at most" if too_new else f"{first} or later"
        raise Failure(
            f"{suitable.generations} cards take driver {limit}, and this host would get {needed}.",
            "change `driver.nvidia`, or choose an image built for a CUDA that suits these cards.",
        )
    names = next(each for each in facts["driver_packages"] if each["from_branch"] <= branch)
    # A metapackage of headers for each one of kernels, so that future kernels get a module too.
    flavours = [found[1] for found in map(KERNEL_METAPACKAGE.fullmatch, snapshot.packages) if found]
    future = [f"linux-headers-{flavour}" for flavour in flavours] or [facts["headers"]]
    selection = choice.version or str(branch)
    old = snapshot.driver.on_disk
    change = Change(
        "~" if old else "+",
        "driver",
        f"{f'{old} -> ' if old else ''}{selection}, headless, {suitable.module} modules",
        f"{plural(len(cards), 'card')}, {suitable.generations}",
    )
    return InstallDriver(
        "driver",
        change,
        repository=repository("nvidia", host, facts),
        headers=(f"linux-headers-{snapshot.system.kernel}", *future),
        selection=selection,
        packages=tuple(name.format(branch=branch) for name in names[suitable.module]),
        replaces=tuple(filter(DRIVER_PACKAGE.fullmatch, snapshot.packages)) if old else (),
    )


def _settings(snapshot: Snapshot) -> Iterator[Step]:
    for name, words in SETTINGS.items():
        if name not in snapshot.config_files:
            yield WriteConfig("driver", Change("+", *words), name)
    packages = snapshot.packages
    loose = [name for name in filter(DRIVER_PACKAGE.fullmatch, packages) if not packages[name].held]
    if loose:
        why = "an upgrade under a loaded module breaks it"
        change = Change("~", "driver", f"hold {plural(len(loose), 'package')}", why)
        yield HoldPackages("driver", change, tuple(loose))


def _upkeep(snapshot: Snapshot) -> Iterator[Step]:
    yield from _settings(snapshot)
    unit = snapshot.units.get(PERSISTENCE)
    if unit and not (unit.enabled and unit.state == "active"):
        yield StartUnit(
            "driver", Change("~", "nvidia-persistenced", "enable and start"), PERSISTENCE
        )


def _load(host: Host, snapshot: Snapshot) -> LoadDriver:
    holders = {card.driver for card in nvidia.cards_on_bus(snapshot) if card.driver}
    if not holders:
        return LoadDriver("driver", Change("~", "driver", "load the module"))
    fallback = "reboot" if host.may_reboot else "stop and say that a reboot is due"
    why = snapshot.driver.nvml_error or f"{' and '.join(sorted(holders))} holds the cards"
    detail = f"load the module, or else {fallback}"
    return LoadDriver("driver", Change("~", "driver", detail, why, reboot=host.may_reboot))
