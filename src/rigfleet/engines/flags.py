"""A flag's spelling, and its value as words of a command line."""

import json
from typing import Any


def dashed(flag: str) -> str:
    """Engines read `_` as `-` in a flag's name, but not in the JSON key after a dot."""
    name, dot, key = flag.partition(".")
    return name.replace("_", "-") + dot + key


def name_of(flag: str) -> str:
    return dashed(flag).partition(".")[0]


def words(flag: str, value: Any) -> list[str]:
    """`false` leaves the flag out."""
    if isinstance(value, bool):
        return [f"--{flag}"] if value else []
    return [f"--{flag}", *map(text, value if isinstance(value, list) else [value])]


def text(value: Any) -> str:
    if isinstance(value, dict | bool):
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    return str(value)
