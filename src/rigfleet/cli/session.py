"""pyinfra inside this process, for the commands that reach hosts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

import click
from pyinfra import context, logger
from pyinfra.api import Config, Host, Inventory, State
from pyinfra.api.connect import connect_all, disconnect_all
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operations import run_ops
from pyinfra.api.state import StateStage

from rigfleet.cli.manifest import problems_as_json
from rigfleet.cli.options import print_json
from rigfleet.cli.terminal import echo
from rigfleet.domain.failure import Failure
from rigfleet.manifest.problems import did_you_mean
from rigfleet.manifest.validation import validate
from rigfleet.rollout.inventory import pyinfra_groups
from rigfleet.rollout.rig import Rig
from rigfleet.rollout.run import Reporter, Run


class ProgressOnly(Reporter):
    """Plans and failures are shown together, in manifest order, once they are all known."""

    def planned(self, host: Host, rig: Rig) -> None:
        pass

    def progress(self, host: Host, line: str) -> None:
        echo(f"[{host.name}] {line}", err=True)

    def failed(self, host: Host, failure: Failure) -> None:
        if host.state.is_executing:
            echo(f"[{host.name}] failed; the cause follows at the end", "red", err=True)


class Session:
    def __init__(self, state: State, run: Run, hosts: list[Host]) -> None:
        self.run = run
        self.rigs = {host.name: run.rig(host) for host in hosts}
        self._state = state
        self._hosts = hosts

    @property
    def failed(self) -> bool:
        return any(rig.failure for rig in self.rigs.values())

    def connect(self) -> None:
        self._state.set_stage(StateStage.Connect)
        with suppress(PyinfraError):  # That no host is left; each has its own reason.
            connect_all(self._state)
        for host in self._hosts:
            if failure := getattr(host.connector, "failure", None):
                self.rigs[host.name].fail(failure)

    def each(self, work: Callable[[Rig], object]) -> None:
        """On every connected host at once."""

        def in_context(host: Host) -> None:
            rig = self.rigs[host.name]
            with (
                context.ctx_config.use(self._state.config.copy()),
                context.ctx_host.use(host),
                rig.failing_alone(),
            ):
                work(rig)

        assert self._state.pool is not None
        self._state.pool.map(in_context, [host for host in self._hosts if host.connected])

    def prepare(self, deploy: Callable[[], None]) -> None:
        self._state.set_stage(StateStage.Prepare)
        self.each(lambda _: deploy())

    def execute(self) -> None:
        self._state.set_stage(StateStage.Execute)
        with suppress(PyinfraError):
            run_ops(self._state)
        # pyinfra fails a host by itself when one of its facts or our code does.
        for host in self._state.failed_hosts.copy():
            if not self.rigs[host.name].failure:
                unexplained = Failure("An operation failed.", "see the messages above.")
                self.rigs[host.name].fail(unexplained)


@contextmanager
def connected(file: Path, limit: Sequence[str], as_json: bool = False) -> Iterator[Session]:
    verdict = validate(file)
    if verdict.errors:
        if as_json:
            print_json({"hosts": {}, "errors": problems_as_json(verdict.errors)})
        click.echo(verdict.report(), err=True)
        raise click.exceptions.Exit(1)
    groups = pyinfra_groups(verdict, ProgressOnly())
    inventory = Inventory((groups.pop("all"), {}), **{k: (v, {}) for k, v in groups.items()})
    hosts = _select(inventory, limit)
    _show_only_unexplained_trouble()
    state = State(check_for_changes=False)
    state.init(inventory, Config(), initial_limit=hosts)
    session = Session(state, hosts[0].data.rigfleet_run, hosts)
    with context.ctx_state.use(state), context.ctx_inventory.use(inventory):
        session.connect()
        try:
            yield session
        finally:
            disconnect_all(state)


def _select(inventory: Inventory, limit: Sequence[str]) -> list[Host]:
    def matches(host: Host, pattern: str) -> bool:
        return pattern in ("all", *host.groups) or fnmatchcase(host.name, pattern)

    patterns = [pattern.strip() for option in limit for pattern in option.split(",")] or ["all"]
    for pattern in patterns:
        if not any(matches(host, pattern) for host in inventory):
            hint = did_you_mean(pattern, [*inventory.hosts, *inventory.groups])
            raise Failure(
                f"`--limit {pattern}` matches no host.{hint}",
                "name a host or group of the manifest.",
            )
    return [host for host in inventory if any(matches(host, pattern) for pattern in patterns)]


def _show_only_unexplained_trouble() -> None:
    explained = {"connect", "log_error_or_warning"}
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.funcName not in explained)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    logger.propagate = False
