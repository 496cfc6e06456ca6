"""Releases, and the switch that puts them into service."""

import base64
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rigfleet.engines import ENGINES
from rigfleet.planner.steps import (
    AwaitInstance,
    RemoveInstance,
    StartRelease,
    SwitchStep,
    WriteRelease,
)
from rigfleet.roles.role import Role, Target
from rigfleet.roles.service.container import file_in_release
from rigfleet.roles.service.unit import render_unit

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def write_release(target: Target, step: WriteRelease) -> None:
    target.helper.call(
        "store.write_release",
        data_dir=target.host.data_dir,
        id=step.spec.id,
        spec=step.spec.canonical(),
        files={
            file_in_release(file.sha256): base64.b64encode(file.content).decode()
            for file in step.files.values()
        },
    )


def switch(target: Target, steps: Sequence[SwitchStep], timeout_s: int) -> None:
    """All of a host's steps in one job, so that services which trade cards switch together."""
    request = {
        "candidates": {
            step.instance: _candidate(target, step)
            for step in steps
            if isinstance(step, StartRelease)
        },
        "removals": [step.instance for step in steps if isinstance(step, RemoveInstance)],
        "waits": [step.instance for step in steps if isinstance(step, AwaitInstance)],
        "timeout_s": timeout_s,
    }
    target.helper.job("switch", "switch.switch", request, target.say, preempt=False)


def _candidate(target: Target, step: StartRelease) -> dict[str, Any]:
    spec, engine = step.spec, ENGINES[step.spec.engine]
    return {
        "entry": {
            "release": spec.id,
            "spec": spec.canonical(),
            "binding": asdict(step.binding),
            "unit": render_unit(step, target.snapshot),
            "endpoint": {
                "address": LOOPBACK_OF.get(spec.listen, spec.listen),
                "port": spec.port,
                "health": engine.health_path,
                "model": spec.served_name,
                "key_variable": engine.key_variable,
                "ready": step.service.ready,
            },
        },
        "secrets": target.resolver.secrets_file(step.service),
        "baseline": _baseline(target, step),
        "capacity_pattern": engine.capacity_pattern,
    }


def _baseline(target: Target, step: StartRelease) -> dict[str, Any]:
    snapshot, model, cards = target.snapshot, step.pins.model, set(step.spec.cards)
    links = [link for link in snapshot.links if link.ends <= cards]
    return {
        "engine_version": step.engine_version,
        "image": step.pins.image.reference,
        "model": f"{model.repo}@{model.commit}" if model else step.spec.model,
        "command": step.command.arguments,
        "env": step.command.env,
        "cards": [asdict(gpu) for gpu in snapshot.gpus if gpu.address in cards],
        "links": [asdict(link) | {"ends": sorted(link.ends)} for link in links],
        "driver": snapshot.driver.loaded,
    }


ROLE = Role("service", "Write releases", {WriteRelease: write_release})
