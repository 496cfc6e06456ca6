"""What a role is, and what it has to work with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rigfleet.domain.settings import Host
from rigfleet.domain.snapshot import NoPython, Snapshot
from rigfleet.planner.steps import RoleName, Step
from rigfleet.remote.helper import Helper
from rigfleet.remote.shell import Shell
from rigfleet.resolve.resolver import Resolver


class Target:
    """One host in one run."""

    def __init__(
        self, host: Host, shell: Shell, resolver: Resolver, say: Callable[[str], None]
    ) -> None:
        self.host = host
        self.shell = shell
        self.helper = Helper(shell)
        self.resolver = resolver
        self.say = say
        self._seen: Snapshot | NoPython | None = None

    @property
    def seen(self) -> Snapshot | NoPython:
        """The last probe's answer."""
        return self._seen or self.probe()

    @property
    def snapshot(self) -> Snapshot:
        """For steps that are planned only once the host has Python."""
        assert isinstance(self.seen, Snapshot)
        return self.seen

    def probe(self) -> Snapshot | NoPython:
        self._seen = self.helper.probe(self.host, self.resolver.salt)
        return self._seen

    def put(self, path: object, content: str | None) -> None:
        """Replace a file in one step. None removes it."""
        self.helper.call("system.put", path=str(path), content=content)


@dataclass(frozen=True)
class Role:
    name: RoleName
    title: str
    handlers: Mapping[type[Step], Callable[[Target, Any], None]]
