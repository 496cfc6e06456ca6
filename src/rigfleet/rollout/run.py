"""What all hosts of one run share."""

import getpass
import threading
from functools import cached_property, partial
from pathlib import Path

from pyinfra import logger
from pyinfra.api import Host as PyinfraHost
from pyinfra.api import State

from rigfleet.domain.failure import Failure
from rigfleet.domain.settings import Fleet, Host, Secret
from rigfleet.remote.shell import Shell
from rigfleet.resolve.resolver import Resolver
from rigfleet.roles.role import Target
from rigfleet.rollout.gate import Gate, Group
from rigfleet.rollout.rig import Rig


class Reporter:
    """Tells the user through pyinfra's log."""

    def planned(self, host: PyinfraHost, rig: Rig) -> None:
        for line in [*(step.change for step in rig.plan.steps), *rig.plan.notes]:
            host.log(str(line))

    def progress(self, host: PyinfraHost, line: str) -> None:
        host.log(line)

    def failed(self, host: PyinfraHost, failure: Failure) -> None:
        for line in str(failure).splitlines():
            host.log(line, logger.error)


class Run:
    def __init__(self, fleet: Fleet, reporter: Reporter) -> None:
        self.fleet = fleet
        self.reporter = reporter
        self.rigs: dict[str, Rig] = {}
        self._resolver = Resolver(fleet.manifest.parent)
        self._gate = Gate(fleet.rollout)
        self._gate_lock = threading.Lock()

    def rig(self, host: PyinfraHost) -> Rig:
        if host.name not in self.rigs:
            settings = self.fleet.hosts[host.name]
            shell = Shell(host, partial(self._sudo_password, settings))
            target = Target(settings, shell, self._resolver, partial(self.reporter.progress, host))
            self.rigs[host.name] = Rig(target, self.fleet.rollout, partial(self._failed, host))
        return self.rigs[host.name]

    def roll_out(self, state: State) -> None:
        """Switch every host that is staged, whichever host's operation asks first.

        pyinfra gives no order among hosts, and under --parallel or --serial a host that waited
        for the canary could hold the very slot that the canary needs.
        """
        with self._gate_lock:
            active = {host.name for host in state.active_hosts}
            ready = [
                name for name in self.fleet.hosts if name in active and self.rigs[name].awaits_gate
            ]
            if refusal := self._why_canary_cannot_lead(state):
                for name in ready:
                    self.rigs[name].fail(refusal)
                return
            for group, halted in self._gate.admit([(name,) for name in ready], self._switch):
                for name in group:
                    self.rigs[name].fail(halted)

    def _switch(self, group: Group) -> bool:
        for name in group:
            self.rigs[name].switch()
        return not any(self.rigs[name].failure for name in group)

    def _why_canary_cannot_lead(self, state: State) -> Failure | None:
        name = self.fleet.rollout.canary
        if name is None or not state.is_host_in_limit(state.inventory.hosts[name]):
            return None
        canary = self.rigs.get(name)
        if canary is None or canary.failure:
            return Failure(
                f"Not switched: the canary, {name}, failed.",
                "mend that failure, or name another `rollout.canary`, and run again.",
            )
        if canary.plan.staging:
            return Failure(
                f"Not switched: the canary, {name}, is not staged yet.",
                "run again without --serial and --no-wait, under which hosts keep no order.",
            )
        return None

    def _failed(self, host: PyinfraHost, failure: Failure) -> None:
        # Directly, because --dry and --no-wait would otherwise exit with status 0.
        host.state.failed_hosts.add(host)
        self.reporter.failed(host, failure)

    def _sudo_password(self, host: Host) -> str | None:
        if isinstance(host.sudo_password, Secret):
            return self._resolver.secret(host.sudo_password)
        return self._typed_password if host.sudo_password == "prompt" else None

    @cached_property
    def _typed_password(self) -> str:
        names = [name for name, host in self.fleet.hosts.items() if host.sudo_password == "prompt"]
        try:
            Path("/dev/tty").open().close()
        except OSError:
            raise Failure(
                "`sudo.password` is `prompt`, and there is no terminal to ask at.",
                "run from a terminal, or use `sudo: {password: {env: NAME}}`.",
            ) from None
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        return getpass.getpass(f"sudo password for {names[0]}{others}: ")
