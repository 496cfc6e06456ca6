"""Installing packages at the versions in the lock, which the first host of a kind looks up."""

import json
import re
from collections.abc import Callable

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import Versions
from rigfleet.onhost.layout import INSTALLED
from rigfleet.planner.steps import ChooseVersions, InstallPinned, PackageSet, RecordVersions
from rigfleet.roles import apt
from rigfleet.roles.role import Target

Lookup = Callable[[Target, PackageSet], Versions]


def newest(target: Target, wanted: PackageSet) -> Versions:
    """What apt itself would install."""
    policy = apt.run(target, f"apt-cache policy {' '.join(wanted.packages)}", "apt cannot list.")
    found = dict(re.findall(r"^(\S+):\n.*\n\s+Candidate: (\d\S*)$", policy, re.MULTILINE))
    if wanted.packages[0] not in found:
        raise Failure(
            f"No repository of this host has {wanted.packages[0]}.",
            "check its apt sources and the manifest's `mirrors`.",
        )
    return found


def choose(target: Target, step: ChooseVersions, lookup: Lookup = newest) -> None:
    apt.refresh(target, step.wanted.repository)
    _pin(target, step.wanted, lookup)


def settle(target: Target, step: InstallPinned, lookup: Lookup) -> Versions:
    apt.refresh(target, step.wanted.repository)
    return step.versions or _pin(target, step.wanted, lookup)


def install(target: Target, step: InstallPinned, lookup: Lookup = newest) -> None:
    versions = settle(target, step, lookup)
    for package, version in versions.items():
        if version not in (offered := apt.versions(target, package)):
            raise vanished(step.wanted, f"{package} {version}", offered)
    if versions:
        claim(target, step.wanted, versions)
        apt.install_exactly(target, [f"{name}={version}" for name, version in versions.items()])
        apt.mark(target, "hold", list(versions))


def record(target: Target, step: RecordVersions) -> None:
    claim(target, step.wanted, step.versions)


def claim(target: Target, wanted: PackageSet, versions: Versions) -> None:
    """Before the install, so that one that is cut short is known as ours to finish."""
    target.put(INSTALLED / f"{wanted.component}.json", json.dumps(versions, indent=2) + "\n")


def vanished(wanted: PackageSet, what: str, offered: list[str]) -> Failure:
    return Failure(
        f"{what} is pinned, and no repository of this host has it. "
        f"On offer: {', '.join(offered[:5]) or 'nothing'}.",
        f"move the pin, with `rigfleet lock --upgrade {wanted.component}` or in the manifest if it "
        "is set there, or name a mirror that has this version.",
    )


def _pin(target: Target, wanted: PackageSet, lookup: Lookup) -> Versions:
    lock = target.resolver.lock
    versions = lock.pin_packages(wanted, lookup(target, wanted))
    lock.save()
    return versions
