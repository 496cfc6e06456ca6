"""The one file that says which releases are proven on this host."""

from __future__ import annotations

import json
from typing import Any

from . import layout
from .system import Refusal, read_text, write_json

FORMAT = 1


def load() -> dict[str, Any]:
    """Each instance's proven release, with all that it takes to run it again."""
    text = read_text(layout.RECORD)
    if text is None:
        return {}
    try:
        record = json.loads(text)
        version, instances = record["format"], dict(record["instances"])
    except (ValueError, KeyError, TypeError):
        raise Refusal(
            f"{layout.RECORD} is damaged.",
            "move it away and run again; every service will be restarted and proven afresh.",
        ) from None
    if version != FORMAT:
        raise Refusal(
            f"{layout.RECORD} has format {version}, and this rigfleet reads format {FORMAT}.",
            "upgrade rigfleet.",
        )
    return instances


def save(instances: dict[str, Any]) -> None:
    write_json(layout.RECORD, {"format": FORMAT, "instances": instances})
