"""The one error that users are meant to see."""


class Failure(Exception):
    """What went wrong, what to do next, and any output that shows it."""

    def __init__(self, problem: str, next_step: str, evidence: str = "") -> None:
        super().__init__(problem, next_step, evidence)
        self.problem = problem
        self.next_step = next_step
        self.evidence = evidence

    def __str__(self) -> str:
        quoted = [f"  | {line}" for line in self.evidence.strip().splitlines()]
        return "\n".join([self.problem, *quoted, f"Next: {self.next_step}"])


def last_lines(output: str, count: int = 15) -> str:
    return "\n".join(output.strip().splitlines()[-count:])
