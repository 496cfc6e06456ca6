"""rigfleet's whole public Python surface: what a fleet's `inventory/` and `deploys/` import."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from rigfleet.manifest.validation import locate, validate
from rigfleet.rollout.inventory import pyinfra_groups
from rigfleet.rollout.run import Reporter

__all__ = ["inventory", "serve"]


def inventory(manifest: Path) -> dict[str, Any]:
    """pyinfra groups for a manifest, or for the one that RIGFLEET_MANIFEST names.

    Exits with every error of an invalid manifest, before any connection is opened.
    """
    verdict = validate(locate(manifest))
    if verdict.errors:
        raise SystemExit(verdict.report())
    return pyinfra_groups(verdict, Reporter())


def serve() -> None:
    """Add the operations of `deploys/serve.py`, as this version of rigfleet has them."""
    _include("serve.py")


def _include(name: str) -> None:
    file = files("rigfleet.deploys") / name
    exec(compile(file.read_text(), str(file), "exec"), {})
