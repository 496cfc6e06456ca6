"""The switch: stop, start, prove and commit, or else put back what ran before.

Until the commit, a candidate exists only under /run, so a boot always lands on a proven release.
"""

from __future__ import annotations

import re
import shutil
import time
from pathlib import Path
from typing import Any

from . import layout, record, units
from .proof import await_answer
from .system import Refusal, Say, attempt, read_text, run, write, write_json

CANDIDATE_DROP_IN = """\
[Service]
Restart=no
Environment=SECRETS={secrets}
"""


def switch(
    candidates: dict[str, Any], removals: list[str], waits: list[str], timeout_s: int, say: Say
) -> None:
    """Each candidate has its `entry` for the record, its `secrets` and its `baseline`."""
    proven = record.load()
    affected = [*candidates, *removals]
    if affected:
        was_running = [name for name in _running(affected) if name in proven]
        try:
            began = _try(candidates, affected, timeout_s, say)
        except BaseException as failure:
            outcome = _restore(
                affected, {name: proven[name] for name in was_running}, timeout_s, say
            )
            if isinstance(failure, Refusal):
                failure.details["problem"] += outcome
            raise
        _commit(candidates, removals, proven, began)
    for name in waits:
        _prove_as_recorded(name, proven[name], time.time(), timeout_s, say)


def _try(candidates: dict[str, Any], affected: list[str], timeout_s: int, say: Say) -> float:
    _withdraw(affected)
    for name, candidate in candidates.items():
        secrets = layout.secrets_file(name, layout.CANDIDATE_SECRETS)
        write(secrets, candidate["secrets"], 0o600)
        write(_candidate_unit(name), candidate["entry"]["unit"])
        write(_drop_ins(name) / "candidate.conf", CANDIDATE_DROP_IN.format(secrets=secrets))
    # All stop before any starts, since they may be trading cards or ports.
    _stop(affected, say)
    run("systemctl", "daemon-reload")
    began = time.time()
    _start(list(candidates), say)
    for name, candidate in candidates.items():
        endpoint = candidate["entry"]["endpoint"]
        await_answer(name, endpoint, candidate["secrets"], began, timeout_s, say)
        say(f"{name} gave the right answer after {time.time() - began:.0f} s")
    return began


def _commit(
    candidates: dict[str, Any], removals: list[str], proven: dict[str, Any], began: float
) -> None:
    entries = {name: candidate["entry"] for name, candidate in candidates.items()}
    # The record names a unit from before its file is written until after it is deleted, so that
    # a power cut in between leaves drift that the next deploy sees, never a unit it cannot see.
    record.save({**proven, **entries})
    for name in removals:
        attempt("systemctl", "disable", "--no-reload", layout.unit_name(name))
        (layout.UNITS / layout.unit_name(name)).unlink(missing_ok=True)
        layout.secrets_file(name).unlink(missing_ok=True)
    for name, candidate in candidates.items():
        write(layout.secrets_file(name), candidate["secrets"], 0o600)
        write(layout.UNITS / layout.unit_name(name), candidate["entry"]["unit"])
    if removals:
        record.save({k: v for k, v in {**proven, **entries}.items() if k not in removals})
    _withdraw(list(candidates))
    if candidates:
        run("systemctl", "enable", "--no-reload", *map(layout.unit_name, candidates))
    run("systemctl", "daemon-reload")
    for name, candidate in candidates.items():
        _write_baseline(name, candidate, began)


def _restore(affected: list[str], previous: dict[str, Any], timeout_s: int, say: Say) -> str:
    """Returns a sentence on what runs now."""
    _stop(affected, say)
    _withdraw(affected)
    run("systemctl", "daemon-reload")
    attempt("systemctl", "reset-failed", *map(layout.unit_name, affected))
    began = time.time()
    _start(list(previous), say)
    outcome = ""
    for name, entry in previous.items():
        try:
            _prove_as_recorded(name, entry, began, timeout_s, say)
            outcome += f" {name} is back on release {entry['release']}, and answers."
        except Refusal as refusal:
            outcome += f" Release {entry['release']} was put back, but {refusal}"
    return outcome


def _prove_as_recorded(name: str, entry: Any, since: float, timeout_s: int, say: Say) -> None:
    secrets = read_text(layout.secrets_file(name)) or ""
    await_answer(name, entry["endpoint"], secrets, since, timeout_s, say)


def _running(names: list[str]) -> list[str]:
    states = units.show([layout.unit_name(name) for name in names])
    idle = ("missing", "inactive", "failed")
    return [n for n in names if units.summary(states.get(layout.unit_name(n)))["state"] not in idle]


def _stop(names: list[str], say: Say) -> None:
    if running := _running(names):
        say(f"stopping {', '.join(running)}")
        run("systemctl", "stop", *map(layout.unit_name, running), timeout=None)


def _start(names: list[str], say: Say) -> None:
    if names:
        say(f"starting {', '.join(names)}")
        # A unit that fails to start is noticed, with its log, when it is proven.
        attempt("systemctl", "start", *map(layout.unit_name, names), timeout=None)


def _withdraw(names: list[str]) -> None:
    for name in names:
        _candidate_unit(name).unlink(missing_ok=True)
        shutil.rmtree(_drop_ins(name), ignore_errors=True)
        layout.secrets_file(name, layout.CANDIDATE_SECRETS).unlink(missing_ok=True)


def _candidate_unit(name: str) -> Path:
    return layout.CANDIDATE_UNITS / layout.unit_name(name)


def _drop_ins(name: str) -> Path:
    return layout.CANDIDATE_UNITS / f"{layout.unit_name(name)}.d"


def _write_baseline(name: str, candidate: Any, began: float) -> None:
    entry = candidate["entry"]
    capacity = re.findall(candidate["capacity_pattern"], units.log_since(name, began))
    releases = layout.DataDir(entry["binding"]["data_dir"]).releases
    baseline = {"format": 1, **candidate["baseline"], "kv_capacity": capacity}
    write_json(releases / f"{entry['release']}.baseline.json", baseline)
