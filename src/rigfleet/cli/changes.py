"""Showing what a deploy would change, or did."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rigfleet.cli.terminal import echo
from rigfleet.domain.quantities import format_bytes, plural
from rigfleet.planner.steps import Change
from rigfleet.rollout.rig import Rig

COLOURS = {"+": "green", "~": "yellow", "-": "red"}


def pending(rig: Rig) -> list[Change]:
    return [step.change for step in rig.plan.steps]


def show_plan(rigs: Mapping[str, Rig], err: bool = False) -> None:
    for name, rig in rigs.items():
        echo(name, err=err)
        for change in pending(rig):
            echo(change, COLOURS[change.mark], indent=2, err=err)
        for note in rig.plan.notes:
            echo(f"  {note}", indent=2, err=err)
        if rig.failure:
            echo(rig.failure, "red", indent=2, err=err)
        elif not rig.plan.steps:
            echo("no changes", indent=2, err=err)
    echo(f"\nPlan: {_totals(rigs, [pending(rig) for rig in rigs.values()])}.", err=err)


def show_outcome(rigs: Mapping[str, Rig], reported: set[str]) -> None:
    """`reported` are the hosts whose failure the plan has shown."""
    for name, rig in rigs.items():
        if rig.failure and name not in reported:
            echo(f"\n{name}")
            echo(rig.failure, "red", indent=2)
    echo(f"\nDone: {_totals(rigs, [rig.made for rig in rigs.values()])}.")


def host_as_json(rig: Rig, changes: Sequence[Change]) -> dict[str, Any]:
    return {
        "changes": [asdict(change) for change in changes],
        "notes": list(rig.plan.notes),
        "error": str(rig.failure) if rig.failure else None,
    }


def _totals(rigs: Mapping[str, Rig], by_host: Sequence[Sequence[Change]]) -> str:
    changes = [change for each in by_host for change in each]
    changed = sum(map(bool, by_host))
    parts = [
        f"{plural(len(changes), 'change')} on {plural(changed, 'host')}"
        if changes
        else "no changes"
    ]
    if downloads := sum(change.download_bytes for change in changes):
        parts.append(f"{format_bytes(downloads)} of downloads")
    if restarts := sum(change.restart for change in changes):
        parts.append(plural(restarts, "restart"))
    if reboots := sum(change.reboot for change in changes):
        parts.append(f"up to {plural(reboots, 'reboot')}")
    if failed := sum(rig.failure is not None for rig in rigs.values()):
        parts.append(f"{plural(failed, 'host')} failed")
    return ", ".join(parts)
