"""One host's way through a run: plan, carry out a step, look again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rigfleet.domain.failure import Failure
from rigfleet.domain.settings import Rollout
from rigfleet.planner.host import plan_host
from rigfleet.planner.steps import Change, Deferred, Plan, Step
from rigfleet.roles import service
from rigfleet.roles.role import Role, Target


class Rig:
    def __init__(self, target: Target, rollout: Rollout, failed: Callable[[Failure], None]) -> None:
        self.target = target
        self.plan = Plan((), ())
        self.made: list[Change] = []
        self.failure: Failure | None = None
        self.switched = False
        self._rollout = rollout
        self._failed = failed
        self._notes_shown: set[str] = set()

    @property
    def awaits_gate(self) -> bool:
        return not self.failure and not self.plan.staging and bool(self.plan.switching)

    def look(self) -> None:
        """Resolve, probe and plan, changing nothing."""
        with self.failing_alone():
            self._replan()
            self._notes_shown.update(self.plan.notes)

    def next_step(self, role: Role) -> Step | None:
        return next((step for step in self.plan.staging if step.role == role.name), None)

    def stage(self, role: Role) -> None:
        with self.failing_alone():
            while step := self.next_step(role):
                self._check_progress(step)
                self.target.say(str(step.change))
                role.handlers[type(step)](self.target, step)
                self.made.append(step.change)
                # An exit status is no proof, and later steps need what this one brought.
                self.target.probe()
                self._replan()
                self._show_new_notes()

    def switch(self) -> None:
        with self.failing_alone():
            steps = self.plan.switching
            for step in steps:
                self.target.say(str(step.change))
            service.switch(self.target, steps, self._rollout.ready_timeout_s)
            self.made += [step.change for step in steps]
            self.plan = Plan((), ())
            self.switched = True

    def fail(self, failure: Failure) -> None:
        self.failure = failure
        self._failed(failure)

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        """Left to pyinfra, an exception would end the run for every host."""
        try:
            yield
        except Failure as failure:
            self.fail(failure)

    def _replan(self) -> None:
        host = self.target.host
        pins = self.target.resolver.pins(host)
        self.plan = plan_host(host, pins, self.target.seen, self._rollout.ready_timeout_s)

    def _check_progress(self, step: Step) -> None:
        if isinstance(step, Deferred) or step.change in self.made:
            raise Failure(
                f"This is still to do, though its commands succeeded: {step.change}.",
                "look at that on the host, and run again.",
            )

    def _show_new_notes(self) -> None:
        for note in self.plan.notes:
            if note not in self._notes_shown:
                self._notes_shown.add(note)
                self.target.say(note)
