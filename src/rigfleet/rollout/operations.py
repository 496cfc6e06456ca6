"""The pyinfra operations that a deploy file lists. Each yields only if its host has work."""

from collections.abc import Generator

from pyinfra import context
from pyinfra.api import FunctionCommand, Host, State, operation
from pyinfra.api.exceptions import PyinfraError

from rigfleet.roles.role import Role
from rigfleet.rollout.rig import Rig
from rigfleet.rollout.run import Run


def plan() -> None:
    """Show the host's changes. It is no operation, so that it runs under `-y --dry` too."""
    run, rig = _current()
    rig.look()
    if not rig.failure:
        run.reporter.planned(context.ctx_host.get(), rig)


def stage(role: Role) -> None:
    _, rig = _current()
    # pyinfra's own operations, which the roles reuse, read their facts with these arguments.
    sudo = {} if rig.failure else rig.target.shell.sudo
    _stage(role=role, name=role.title, **sudo)


def switch() -> None:
    _switch(name="Switch services")


def _current() -> tuple[Run, Rig]:
    host = context.ctx_host.get()
    run: Run | None = host.data.get("rigfleet_run")
    if run is None:
        raise PyinfraError("This deploy takes its hosts from a manifest: use inventory/rigs.py.")
    return run, run.rig(host)


@operation()
def _stage(role: Role) -> Generator[FunctionCommand, None, None]:
    _, rig = _current()

    def carry_out(state: State, host: Host) -> bool:
        if not rig.failure:
            rig.stage(role)
        return not rig.failure

    if rig.next_step(role) or (rig.failure and context.state.is_executing):
        yield FunctionCommand(carry_out, (), {})


@operation()
def _switch() -> Generator[FunctionCommand, None, None]:
    run, rig = _current()

    def pass_gate(state: State, host: Host) -> bool:
        run.roll_out(state)
        return rig.switched

    # Another host's operation may have taken this one through the gate already.
    is_executing = context.state.is_executing
    expected = any(step.role == "service" for step in rig.plan.steps)
    if expected or rig.switched or (rig.failure and is_executing):
        yield FunctionCommand(pass_gate, (), {})
