"""Refusing a mistyped URL before the socket library meets it."""

from contextlib import suppress

import httpx


def is_usable(url: str) -> bool:
    """gevent prints a traceback for `a..b`, and the system wraps a port that is too high."""
    with suppress(httpx.InvalidURL, UnicodeError):
        parts = httpx.URL(url)
        if parts.host and parts.raw_host.decode().encode("idna"):
            return parts.scheme in ("http", "https") and 0 < (parts.port or 80) < 1 << 16
    return False
