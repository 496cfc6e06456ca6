"""How a check ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from rigfleet.checks.client import BadReply


@dataclass(frozen=True)
class Outcome:
    check: str
    status: Literal["pass", "fail", "skipped"]
    reason: str


class Skip(Exception):
    """The check does not apply."""


def outcome_of(name: str, check: Callable[[], str]) -> Outcome:
    """A check returns what it saw, or raises what was wrong."""
    try:
        return Outcome(name, "pass", check())
    except Skip as why:
        return Outcome(name, "skipped", str(why))
    except BadReply as trouble:
        return Outcome(name, "fail", str(trouble))


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}...")
