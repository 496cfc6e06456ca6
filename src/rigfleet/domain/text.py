"""Text as people save it, and as a terminal may be given it."""

import codecs
import re
from collections.abc import Sequence

# Escape sequences, and control characters other than tab and newline.
CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def encoding_of(start: bytes) -> str:
    """PowerShell's `>` writes UTF-16, and Notepad may add a BOM."""
    return "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content), errors="replace")


def without_controls(text: str) -> str:
    return CONTROL.sub("", text)


def aligned(rows: Sequence[Sequence[str]], numbers: range = range(0)) -> list[str]:
    """The first row is the headings. `numbers` are the columns that are set to the right."""
    rows = [tuple(heading.upper() for heading in rows[0]), *rows[1:]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def cell(column: int, text: str) -> str:
        return text.rjust(widths[column]) if column in numbers else text.ljust(widths[column])

    return ["  ".join(cell(*each) for each in enumerate(row)).rstrip() for row in rows]
