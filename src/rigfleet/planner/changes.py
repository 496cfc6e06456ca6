"""A change as the user is shown it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Value:
    key: str
    old: str | None
    new: str | None
    layer: str | None
    """The part of the manifest that set the new value. None for a default."""

    def __str__(self) -> str:
        return f"{self.key}: {self.old or 'unset'} -> {self.new or 'unset'}"


@dataclass(frozen=True)
class Change:
    mark: Literal["+", "~", "-"]
    subject: str
    detail: str
    reason: str = ""
    download_bytes: int = 0
    restart: bool = False
    reboot: bool = False
    values: tuple[Value, ...] = ()

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        return f"{self.mark} {self.subject}: {self.detail}{reason}"
