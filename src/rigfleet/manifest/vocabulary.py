"""How each engine spells the manifest's keys."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml


def flags(engine: str) -> dict[str, str]:
    """The engine's flag for each key."""
    return dict(_table()[engine]["flags"])


def reserved_flags(engine: str) -> dict[str, str]:
    """Flags that `args` may not set, and the key to use for each."""
    by_flag = {flag: key for key, flag in flags(engine).items()}
    return by_flag | dict(_table()[engine]["other_flags"])


def reserved_variables(engine: str) -> dict[str, str]:
    return dict(_table()[engine]["variables"])


@cache
def _table() -> Any:
    return yaml.safe_load((files(__package__) / "vocabulary.yaml").read_text())
