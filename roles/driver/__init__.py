"""The GPU driver: its packages, its settings, loading it, and the cards' power caps."""

from importlib.resources import files

from rigfleet.domain.failure import Failure
from rigfleet.onhost.layout import CONFIG_FILES
from rigfleet.planner import steps
from rigfleet.roles import packages, systemd
from rigfleet.roles.driver import fallback, install, load, power
from rigfleet.roles.packages import pinned
from rigfleet.roles.role import Role
from rigfleet.roles.target import Target

AFTER_WRITING = {"nouveau_blacklist": load.INITRAMFS, "persistence_mode": "systemctl daemon-reload"}


def install_driver(target: Target, step: steps.InstallDriver) -> None:
    version = install.prepare(target, step)
    fallback.arm(target, step.fallback)
    install.replace_packages(target, step, version)


def load_driver(target: Target, step: steps.LoadDriver) -> None:
    fallback.arm(target, step.fallback)
    load.bring_up(target, for_kernel=True)
    fallback.arm(target, None)


def write_config(target: Target, step: steps.WriteConfig) -> None:
    path = CONFIG_FILES[step.name]
    target.put(path, (files(__package__) / f"{step.name}.conf").read_text())
    if command := AFTER_WRITING.get(step.name):
        problem = f"{path} was written, but did not take effect."
        try:
            target.once(command, lambda: target.shell.run(command, problem))
        except Failure:
            target.put(path, None)  # Or the next run would think that it had.
            raise


def choose(target: Target, step: steps.ChooseVersions) -> None:
    lookup = install.newest if step.wanted.component == "driver" else pinned.newest
    pinned.choose(target, step, lookup)


ROLE = Role(
    "driver",
    "Install the GPU driver",
    {
        steps.ChooseVersions: choose,
        steps.InstallDriver: install_driver,
        steps.InstallPinned: pinned.install,
        steps.InstallPackages: packages.install,
        steps.BuildModule: install.build_module,
        steps.WriteConfig: write_config,
        steps.RecordVersions: pinned.record,
        steps.HoldPackages: packages.hold,
        steps.LoadDriver: load_driver,
        steps.StartUnit: systemd.start_unit,
        steps.SetPowerCaps: power.set_caps,
    },
)
