"""Mistakes in a manifest, each with its place."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    path: KeyPath
    message: str
    line: int = 0
    """0 until the reader's map of lines has placed it."""

    @property
    def dotted_path(self) -> str:
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return "".join(parts).removeprefix(".")

    def render(self, file: str) -> str:
        place = f"{file}:{self.line}" if self.line else file
        return ": ".join(part for part in (place, self.dotted_path, self.message) if part)


def did_you_mean(word: object, choices: Iterable[object]) -> str:
    """A sentence to append to a message, or nothing."""
    known = {str(choice).lower(): choice for choice in choices if choice is not None}
    text = str(word).lower()
    close = get_close_matches(text, known, n=1, cutoff=0.6) or [
        # An abbreviation or a longer form, such as `tensor_parallel_size`.
        choice
        for choice in known
        if min(len(text), len(choice)) > 2 and (choice.startswith(text) or text.startswith(choice))
    ]
    return f" Did you mean `{known[close[0]]}`?" if close else ""
