"""The way in to `session`, which must not be imported before gevent has patched the process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rigfleet.cli.session import Session


def connect(
    file: Path, limit: Sequence[str], as_json: bool = False, **request: Any
) -> AbstractContextManager["Session"]:
    patch_process()
    from rigfleet.cli.session import connected
    from rigfleet.rollout.request import Request

    return connected(file, limit, as_json, Request(**request))


def patch_process() -> None:
    """Before anything imports `ssl`."""
    from gevent import monkey

    if not monkey.is_module_patched("socket"):
        with _one_scan_for_plugins():
            monkey.patch_all()
    os.environ["PYINFRA_PROGRESS"] = "off"


@contextmanager
def _one_scan_for_plugins() -> Iterator[None]:
    """gevent would read the metadata of every installed package 25 times."""
    from importlib import metadata

    scan = metadata.entry_points
    metadata.entry_points = scan().select
    try:
        yield
    finally:
        metadata.entry_points = scan
