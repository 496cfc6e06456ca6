"""Install or adopt Docker and the NVIDIA Container Toolkit."""

import json
from collections.abc import Iterator
from typing import Any

from rigfleet.domain.failure import Failure
from rigfleet.domain.quantities import version_numbers
from rigfleet.domain.settings import Host
from rigfleet.domain.snapshot import Docker, Snapshot
from rigfleet.planner.steps import (
    Change,
    ConfigureDocker,
    InstallPackages,
    StartUnit,
    Step,
    deferred,
)
from rigfleet.planner.systems import repository, supported

UNIT = "docker.service"
DOCKER_CE = ("docker-ce", "docker-ce-cli", "containerd.io")
TOOLKIT = "nvidia-container-toolkit"
OLDEST_DOCKER = "20.10"
OLDEST_DOCKER_FOR_CDI = "26.1"
OLDEST_TOOLKIT = "1.17"


def plan_docker(host: Host, snapshot: Snapshot) -> Iterator[Step]:
    for step in _steps(host, snapshot):
        if not host.manages_docker:
            raise Failure(
                f"Docker is unmanaged here, but needs this: {step.change}.",
                "do that yourself, or remove `docker: unmanaged`.",
            )
        yield step


def _steps(host: Host, snapshot: Snapshot) -> Iterator[Step]:
    if snapshot.docker:
        _check_version(snapshot.docker, host)
    elif UNIT in snapshot.units:
        yield StartUnit("docker", Change("~", "docker", "enable and start it"), UNIT)
    else:
        yield _install(host, snapshot)
    if host.uses_gpus:
        yield from _toolkit(host, snapshot)
    config = _parse(snapshot.daemon_json)
    if snapshot.docker:
        yield from _configure(host, snapshot.docker, config)
    elif host.uses_gpus or host.registries:
        yield deferred("docker", "~", "daemon.json", "needs a running Docker")


def _check_version(docker: Docker, host: Host) -> None:
    oldest = OLDEST_DOCKER_FOR_CDI if host.uses_gpus else OLDEST_DOCKER
    if version_numbers(docker.version) < version_numbers(oldest):
        raise Failure(
            f"This host has Docker {docker.version}, and its services need {oldest} or later.",
            "upgrade Docker, or remove it so that rigfleet installs one, and run again.",
        )


def _install(host: Host, snapshot: Snapshot) -> InstallPackages:
    if "docker" in snapshot.system.programs and "docker-cli" not in snapshot.packages:
        raise Failure(
            "This host has a `docker` command but no docker.service: a snap, Podman or a client.",
            "remove it, so that rigfleet can install Docker, and run again.",
        )
    facts = supported(snapshot.system, "Docker", "install it yourself and run again")
    if "docker" in facts and "docker" not in host.mirrors:
        change = Change("+", "docker", "install the distribution's", "it is new enough")
        return InstallPackages("docker", change, tuple(facts["docker"]))
    change = Change("+", "docker", "install Docker CE")
    return InstallPackages("docker", change, DOCKER_CE, repository("docker", host, facts))


def _toolkit(host: Host, snapshot: Snapshot) -> Iterator[Step]:
    package = snapshot.packages.get(f"{TOOLKIT}-base")
    if package and version_numbers(package.version) < version_numbers(OLDEST_TOOLKIT):
        change = Change("~", TOOLKIT, f"upgrade {package.version}", f"CDI needs {OLDEST_TOOLKIT}")
    elif "nvidia-ctk" not in snapshot.system.programs:
        change = Change("+", TOOLKIT, "install", "it describes the cards to Docker")
    else:
        return
    facts = supported(snapshot.system, TOOLKIT, "install it yourself and run again")
    source = repository("container_toolkit", host, facts)
    yield InstallPackages("docker", change, (TOOLKIT,), source, upgrade=package is not None)


def _parse(text: str | None) -> dict[str, Any]:
    try:
        config = json.loads((text or "").strip() or "{}")
        if not isinstance(config, dict):
            raise ValueError("it is not an object")
    except ValueError as error:
        problem = f"/etc/docker/daemon.json is not valid: {error}."
        raise Failure(problem, "mend it; Docker would not start again with it.") from None
    return config


def _configure(host: Host, docker: Docker, config: dict[str, Any]) -> Iterator[Step]:
    additions = []
    insecure = {name for name, access in host.registries.items() if access.insecure}
    if missing := sorted(insecure - docker.insecure_registries):
        listed = [*(config.get("insecure-registries") or []), *missing]
        config = config | {"insecure-registries": list(dict.fromkeys(listed))}
        additions.append(f"allow the insecure registry {', '.join(missing)}")
    needs_cdi = host.uses_gpus and not docker.cdi
    if needs_cdi:
        if docker.containers:
            raise Failure(
                "Turning on CDI needs a restart of Docker, which would stop these containers: "
                f"{', '.join(docker.containers)}.",
                'stop them, or set "features": {"cdi": true} in /etc/docker/daemon.json and '
                "restart Docker when it suits you; then run again.",
            )
        config = config | {"features": (config.get("features") or {}) | {"cdi": True}}
        additions.append("turn on CDI and restart Docker")
    if additions:
        change = Change("~", "daemon.json", "; ".join(additions), "other keys stay")
        text = json.dumps(config, indent=2) + "\n"
        yield ConfigureDocker("docker", change, text, "restart" if needs_cdi else "reload")
