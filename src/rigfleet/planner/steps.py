"""The steps that the roles carry out, each with the change that the user is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from rigfleet.domain.hashing import short_hash
from rigfleet.domain.pins import ImagePin, LocalFile, ModelPin, Patch, ServicePins, Versions
from rigfleet.domain.release import Binding, Spec, Standing
from rigfleet.domain.settings import Secret, Service
from rigfleet.domain.snapshot import Doors
from rigfleet.engines.interface import Command
from rigfleet.planner.changes import Change

Phase = Literal["stage", "switch", "prune"]
RoleName = Literal[
    "base", "driver", "nccl", "docker", "patches", "weights", "service", "preflight", "router"
]


@dataclass(frozen=True)
class Repository:
    name: str
    url: str
    suite: str
    key_url: str
    fingerprint: str
    signs_packages: bool = False
    """Or else its index."""
    only: str | None = None
    """The one package that it may provide, beside a driver from elsewhere."""


@dataclass(frozen=True)
class PackageSet:
    """Packages that are pinned together. The first is the one that matters."""

    component: Literal["driver", "nccl", "docker", "toolkit", "amdgpu"]
    source: str
    packages: tuple[str, ...]
    repository: Repository | None
    series: int | None = None
    """The driver's branch, or the newest CUDA that NCCL may be built for."""

    @property
    def name(self) -> str:
        return f"{self.component} {self.series}" if self.series else self.component


@dataclass(frozen=True)
class Step:
    role: RoleName
    change: Change
    is_gated: bool = field(default=False, kw_only=True)

    @property
    def phase(self) -> Phase:
        """What users of a service could notice passes through the gate."""
        return "switch" if self.change.restart or self.is_gated else "stage"


@dataclass(frozen=True)
class Deferred(Step):
    """Work that an earlier step must make plannable. It is never carried out as it stands."""

    @property
    def phase(self) -> Phase:
        return "switch" if self.is_gated else "stage"


@dataclass(frozen=True)
class NeedsDriver(Deferred):
    pass


@dataclass(frozen=True)
class NeedsRank(Deferred):
    """The earlier step is another host's."""


@dataclass(frozen=True)
class InstallPython(Step):
    pass


@dataclass(frozen=True)
class InstallHelper(Step):
    pass


@dataclass(frozen=True)
class AwaitSwitch(Step):
    pass


@dataclass(frozen=True)
class InstallPackages(Step):
    names: tuple[str, ...]


@dataclass(frozen=True)
class InstallPinned(Step):
    wanted: PackageSet
    versions: Versions | None
    """None until the first host has looked them up."""
    headers: tuple[str, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class ChooseVersions(Step):
    wanted: PackageSet


@dataclass(frozen=True)
class RecordVersions(Step):
    wanted: PackageSet
    versions: Versions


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
class InstallDriver(InstallPinned):
    kernels: tuple[str, ...]
    module: str
    packages: tuple[str, ...]
    present: tuple[str, ...]
    """The packages of the driver that is there."""
    removes: tuple[str, ...] = ()
    removes_runfile: bool = False
    fallback: "InstallDriver | None" = None


@dataclass(frozen=True)
class BuildModule(Step):
    kernel: str
    headers: str


@dataclass(frozen=True)
class LoadDriver(Step):
    """In place or by a reboot, and then proves the host's services."""

    fallback: InstallDriver | None


@dataclass(frozen=True)
class SetPowerCaps(Step):
    caps: Mapping[str, int]
    lifted: tuple[str, ...]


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
    suspects: tuple[str, ...]


@dataclass(frozen=True)
class WriteRelease(Step):
    spec: Spec
    files: Mapping[str, LocalFile]


@dataclass(frozen=True)
class SetWatchdog(Step):
    stall_s: int | None


@dataclass(frozen=True)
class SetRouter(Step):
    pass


@dataclass(frozen=True)
class RemoveRouter(Step):
    pass


@dataclass(frozen=True)
class SetDoors(Step):
    doors: Doors | None
    cuts_off: tuple[str, ...]
    """The replicas whose door closes, for good or for a move to another address."""
    is_move: bool


@dataclass(frozen=True)
class Enlist(Step):
    """Tells the router which replicas this host runs."""


@dataclass(frozen=True)
class Note:
    """A decision or a warning that changes nothing."""

    text: str


@dataclass(frozen=True)
class Rung:
    """One set of NCCL settings, and the engine's command under it."""

    name: str
    command: Command


@dataclass(frozen=True)
class Launch:
    """All that it takes to write a release's unit."""

    service: Service
    pins: ServicePins
    spec: Spec
    binding: Binding
    command: Command
    overlays: tuple[Overlay, ...]
    engine_version: str
    notes: tuple[Note, ...]
    estimate: Mapping[str, float]
    ladder_id: str
    """What the host remembers the all-reduce's outcome by."""
    untried: tuple[Rung, ...]
    """Empty once it has that outcome, or needs none."""

    @property
    def arguments_id(self) -> str:
        spec = self.spec
        return short_hash(
            [spec.image, spec.model, spec.patches, spec.files, self.command.arguments]
        )


@dataclass(frozen=True)
class TryArguments(Step):
    launch: Launch


@dataclass(frozen=True)
class TryAllReduce(Step):
    launch: Launch


@dataclass(frozen=True)
class TryRanks(Step):
    launch: Launch


@dataclass(frozen=True)
class Conflict(Step):
    """Stops or brings back one of the user's units, as part of a switch."""

    unit: str
    stops: bool

    @property
    def phase(self) -> Phase:
        return "switch"


@dataclass(frozen=True)
class SwitchStep(Step):
    """One instance's part in a host's switch."""

    instance: str

    @property
    def phase(self) -> Phase:
        return "switch"


@dataclass(frozen=True)
class AwaitInstance(SwitchStep):
    pass


@dataclass(frozen=True)
class RemoveInstance(SwitchStep):
    pass


@dataclass(frozen=True)
class StandingStep(SwitchStep):
    standing: Standing


@dataclass(frozen=True)
class SetStanding(StandingStep):
    """Changes the record, and nothing that runs."""


@dataclass(frozen=True)
class StopInstance(StandingStep):
    pass


@dataclass(frozen=True)
class StartRelease(StandingStep):
    launch: Launch


@dataclass(frozen=True)
class ResumeRelease(StandingStep):
    """Starts a release as the host has recorded it."""

    secrets_of: Service | None
    """None keeps the secrets that the host has."""


@dataclass(frozen=True)
class Garbage:
    releases: list[str]
    weights: list[str]
    images: list[str]
    overlays: list[str]


@dataclass(frozen=True)
class Prune(Step):
    standings: Mapping[str, Standing]
    kept: Mapping[str, list[str]]
    """The releases that stay on each instance's record."""
    garbage: Garbage

    @property
    def phase(self) -> Phase:
        return "prune"


@dataclass(frozen=True)
class CleanUp(Step):
    held: tuple[str, ...]
    pins: tuple[str, ...]
    purges: bool

    @property
    def phase(self) -> Phase:
        return "prune"


def deferred(role: RoleName, mark: Literal["+", "~"], subject: str, why: str) -> Deferred:
    return Deferred(role, Change(mark, subject, "decided at staging", why))


def needs_driver(role: RoleName, mark: Literal["+", "~"], subject: str) -> NeedsDriver:
    return NeedsDriver(role, deferred(role, mark, subject, "needs the driver").change)
