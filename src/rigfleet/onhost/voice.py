"""How the helper reaches the user: with lines of progress, or with a refusal."""

from __future__ import annotations

from collections.abc import Callable

Say = Callable[[str], None]


class Refusal(Exception):
    """Reaches the user as a failure with a next step."""

    def __init__(self, problem: str, next_step: str, evidence: str = "", log: str = "") -> None:
        super().__init__(problem)
        self.details = {"problem": problem, "next_step": next_step, "evidence": evidence}
        self.details["log"] = log
