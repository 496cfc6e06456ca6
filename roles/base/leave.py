"""The last step of an uninstall."""

from rigfleet.planner.changes import Change
from rigfleet.planner.steps import CleanUp, SetPowerCaps, SetWatchdog
from rigfleet.roles.driver import power
from rigfleet.roles.packages import manager_of
from rigfleet.roles.service import set_watchdog
from rigfleet.roles.target import Target


def clean_up(target: Target, step: CleanUp) -> None:
    """The record of what is ours goes last, so that a run that is cut short can be finished."""
    manager, part = manager_of(target), Change("-", "", "")
    set_watchdog(target, SetWatchdog("service", part, None))
    power.set_caps(target, SetPowerCaps("driver", part, {}, tuple(target.snapshot.power_caps)))
    manager.forget_repositories()
    if step.held:
        manager.unhold(step.held)
    if step.pins:
        manager.remove(step.pins)
    target.helper.call("leave.clean_up", data_dir=target.host.data_dir, purge=step.purges)
