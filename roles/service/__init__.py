"""Releases and their watchdog. `switch` puts a release into service."""

import base64
import json
from dataclasses import asdict
from importlib.resources import files

from rigfleet.onhost import layout
from rigfleet.planner.steps import Prune, SetWatchdog, WriteRelease
from rigfleet.roles.role import Role
from rigfleet.roles.service.container import file_in_release
from rigfleet.roles.target import Target


def write_release(target: Target, step: WriteRelease) -> None:
    target.helper.call(
        "store.write_release",
        data_dir=target.host.data_dir,
        id=step.spec.id,
        spec=step.spec.canonical(),
        files={
            file_in_release(file.sha256): base64.b64encode(file.content).decode()
            for file in step.files.values()
        },
    )


def set_watchdog(target: Target, step: SetWatchdog) -> None:
    timer = layout.WATCHDOG_TIMER
    target.shell.attempt(f"systemctl disable --now --no-reload {timer}")
    values = {
        "helper": layout.CURRENT_HELPER,
        "settings": layout.WATCHDOG_SETTINGS,
        "every_s": min(max((step.stall_s or 0) // 4, 1), 60),
    }
    contents = {
        layout.UNITS / f"rigfleet_watchdog.{kind}": (
            (files(__package__) / f"watchdog.{kind}").read_text().format(**values)
        )
        for kind in ("service", "timer")
    }
    contents[layout.WATCHDOG_SETTINGS] = json.dumps({"stall_s": step.stall_s})
    for path, text in contents.items():
        target.put(path, text if step.stall_s else None)
    start = f" && systemctl enable --now --no-reload {timer}" if step.stall_s else ""
    target.shell.run(f"systemctl daemon-reload{start}", "The watchdog's timer does not start.")


def prune(target: Target, step: Prune) -> None:
    target.helper.call(
        "prune.prune",
        data_dir=target.host.data_dir,
        standings={name: asdict(standing) for name, standing in step.standings.items()},
        kept=step.kept,
        garbage=asdict(step.garbage),
    )


ROLE = Role(
    "service",
    "Write releases",
    {WriteRelease: write_release, SetWatchdog: set_watchdog, Prune: prune},
)
