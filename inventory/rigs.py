"""The hosts and groups of rigs.yaml, or of the file that RIGFLEET_MANIFEST names, for pyinfra."""

from pathlib import Path

from rigfleet.api import inventory

globals().update(inventory(Path(__file__).with_name("rigs.yaml")))
