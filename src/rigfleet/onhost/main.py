"""The helper's entry: `python3 HELPER ACTION`, with a JSON request on stdin."""

from __future__ import annotations

import errno
import importlib
import json
import os
import sys
from typing import Any, NoReturn

from . import resident
from .voice import Refusal

# Marks the reply among whatever a login script prints.
REPLY = "rigfleet-reply "


def main() -> None:
    os.umask(0o022)
    os.environ["LC_ALL"] = "C.UTF-8"
    if sys.argv[1] == resident.FLAG:
        resident.serve(_answer)
    else:
        _answer(sys.argv[1], sys.stdin.read())


def _answer(action: str, request: str) -> NoReturn:
    reply = perform(action, json.loads(request or "{}"))
    print(REPLY + json.dumps(reply), flush=True)
    os._exit("failure" in reply)  # A thread stuck in the GPU driver must not keep us.


def perform(action: str, request: dict[str, Any]) -> dict[str, Any]:
    """Call `module.function` with the request as its arguments."""
    module, function = action.split(".")
    try:
        handler = getattr(importlib.import_module(f".{module}", __package__), function)
        return {"result": handler(**request)}
    except Refusal as refusal:
        return {"failure": refusal.details}
    except Exception as error:
        return {"failure": _explain(action, error).details}


def _explain(action: str, error: Exception) -> Refusal:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" at {error.filename}" if error.filename else ""
        return Refusal(f"The disk is full{where}.", "free some space and run again.")
    if isinstance(error, OSError) and error.filename:
        return Refusal(f"{error.filename}: {error.strerror}.", "mend that and run again.")
    import traceback  # Each call of the helper would pay for it.

    return Refusal(
        f"rigfleet's helper failed in {action}.",
        "run again, and report this as a bug if it repeats.",
        traceback.format_exc(),
    )
