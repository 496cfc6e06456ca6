"""The way in to `session`, which must not be imported before gevent has patched the process."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rigfleet.cli.session import Session


def connect(
    file: Path, limit: Sequence[str], as_json: bool = False, **request: Any
) -> AbstractContextManager["Session"]:
    from gevent import monkey

    monkey.patch_all()
    os.environ["PYINFRA_PROGRESS"] = "off"
    from rigfleet.cli.session import connected
    from rigfleet.rollout.request import Request

    return connected(file, limit, as_json, Request(**request))
