"""Telling the user how a run goes."""

from typing import Protocol

from pyinfra import logger
from pyinfra.api import Host

from rigfleet.domain.failure import Failure
from rigfleet.rollout.rig import Rig
from rigfleet.rollout.status import table


class Reporter(Protocol):
    def planned(self, host: Host, rig: Rig) -> None: ...

    def progress(self, host: Host, line: str) -> None: ...

    def failed(self, host: Host, failure: Failure) -> None: ...

    def finished(self, rigs: dict[str, Rig]) -> None: ...


class LogReporter:
    """Through pyinfra's own log, under the plain command."""

    def planned(self, host: Host, rig: Rig) -> None:
        for step in rig.plan.steps:
            host.log(str(step.change))
            for value in step.change.values:
                host.log(f"    {value}")
        for note in rig.plan.notes:
            host.log(note)

    def progress(self, host: Host, line: str) -> None:
        host.log(line)

    def failed(self, host: Host, failure: Failure) -> None:
        for line in str(failure).splitlines():
            host.log(line, logger.error)

    def finished(self, rigs: dict[str, Rig]) -> None:
        if any(rig.made or rig.failure or rig.skipped for rig in rigs.values()):
            for line in table(rigs):
                logger.info(line)
