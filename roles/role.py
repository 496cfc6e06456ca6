"""What a role is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rigfleet.planner.steps import RoleName, Step
from rigfleet.roles.target import Target


@dataclass(frozen=True)
class Role:
    name: RoleName
    title: str
    handlers: Mapping[type[Step], Callable[[Target, Any], None]]
