"""Watching a started unit until it gives a right answer, exits or runs out of time."""

from __future__ import annotations

import re
import time
from typing import Any

from . import layout, ready, units
from .system import Refusal, Say

POLL_S = 0.25
REPORT_EVERY_S = 30
LOG_LINES = 25
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
ERROR_LINE = re.compile(r"\b\w*(?:Error|Exception|error): ")


def await_answer(
    name: str, endpoint: dict[str, Any], secrets: str, since: float, timeout_s: int, say: Say
) -> None:
    """`since` is when the unit was started; its log from then on is the evidence of a failure."""
    variables = dict(line.split("=", 1) for line in secrets.split("\n") if line)
    try:
        _await(name, endpoint, variables.get(endpoint["key_variable"]), timeout_s, say)
    except ready.NotReady as trouble:
        problem, log = f"{name} {trouble}.", _telling_lines(units.log_since(name, since))
        for secret in filter(None, variables.values()):
            problem, log = problem.replace(secret, "***"), log.replace(secret, "***")
        raise Refusal(
            problem,
            f"mend the manifest and run again. `rigfleet logs {name}` has the whole log.",
            log,
        ) from None


def _await(name: str, endpoint: Any, key: str | None, timeout_s: int, say: Say) -> None:
    began = reported = time.monotonic()
    run = _current_run(name)
    while True:
        waited = time.monotonic() - began
        if run is None or _current_run(name) != run:
            raise ready.NotReady("exited before it was ready")
        if ready.is_healthy(endpoint):
            break
        if waited > timeout_s:
            raise ready.NotReady(f"was not ready within {timeout_s} s (`rollout.ready_timeout`)")
        if time.monotonic() - reported > REPORT_EVERY_S:
            say(f"{name} is still starting ({waited:.0f} s)")
            reported = time.monotonic()
        time.sleep(POLL_S)
    ready.prove(endpoint, key, max(timeout_s - waited, 5))
    # Whatever else holds the port could have given that answer.
    if _current_run(name) != run:
        raise ready.NotReady("exited on its first request")


def _current_run(name: str) -> str | None:
    unit = units.show([layout.unit_name(name)]).get(layout.unit_name(name))
    return unit["InvocationID"] if unit and unit["ActiveState"] == "active" else None


def _telling_lines(log: str) -> str:
    """The log's end, after its first error if that lies earlier: workers fail before the server."""
    lines = [line[:300] for line in COLOUR.sub("", log).splitlines() if line.strip()]
    cause = [line for line in lines[:-LOG_LINES] if ERROR_LINE.search(line)][:1]
    return "\n".join([*cause, *(["..."] if cause else []), *lines[-LOG_LINES:]])
