"""Text as people save it, and as a terminal may be given it."""

import codecs
import re

# Escape sequences, and control characters other than tab and newline.
CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def encoding_of(start: bytes) -> str:
    """PowerShell's `>` writes UTF-16, and Notepad may add a BOM."""
    return "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content), errors="replace")


def without_controls(text: str) -> str:
    return CONTROL.sub("", text)


def with_port(address: str, port: int) -> str:
    """As in a URL, where an IPv6 address takes brackets."""
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
