"""One run's pins. Each name is resolved once, however many hosts use it."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import ImagePin, LocalFile, ModelPin, Patch, ServicePins
from rigfleet.domain.settings import Host, HubModel, OwnPatch, Secret, Service, Variables
from rigfleet.engines import ENGINES
from rigfleet.engines.builtin_patches import builtin_patches
from rigfleet.onhost.probe import secrets_digest
from rigfleet.resolve.hub import resolve_model
from rigfleet.resolve.registry import resolve_image
from rigfleet.resolve.secrets import read_secret

T = TypeVar("T")


class Resolver:
    def __init__(self, folder: Path) -> None:
        self.salt = secrets.token_hex(16)
        self._folder = folder
        self._answers: dict[Hashable, Any] = {}
        self._locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def pins(self, host: Host) -> dict[str, ServicePins]:
        self.variables(host.download_env)  # A missing secret shows now, not halfway through.
        return {
            service.name: ServicePins(
                secrets_digest=secrets_digest(self.salt, self.secrets_file(service)),
                model=self._model(host, service),
                image=self._image(host, service),
                files={path: self._file(file) for path, file in service.files.items()},
                patches=self._patches(service),
            )
            for service in host.services
        }

    def secret(self, secret: Secret) -> str:
        return self._once(secret, lambda: read_secret(secret, self._folder))

    def variables(self, variables: Variables) -> dict[str, str]:
        return {k: self.secret(v) if isinstance(v, Secret) else v for k, v in variables.items()}

    def secrets_file(self, service: Service) -> str:
        """The service's secret variables, in the format of Docker's --env-file."""
        wanted = {name: value for name, value in service.env.items() if isinstance(value, Secret)}
        if service.api_key:
            wanted[ENGINES[service.engine].key_variable] = service.api_key
        return "".join(f"{name}={self.secret(wanted[name])}\n" for name in sorted(wanted))

    def _image(self, host: Host, service: Service) -> ImagePin:
        engine = ENGINES[service.engine]
        name = service.image or engine.image(service.engine_version or "", service.device)
        key = (name, frozenset(host.registries.items()))
        return self._once(key, lambda: resolve_image(name, host.registries))

    def _model(self, host: Host, service: Service) -> ModelPin | None:
        model, engine = service.model, ENGINES[service.engine]
        if not isinstance(model, HubModel):
            return None
        token = self.secret(model.token) if model.token else None
        key = (model, service.engine, host.hub_url)
        return self._once(key, lambda: resolve_model(model, engine, host.hub_url, token))

    def _patches(self, service: Service) -> tuple[Patch, ...]:
        builtin = builtin_patches(service.engine)
        if service.patches == "auto":
            return tuple(builtin.values())
        return tuple(
            self._own_patch(patch) if isinstance(patch, OwnPatch) else builtin[patch]
            for patch in service.patches
        )

    def _own_patch(self, patch: OwnPatch) -> Patch:
        known = frozenset({patch.stock_sha256})
        return Patch(patch.source.name, patch.target, known, patch.kind, self._file(patch.source))

    def _file(self, path: Path) -> LocalFile:
        return self._once(path, lambda: LocalFile(path.read_bytes()))

    def _once(self, key: Hashable, find: Callable[[], T]) -> T:
        with self._locks[key]:
            if key not in self._answers:
                try:
                    self._answers[key] = find()
                except Failure as failure:
                    self._answers[key] = failure
        answer: T | Failure = self._answers[key]
        if isinstance(answer, Failure):
            raise answer
        return answer
