"""The NVIDIA driver, from NVIDIA's repository."""

import re
from functools import partial
from importlib.resources import files

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import Versions
from rigfleet.domain.quantities import version_numbers
from rigfleet.onhost.layout import CONFIG_FILES
from rigfleet.planner.nvidia import branch_of, working_driver
from rigfleet.planner.packages import MODULE, PINNING
from rigfleet.planner.steps import (
    ChooseVersions,
    HoldPackages,
    InstallDriver,
    LoadDriver,
    PackageSet,
    RecordVersions,
    StartUnit,
    WriteConfig,
)
from rigfleet.roles import apt, pinned, systemd
from rigfleet.roles.driver.reboot import reboot
from rigfleet.roles.nccl import LIBRARY_ONLY
from rigfleet.roles.role import Role, Target

BUILD_LOG = "tail -qn 12 /var/lib/dkms/nvidia*/*/build/make.log"
AFTER_WRITING = {
    "nouveau_blacklist": "if command -v update-initramfs; then update-initramfs -u; fi",
    "persistence_mode": "systemctl daemon-reload",
}
LOAD_MODULES = "modprobe -a nvidia nvidia-uvm"
# A module that is in use stays, and then the new one does not come up.
SWAP_MODULES = f"""\
if systemctl is-active --quiet nvidia-persistenced; then
  systemctl stop nvidia-persistenced; trap 'systemctl start nvidia-persistenced' EXIT
fi
for module in nouveau nvidia_drm nvidia_modeset nvidia_uvm nvidia; do modprobe -r $module; done
{LOAD_MODULES}"""


def install_driver(target: Target, step: InstallDriver) -> None:
    target.put(LIBRARY_ONLY, None)
    versions = pinned.settle(target, step, newest)
    _check_on_offer(target, step, versions[MODULE])
    pinned.claim(target, step.wanted, versions)
    apt.install(target, step.headers)
    if step.replaces:
        apt.mark(target, "unhold", step.replaces)
    # The pin has its own apt run, because it does not affect the run that installs it.
    for packages in ([PINNING + versions[MODULE]], step.packages):
        apt.install_exactly(target, packages, may_remove=bool(step.replaces))
    target.probe()
    if not target.snapshot.driver.on_disk:
        raise Failure(
            f"The driver's module was not built for kernel {target.snapshot.system.kernel}.",
            "choose a `driver.nvidia.branch` that supports this kernel, or boot an older one.",
            target.shell.attempt(BUILD_LOG).stdout,
        )


def write_config(target: Target, step: WriteConfig) -> None:
    path = CONFIG_FILES[step.name]
    target.put(path, (files(__package__) / f"{step.name}.conf").read_text())
    if command := AFTER_WRITING.get(step.name):
        try:
            target.shell.run(command, f"{path} was written, but did not take effect.")
        except Failure:
            target.put(path, None)  # Or the next run would think that it had.
            raise


def load_driver(target: Target, step: LoadDriver) -> None:
    # Again, in case an earlier run was cut short between a file and its command.
    target.shell.run(
        " && ".join(AFTER_WRITING.values()), "The driver's settings do not take effect."
    )
    output = target.shell.attempt(SWAP_MODULES)
    if "Key was rejected" in output.stderr:
        raise Failure(
            "Secure Boot rejects the driver's module, because its key is not enrolled.",
            "enrol the DKMS key at the console with `mokutil --import`, or turn Secure Boot off.",
        )
    if _runs_the_installed_driver(target):
        return
    due = "The driver is installed, and a reboot is due to load it."
    if not target.host.may_reboot:
        raise Failure(due, "reboot the host and run again, or set `reboot: allow`.")
    if (docker := target.snapshot.docker) and docker.containers:
        raise Failure(
            f"{due} That would stop these containers: {', '.join(docker.containers)}.",
            "reboot the host when it suits you, and run again.",
        )
    reboot(target)
    target.shell.attempt(LOAD_MODULES)
    if not _runs_the_installed_driver(target):
        raise Failure(
            "The driver does not work, even after a reboot: "
            f"{target.snapshot.driver.nvml_error or 'its module did not load'}.",
            "see `journalctl -k` on the host.",
            target.shell.attempt("journalctl -kq -o cat | grep -iE 'nvrm|nouveau' | tail").stdout,
        )


def _runs_the_installed_driver(target: Target) -> bool:
    target.probe()
    working = working_driver(target.snapshot)
    return working is not None and working == target.snapshot.driver.on_disk


def newest(target: Target, wanted: PackageSet) -> Versions:
    offered = _on_offer(target)
    if in_branch := [version for version in offered if branch_of(version) == wanted.series]:
        return {MODULE: in_branch[0]}
    branches = ", ".join(map(str, sorted(set(map(branch_of, offered)))))
    raise Failure(
        f"NVIDIA's repository for this system has no driver {wanted.series}.",
        f"set `driver.nvidia.branch` to one that it has: {branches or 'none'}.",
    )


def _on_offer(target: Target) -> list[str]:
    """Exact versions, newest first."""
    names = apt.run(target, f"apt-cache pkgnames {PINNING}", "apt cannot list packages.")
    return sorted(re.findall(rf"{PINNING}(\d+\.[\d.]+)", names), key=version_numbers, reverse=True)


def _check_on_offer(target: Target, step: InstallDriver, version: str) -> None:
    if version not in (offered := _on_offer(target)):
        raise pinned.vanished(step.wanted, f"Driver {version}", offered)
    if step.headers[0] not in target.snapshot.packages and not apt.versions(
        target, step.headers[0]
    ):
        raise Failure(
            f"No repository has {step.headers[0]}, so the driver cannot be built for this kernel.",
            "upgrade the kernel, reboot and run again; mirrors drop old kernels' headers.",
        )


ROLE = Role(
    "driver",
    "Install the GPU driver",
    {
        ChooseVersions: partial(pinned.choose, lookup=newest),
        InstallDriver: install_driver,
        WriteConfig: write_config,
        RecordVersions: pinned.record,
        HoldPackages: apt.hold_packages,
        LoadDriver: load_driver,
        StartUnit: systemd.start_unit,
    },
)
