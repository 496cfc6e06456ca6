"""Keep, load or install the NVIDIA driver."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import PackagePins, Versions
from rigfleet.domain.quantities import plural
from rigfleet.domain.settings import DriverChoice, Host
from rigfleet.domain.snapshot import Snapshot
from rigfleet.planner import nvidia
from rigfleet.planner.changes import Change
from rigfleet.planner.packages import (
    MODULE,
    choose_newest,
    has_own_driver,
    pin_of,
    record_versions,
    source_of,
)
from rigfleet.planner.plan import Adopted, Decision, Pinned
from rigfleet.planner.steps import (
    HoldPackages,
    InstallDriver,
    LoadDriver,
    Note,
    PackageSet,
    StartUnit,
    Step,
    WriteConfig,
)
from rigfleet.planner.systems import repository, supported

# The driver's packages, but not those of the CUDA or container toolkits, nor nouveau's firmware.
DRIVER_PACKAGE = re.compile(
    r"(?!.*(container|docker)|nvidia-cuda-|firmware-nvidia-graphics)"
    r"((lib|firmware-)?nvidia-.*|libcuda1|cuda-drivers.*)"
)
MODULE_PACKAGE = re.compile(r"nvidia-.*(dkms|kernel-source).*|linux-modules-nvidia-.*")
KERNEL_METAPACKAGE = re.compile(r"linux-image-(?!unsigned|extra)([a-z].*)")
PERSISTENCE = "nvidia-persistenced.service"

SETTINGS = {
    "nouveau_blacklist": ("nouveau", "blacklist it", "it would take the cards first"),
    "modules_at_boot": ("driver modules", "load at boot", "they otherwise appear on first use"),
    "persistence_mode": ("persistence mode", "turn on", "keeps the cards initialised"),
}


def plan_driver(
    host: Host, snapshot: Snapshot, floor: int, pins: PackagePins
) -> Iterator[Decision]:
    """`floor` is the oldest branch that the host's images run on."""
    if not nvidia.cards_on_bus(snapshot):
        raise Failure(
            "No NVIDIA card is free on this host's PCI bus.",
            "check `lspci -k` on the host, or set `device: cpu` on its services.",
        )
    working, on_disk = nvidia.working_driver(snapshot), snapshot.driver.on_disk
    if host.driver == "unmanaged":
        _check_unmanaged(snapshot, working, floor)
        yield Adopted("driver", working or "")
    elif has_own_driver(snapshot):
        yield from _own(host, host.driver, snapshot, floor, pins)
    elif working and _satisfies(working, host.driver, floor):
        yield Note(f"driver {working} is kept: it suits")
        yield Adopted("driver", working)
    elif on_disk and _satisfies(on_disk, host.driver, floor):
        yield _load(host, snapshot)
    else:
        _check_bare(host.driver, snapshot, floor)
        yield from _own(host, host.driver, snapshot, floor, pins)


def _own(
    host: Host, choice: DriverChoice, snapshot: Snapshot, floor: int, pins: PackagePins
) -> Iterator[Decision]:
    otherwise = "install it yourself and set `driver: unmanaged`"
    facts = supported(snapshot.system, "an NVIDIA driver", otherwise)
    source = repository("nvidia", host, facts)
    wanted = PackageSet("driver", source_of(facts, source), (MODULE,), source)
    own, on_disk = snapshot.installed.get("driver", {}), snapshot.driver.on_disk
    locked = [int(name.split()[1]) for name in pins.get(wanted.source, {}) if "driver " in name]
    preferred = [*map(nvidia.branch_of, own.values()), *sorted(locked)]
    branch = _branch(choice, snapshot, floor, preferred, facts["default_branch"])
    wanted = replace(wanted, series=branch)
    own_branch = own if branch in map(nvidia.branch_of, own.values()) else None
    pin = {MODULE: choice.version} if choice.version else pin_of(wanted, pins, own_branch)
    if pin and not choice.version:
        yield Pinned(wanted, pin)

    packages = _packages(facts, branch, snapshot)
    cut_short = not nvidia.working_driver(snapshot) and not set(packages) <= set(snapshot.packages)
    if pin is None and own_branch and on_disk:
        yield choose_newest("driver", wanted)
    elif pin is None or on_disk != pin[MODULE] or cut_short:
        yield _install(wanted, pin, packages, facts, snapshot)
        on_disk = None
    elif pin != own:
        yield record_versions("driver", wanted, pin)
    yield from _settings(snapshot)
    if on_disk and nvidia.working_driver(snapshot) == on_disk:
        yield from _persistence(snapshot)
    else:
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


