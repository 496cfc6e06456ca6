"""The tables of facts that ship beside the planner."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from rigfleet.manifest.yaml_file import FastLoader


@cache
def table(name: str) -> Any:
    return yaml.load((files(__package__) / f"{name}.yaml").read_text(), FastLoader)
