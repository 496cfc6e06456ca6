"""A plan: steps that the roles carry out, each with the change that the user is shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rigfleet.domain.pins import ImagePin, LocalFile, ModelPin, Patch, ServicePins
from rigfleet.domain.release import Binding, Spec
from rigfleet.domain.settings import Secret, Service
from rigfleet.engines.interface import Command

RoleName = Literal["base", "driver", "nccl", "docker", "patches", "weights", "service"]


@dataclass(frozen=True)
class Change:
    mark: Literal["+", "~", "-"]
    subject: str
    detail: str
    reason: str = ""
    download_bytes: int = 0
    restart: bool = False
    reboot: bool = False

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        return f"{self.mark} {self.subject}: {self.detail}{reason}"


@dataclass(frozen=True)
class Repository:
    name: str
    url: str
    suite: str
    key_url: str
    fingerprint: str


@dataclass(frozen=True)
class Step:
    role: RoleName
    change: Change


@dataclass(frozen=True)
class Deferred(Step):
    """Work that an earlier step must make plannable. It is never carried out as it stands."""


@dataclass(frozen=True)
class InstallPython(Step):
    pass


@dataclass(frozen=True)
class InstallHelper(Step):
    pass


@dataclass(frozen=True)
class InstallPackages(Step):
    names: tuple[str, ...]
    repository: Repository | None = None
    upgrade: bool = False


@dataclass(frozen=True)
class HoldPackages(Step):
    names: tuple[str, ...]


@dataclass(frozen=True)
class WriteConfig(Step):
    name: str


@dataclass(frozen=True)
class StartUnit(Step):
    name: str


@dataclass(frozen=True)
class InstallDriver(Step):
    repository: Repository
    headers: tuple[str, ...]
    selection: str
    """A branch or an exact version, which names NVIDIA's pinning package."""
    packages: tuple[str, ...]
    replaces: tuple[str, ...]


@dataclass(frozen=True)
class LoadDriver(Step):
    pass


@dataclass(frozen=True)
class InstallNccl(Step):
    repository: Repository
    version: str | None
    newest_cuda: int


@dataclass(frozen=True)
class ConfigureDocker(Step):
    daemon_json: str
    activation: Literal["reload", "restart"]


@dataclass(frozen=True)
class PullImage(Step):
    image: ImagePin


@dataclass(frozen=True)
class InspectImage(Step):
    image: ImagePin
    package: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Overlay:
    id: str
    path: str
    """The stock file, inside the image."""
    stock_sha256: str
    patches: tuple[Patch, ...]


@dataclass(frozen=True)
class BuildOverlay(Step):
    image: ImagePin
    overlay: Overlay


@dataclass(frozen=True)
class FetchWeights(Step):
    model: ModelPin
    token: Secret | None


@dataclass(frozen=True)
class WriteRelease(Step):
    spec: Spec
    files: Mapping[str, LocalFile]


@dataclass(frozen=True)
class SwitchStep(Step):
    """A step that users of the service notice, and so one that passes through the gate."""

    instance: str


@dataclass(frozen=True)
class StartRelease(SwitchStep):
    service: Service
    pins: ServicePins
    spec: Spec
    binding: Binding
    command: Command
    overlays: tuple[Overlay, ...]
    engine_version: str


@dataclass(frozen=True)
class AwaitInstance(SwitchStep):
    pass


@dataclass(frozen=True)
class RemoveInstance(SwitchStep):
    pass


@dataclass(frozen=True)
class Note:
    """A decision or a warning that changes nothing."""

    text: str


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    notes: tuple[str, ...]

    @property
    def staging(self) -> list[Step]:
        return [step for step in self.steps if not isinstance(step, SwitchStep)]

    @property
    def switching(self) -> list[SwitchStep]:
        return [step for step in self.steps if isinstance(step, SwitchStep)]


def deferred(role: RoleName, mark: Literal["+", "~"], subject: str, why: str) -> Deferred:
    return Deferred(role, Change(mark, subject, "decided at staging", why))
