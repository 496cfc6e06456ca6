"""The NVIDIA driver, from NVIDIA's repository."""

import re
from importlib.resources import files

from rigfleet.domain.failure import Failure
from rigfleet.onhost.layout import CONFIG_FILES
from rigfleet.planner.nvidia import working_driver
from rigfleet.planner.steps import HoldPackages, InstallDriver, LoadDriver, StartUnit, WriteConfig
from rigfleet.roles import apt, systemd
from rigfleet.roles.driver.reboot import reboot
from rigfleet.roles.nccl import LIBRARY_ONLY
from rigfleet.roles.role import Role, Target

PINNING = "nvidia-driver-pinning-"
BUILD_LOG = "tail -qn 12 /var/lib/dkms/nvidia*/*/build/make.log"
AFTER_WRITING = {
    "nouveau_blacklist": "if command -v update-initramfs; then update-initramfs -u; fi",
    "persistence_mode": "systemctl daemon-reload",
}
LOAD_MODULES = "modprobe -a nvidia nvidia-uvm"
# A module that is in use stays, and then the new one does not come up.
SWAP_MODULES = f"""\
systemctl stop nvidia-persistenced
for module in nouveau nvidia_drm nvidia_modeset nvidia_uvm nvidia; do modprobe -r $module; done
{LOAD_MODULES}"""


def install_driver(target: Target, step: InstallDriver) -> None:
    target.put(LIBRARY_ONLY, None)
    apt.refresh(target, step.repository)
    _check_on_offer(target, step)
    # First, so that an install that is cut short is known as ours to finish.
    target.put(CONFIG_FILES["own_driver"], "rigfleet installed the NVIDIA driver on this host.\n")
    apt.install(target, step.headers)
    # The pin has its own apt run, because it does not affect the run that installs it.
    if step.replaces:
        apt.mark(target, "unhold", step.replaces)
        apt.replace(target, [PINNING + step.selection])
        apt.replace(target, step.packages)
    else:
        apt.install(target, [PINNING + step.selection])
        apt.install(target, step.packages)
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
    output = target.shell.attempt(SWAP_MODULES)
    if "Key was rejected" in output.stderr:
        raise Failure(
            "Secure Boot rejects the driver's module, because its key is not enrolled.",
            "enrol the DKMS key at the console with `mokutil --import`, or turn Secure Boot off.",
        )
    if _runs_the_installed_driver(target):
        return
    if not target.host.may_reboot or target.snapshot.serving:
        hint = "" if target.host.may_reboot else ", or set `reboot: allow`"
        serving = " It is serving, so rigfleet will not." if target.host.may_reboot else ""
        raise Failure(
            f"The driver is installed, and a reboot is due to load it.{serving}",
            f"reboot the host and run again{hint}.",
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


def _check_on_offer(target: Target, step: InstallDriver) -> None:
    pins = apt.run(target, f"apt-cache pkgnames {PINNING}", "apt cannot list packages.").split()
    if PINNING + step.selection not in pins:
        branches = sorted(set(re.findall(rf"{PINNING}(\d+)", " ".join(pins))))
        raise Failure(
            f"{step.repository.url} has no driver {step.selection}.",
            f"set `driver.nvidia.branch` to one that it has: {', '.join(branches) or 'none'}.",
        )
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
        InstallDriver: install_driver,
        WriteConfig: write_config,
        HoldPackages: apt.hold_packages,
        LoadDriver: load_driver,
        StartUnit: systemd.start_unit,
    },
)
