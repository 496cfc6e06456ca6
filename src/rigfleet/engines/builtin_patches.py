"""The patches that ship with rigfleet."""

from functools import cache
from importlib.resources import files

import yaml

from rigfleet.domain.pins import LocalFile, Patch

FOLDER = files(__package__) / "patches"


@cache
def builtin_patches(engine: str) -> dict[str, Patch]:
    index = yaml.safe_load((FOLDER / "index.yaml").read_text())
    return {
        name: Patch(
            name,
            entry["target"],
            frozenset(entry["stock_hashes"]),
            "append",
            LocalFile((FOLDER / entry["append"]).read_bytes()),
        )
        for name, entry in index.items()
        if entry["engine"] == engine
    }
