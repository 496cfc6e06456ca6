"""Long work runs as a transient systemd unit, so that it outlives the SSH session that began it."""

from __future__ import annotations

import json
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

from . import layout
from .main import perform
from .system import Refusal, attempt, read_text, run, write

LONGEST_WAIT_S = 10


def start(name: str, id: str, action: str, request: dict[str, Any], preempt: bool) -> Any:
    """Begin a job and follow it. Asking twice with the same id begins it once."""
    folder = _folder(name, id)
    if not folder.exists():
        if _is_running(name):
            if not preempt:
                raise Refusal(
                    f"Another deploy's {name} is still running on this host.",
                    f"wait for it and run again; `journalctl -fu {_unit(name)}` follows it.",
                )
            attempt("systemctl", "stop", _unit(name))
        for old in layout.JOBS.glob(f"{name}-*"):
            shutil.rmtree(old)
        folder.mkdir(mode=0o700, parents=True)
        write(folder / "request", json.dumps({"action": action, "request": request}), 0o600)
        write(folder / "call", json.dumps({"folder": str(folder)}))
        helper = Path(__file__).parent.parent
        run(
            *("systemd-run", "--quiet", "--collect", f"--unit={_unit(name)}"),
            f"--description=rigfleet's {name}",
            f"--property=StandardInput=file:{folder}/call",
            *(sys.executable, "-I", helper, "jobs.execute"),
        )
    return follow(name, id, 0)


def follow(name: str, id: str, seen: int) -> dict[str, Any]:
    """Wait a little for news: lines of progress after the first `seen`, and at last the reply."""
    folder = _folder(name, id)
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        reply = read_text(folder / "reply")
        lines = (read_text(folder / "progress") or "").split("\n")[seen:-1]
        if reply or (lines and waited > 1):
            return {"lines": lines, "reply": json.loads(reply) if reply else None}
        if waited > LONGEST_WAIT_S or not folder.exists():
            break
        time.sleep(0.05)
    # In this order: a job writes its reply before it ends.
    if (folder.exists() and _is_running(name)) or (folder / "reply").exists():
        return {"lines": [], "reply": None}
    raise Refusal(
        f"The {name} was cut short, by a reboot or by another deploy.",
        "run again; it carries on from what the host has.",
    )


def execute(folder: str) -> None:
    job = json.loads(Path(folder, "request").read_text())
    Path(folder, "request").unlink()  # It may hold secrets.

    def say(line: str) -> None:
        print(line, flush=True)
        with Path(folder, "progress").open("a", encoding="utf-8") as progress:
            progress.write(f"{line}\n")

    def stopped(number: int, frame: object) -> None:
        raise Refusal("The job was stopped on the host.", "run again.")

    signal.signal(signal.SIGTERM, stopped)
    reply = perform(job["action"], {**job["request"], "say": say})
    write(Path(folder, "reply"), json.dumps(reply))


def _folder(name: str, id: str) -> Path:
    return layout.JOBS / f"{name}-{id}"


def _unit(name: str) -> str:
    # An underscore, so that no service's unit can have this name.
    return f"rigfleet_{name}.service"


def _is_running(name: str) -> bool:
    return attempt("systemctl", "is-active", "--quiet", _unit(name)).returncode == 0
