"""The switch: drain and stop, start, prove and commit, or else put back what ran before.

Until the commit, a candidate exists only under /run, so a boot always lands on a proven release.

A change has an `action` (start, stop, remove, note or wait) and the instance's next `standing`.
A start may bring new `releases`, `secrets` and a `baseline`; without them, the recorded ones run.
"""

from __future__ import annotations

import re
import signal
import time
from typing import Any

from . import layout, record, unit_files, units
from .proof import Trial, await_answers
from .system import Refusal, Say, attempt, locked, read_json, run, write_json

# What a switch in progress would need in order to be finished or undone by another process.
JOURNAL = layout.RUNTIME / "switch.json"
UNDO = layout.RUNTIME / "undo" / "before.json"
STOPPING = ("start", "stop", "remove")


def switch(
    changes: dict[str, Any], timeout_s: int, prune_next: bool, undoable: bool, say: Say
) -> None:
    recover()
    with locked("switch"):
        before = record.load()
        after = {**before, "instances": _applied(changes, before["instances"])}
        after["pruning_is_due"] = prune_next
        UNDO.unlink(missing_ok=True)
        if undoable:
            _remember(changes, before)
        if any(change["action"] != "wait" for change in changes.values()):
            _switch(changes, before, after, timeout_s, say)
        waiting = [name for name, change in changes.items() if change["action"] == "wait"]
        await_answers(_trials(waiting, after, time.time()), timeout_s, say)


def revert(timeout_s: int, say: Say) -> None:
    """Undo the last switch, which was `undoable`."""
    changes = read_json(UNDO)
    if changes is None:
        raise Refusal("The host has rebooted since its switch.", "use `rigfleet rollback`.")
    switch(changes, timeout_s, prune_next=False, undoable=False, say=say)


def recover() -> None:
    """Finish or undo a switch whose process was killed."""
    with locked("switch"):
        if journal := read_json(JOURNAL):
            if record.load() in journal["commits"]:
                _install(journal["affected"], journal["commits"][-1])
            else:
                _put_back(journal["affected"], journal["was_running"], print)


def _switch(changes: dict[str, Any], before: Any, after: Any, timeout_s: int, say: Say) -> None:
    affected = [name for name, change in changes.items() if change["action"] in STOPPING]
    was_running = [name for name in _running(affected) if name in before["instances"]]
    journal = {"affected": affected, "was_running": was_running, "commits": []}
    write_json(JOURNAL, journal)
    try:
        trials = _try(changes, affected, after, timeout_s, say)
        say("committing")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # A removed instance stays in the record until its unit is gone, and that is only after its
        # successor's is there: at no moment would a boot find neither, or a unit on no record.
        commit = {**after, "instances": {**before["instances"], **after["instances"]}}
        write_json(JOURNAL, {**journal, "commits": [commit, after]})
        record.save(commit)
    except BaseException as failure:
        began = time.time()
        say("going back")
        _put_back(affected, was_running, say)
        outcome = "".join(_prove_old(name, before, began, timeout_s, say) for name in was_running)
        if isinstance(failure, Refusal):
            failure.details["problem"] += outcome
        raise
    _install(affected, after)
    for trial in trials:
        _write_baseline(trial, changes[trial.name], after["instances"][trial.name])


def _applied(changes: dict[str, Any], instances: dict[str, Any]) -> dict[str, Any]:
    result = dict(instances)
    for name, change in changes.items():
        if change["action"] == "remove":
            result.pop(name, None)
        elif change["action"] != "wait":
            releases = {**instances.get(name, {}).get("releases", {}), **change.get("releases", {})}
            result[name] = {"standing": change["standing"], "releases": releases}
    return result


def _try(changes: Any, affected: list[str], after: Any, timeout_s: int, say: Say) -> list[Trial]:
    starting = [name for name in affected if changes[name]["action"] == "start"]
    releases = {name: record.current(after["instances"][name]) for name in starting}
    secrets = {name: changes[name].get("secrets", record.secrets_of(name)) for name in starting}
    for name in starting:
        unit_files.withdraw(name)
        unit_files.propose(name, releases[name]["unit"], secrets[name])
    # All stop before any starts, since they may be trading cards or ports.
    _stop(affected, say)
    run("systemctl", "daemon-reload")
    began = time.time()
    _start(starting, say)
    trials = [Trial(name, releases[name]["endpoint"], secrets[name], began) for name in starting]
    await_answers(trials, timeout_s, say)
    return trials


def _install(affected: list[str], after: dict[str, Any]) -> None:
    instances = after["instances"]
    for name in instances.keys() & affected:
        unit_files.install(name, instances[name])
        unit_files.withdraw(name)
    if removed := set(affected) - instances.keys():
        for name in removed:
            unit_files.remove(name)
        record.save(after)
    run("systemctl", "daemon-reload")
    JOURNAL.unlink()


def _put_back(affected: list[str], was_running: list[str], say: Say) -> None:
    _stop(affected, say)
    for name in affected:
        unit_files.withdraw(name)
    run("systemctl", "daemon-reload")
    attempt("systemctl", "reset-failed", *map(layout.unit_name, affected))
    _start(was_running, say)
    JOURNAL.unlink()


def _prove_old(name: str, recorded: Any, since: float, timeout_s: int, say: Say) -> str:
    release = recorded["instances"][name]["standing"]["current"]
    try:
        await_answers(_trials([name], recorded, since), timeout_s, say)
    except Refusal as refusal:
        return f" Release {release} was put back, but {refusal}"
    return f" {name} is back on release {release}, and answers."


def _trials(names: list[str], recorded: Any, since: float) -> list[Trial]:
    endpoints = {name: record.current(recorded["instances"][name])["endpoint"] for name in names}
    return [Trial(name, endpoints[name], record.secrets_of(name), since) for name in names]


def _remember(changes: dict[str, Any], before: Any) -> None:
    undo = {}
    for name, change in changes.items():
        old = before["instances"].get(name)
        if old is None:
            undo[name] = {"action": "remove"}
        elif change["action"] in STOPPING:
            action = "stop" if record.is_stopped(old) else "start"
            undo[name] = {"action": action, **old, "secrets": record.secrets_of(name)}
        elif change["action"] == "note":
            undo[name] = {"action": "note", **old}
    UNDO.parent.mkdir(mode=0o700, exist_ok=True)
    write_json(UNDO, undo)


def _running(names: list[str]) -> list[str]:
    states = units.show([layout.unit_name(name) for name in names]) if names else {}
    return [name for name in names if units.is_busy(states.get(layout.unit_name(name)))]


def _stop(names: list[str], say: Say) -> None:
    if running := _running(names):
        say(f"stopping {', '.join(running)}")
        run("systemctl", "stop", *map(layout.unit_name, running), timeout=None)


def _start(names: list[str], say: Say) -> None:
    if names:
        say(f"starting {', '.join(names)}")
        # A unit that fails to start is noticed, with its log, when it is proven.
        attempt("systemctl", "start", *map(layout.unit_name, names), timeout=None)


def _write_baseline(trial: Trial, change: Any, instance: Any) -> None:
    if "baseline" in change:
        capacity = re.findall(change["capacity_pattern"], units.log_since(trial.name, trial.since))
        releases = layout.DataDir(record.current(instance)["binding"]["data_dir"]).releases
        file = releases / f"{instance['standing']['current']}.baseline.json"
        write_json(file, {"format": 1, **change["baseline"], "kv_capacity": capacity})