def _check_bare(choice: DriverChoice, snapshot: Snapshot, floor: int) -> None:
    found = snapshot.driver.on_disk or snapshot.driver.loaded
    wanted = choice.version or choice.branch or f"{floor} or later"
    if found or any(map(MODULE_PACKAGE.fullmatch, snapshot.packages)):
        have = f"driver {found}" if found else "a driver with no module for the running kernel"
        raise Failure(
            f"This host needs driver {wanted}, and has {have}, which rigfleet did not install.",
            "mend, upgrade or remove that driver yourself and run again; rigfleet leaves it alone.",
        )


def _branch(
    choice: DriverChoice, snapshot: Snapshot, floor: int, preferred: list[int], default: int
) -> int:
    """The manifest's branch, or else the first preferred one that suits the cards and images."""
    if choice.branch and choice.branch < floor:
        raise Failure(
            f"The manifest asks for driver {choice.branch}, "
            f"but the image's CUDA needs {floor} or later.",
            "raise `driver.nvidia`, or choose an image built for an older CUDA.",
        )
    suitable = nvidia.suitable_for(nvidia.cards_on_bus(snapshot))
    first, last = max(floor, suitable.first_branch), suitable.last_branch
    candidates = [choice.branch] if choice.branch else [*preferred, min(max(default, first), last)]
    for branch in candidates:
        if first <= branch <= last:
            return branch
    needed = choice.branch or first
    limit = f"{last} at most" if needed > last else f"{first} or later"
    raise Failure(
        f"{suitable.generations} cards take driver {limit}, and this host would get {needed}.",
        "change `driver.nvidia`, or choose an image built for a CUDA that suits these cards.",
    )


def _packages(facts: dict[str, Any], branch: int, snapshot: Snapshot) -> tuple[str, ...]:
    names = next(each for each in facts["driver_packages"] if each["from_branch"] <= branch)
    module = nvidia.suitable_for(nvidia.cards_on_bus(snapshot)).module
    return tuple(name.format(branch=branch) for name in names[module])


def _install(
    wanted: PackageSet,
    pin: Versions | None,
    packages: tuple[str, ...],
    facts: dict[str, Any],
    snapshot: Snapshot,
) -> InstallDriver:
    old, new = snapshot.driver.on_disk, pin[MODULE] if pin else wanted.series
    if "display-manager.service" in snapshot.units:
        raise Failure(
            "This host has a desktop, which the headless driver would leave without graphics.",
            f"install a desktop driver ({new}) yourself, and set `driver: unmanaged`.",
        )
    if old and snapshot.serving:
        raise Failure(
            f"Changing driver {old} to {new} would pull it from under a running service.",
            "when this host can be spared, run `rigfleet stop` and then `rigfleet start` "
            "with `--limit`; the start changes the driver first.",
        )
    cards = nvidia.cards_on_bus(snapshot)
    suitable = nvidia.suitable_for(cards)
    # A metapackage of headers for each one of kernels, so that future kernels get a module too.
    flavours = [found[1] for found in map(KERNEL_METAPACKAGE.fullmatch, snapshot.packages) if found]
    future = [f"linux-headers-{flavour}" for flavour in flavours] or [facts["headers"]]
    change = Change(
        "~" if old else "+",
        "driver",
        f"{f'{old} -> ' if old else ''}{new}, headless, {suitable.module} modules",
        f"{plural(len(cards), 'card')}, {suitable.generations}",
    )
    return InstallDriver(
        "driver",
        change,
        wanted,
        pin,
        headers=(f"linux-headers-{snapshot.system.kernel}", *future),
        packages=packages,
        replaces=tuple(filter(DRIVER_PACKAGE.fullmatch, snapshot.packages))
        if "driver" in snapshot.installed
        else (),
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


def _persistence(snapshot: Snapshot) -> Iterator[Step]:
    unit = snapshot.units.get(PERSISTENCE)
    if unit and not (unit.enabled and unit.state == "active"):
        yield StartUnit(
            "driver", Change("~", "nvidia-persistenced", "enable and start"), PERSISTENCE
        )


def _load(host: Host, snapshot: Snapshot) -> LoadDriver:
    if snapshot.driver.loaded and snapshot.serving:
        why = snapshot.driver.nvml_error or "the installed module is another"
        raise Failure(
            f"The driver must be loaded afresh ({why}), and services are running on it.",
            "reboot the host when it can be spared, and run again.",
        )
    holders = {card.driver for card in nvidia.cards_on_bus(snapshot) if card.driver}
    if not holders:
        return LoadDriver("driver", Change("~", "driver", "load the module"))
    fallback = "reboot" if host.may_reboot else "stop and say that a reboot is due"
    why = snapshot.driver.nvml_error or f"{' and '.join(sorted(holders))} holds the cards"
    detail = f"load the module, or else {fallback}"
    return LoadDriver("driver", Change("~", "driver", detail, why, reboot=host.may_reboot))
