"""The host's NCCL library. A container's NCCL settings are part of its unit."""

import re
from functools import partial

from rigfleet.domain.pins import Versions
from rigfleet.planner.steps import (
    ChooseVersions,
    HoldPackages,
    InstallPinned,
    PackageSet,
    RecordVersions,
)
from rigfleet.roles import packages
from rigfleet.roles.packages import manager_of, pinned
from rigfleet.roles.role import Role
from rigfleet.roles.target import Target


def newest(target: Target, wanted: PackageSet) -> Versions:
    """The newest build for a CUDA that the driver can run. Not every repository has one."""
    (library,) = wanted.packages
    for version in manager_of(target).versions(library):
        built_for = re.search(r"\+cuda(\d+)", version)
        if built_for and int(built_for[1]) <= (wanted.series or 0):
            return {library: version}
    return {}


ROLE = Role(
    "nccl",
    "Install NCCL",
    {
        ChooseVersions: partial(pinned.choose, lookup=newest),
        InstallPinned: partial(pinned.install, lookup=newest),
        RecordVersions: pinned.record,
        HoldPackages: packages.hold,
    },
)
