"""The host's NCCL library. A container's NCCL settings are part of its unit."""

import re
from functools import partial
from importlib.resources import files

from rigfleet.domain.pins import Versions
from rigfleet.planner.nccl import LIBRARY
from rigfleet.planner.packages import has_own_driver
from rigfleet.planner.steps import (
    ChooseVersions,
    HoldPackages,
    InstallPinned,
    PackageSet,
    RecordVersions,
)
from rigfleet.roles import apt, pinned
from rigfleet.roles.role import Role, Target

LIBRARY_ONLY = "/etc/apt/preferences.d/rigfleet-nccl-only"


def install(target: Target, step: InstallPinned) -> None:
    assert step.wanted.repository
    foreign_driver = not has_own_driver(target.snapshot)
    if foreign_driver and not apt.is_declared_elsewhere(target, step.wanted.repository):
        target.put(LIBRARY_ONLY, (files(__package__) / "library_only.pref").read_text())
    pinned.install(target, step, newest)


def newest(target: Target, wanted: PackageSet) -> Versions:
    """The newest build for a CUDA that the driver can run. Not every repository has one."""
    for version in apt.versions(target, LIBRARY):
        built_for = re.search(r"\+cuda(\d+)", version)
        if built_for and int(built_for[1]) <= (wanted.series or 0):
            return {LIBRARY: version}
    return {}


ROLE = Role(
    "nccl",
    "Install NCCL",
    {
        ChooseVersions: partial(pinned.choose, lookup=newest),
        InstallPinned: install,
        RecordVersions: pinned.record,
        HoldPackages: apt.hold_packages,
    },
)
