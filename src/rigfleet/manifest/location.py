"""Where the manifest is. It imports nothing of ours, so that `--help` may."""

import os
from pathlib import Path

DEFAULT_MANIFEST = Path("inventory/rigs.yaml")
MANIFEST_VARIABLE = "RIGFLEET_MANIFEST"


def locate(default: Path = DEFAULT_MANIFEST) -> Path:
    return Path(os.environ.get(MANIFEST_VARIABLE) or default)
