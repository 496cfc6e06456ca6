"""The host's NCCL library. A container's NCCL settings are part of its unit."""

import re
from importlib.resources import files

from rigfleet.domain.failure import Failure
from rigfleet.onhost.layout import CONFIG_FILES
from rigfleet.planner.nccl import LIBRARY
from rigfleet.planner.steps import HoldPackages, InstallNccl
from rigfleet.roles import apt
from rigfleet.roles.role import Role, Target

LIBRARY_ONLY = "/etc/apt/preferences.d/rigfleet-nccl-only"


def install_nccl(target: Target, step: InstallNccl) -> None:
    foreign_driver = "own_driver" not in target.snapshot.config_files
    if foreign_driver and not apt.is_declared_elsewhere(target, step.repository):
        target.put(LIBRARY_ONLY, (files(__package__) / "library_only.pref").read_text())
    apt.refresh(target, step.repository)
    offered = apt.versions(target, LIBRARY)
    if step.version and step.version not in offered:
        raise Failure(
            f"No repository has {LIBRARY} {step.version}.",
            f"set `nccl.version` to one on offer: {', '.join(offered[:5]) or 'there is none'}.",
        )
    version = step.version or newest_for(offered, step.newest_cuda)
    if not version:
        target.put(CONFIG_FILES["nccl_unavailable"], f"Delete this to look for {LIBRARY} again.\n")
        return
    options = (
        "-y --no-install-recommends --no-remove --allow-downgrades --allow-change-held-packages"
    )
    apt.run(
        target,
        f"apt-get install {options} {LIBRARY}={version}",
        f"apt could not install {LIBRARY}.",
    )
    apt.mark(target, "hold", [LIBRARY])


def newest_for(offered: list[str], cuda: int) -> str | None:
    for version in offered:
        built_for = re.search(r"\+cuda(\d+)", version)
        if built_for and int(built_for[1]) <= cuda:
            return version
    return None


ROLE = Role("nccl", "Install NCCL", {InstallNccl: install_nccl, HoldPackages: apt.hold_packages})
