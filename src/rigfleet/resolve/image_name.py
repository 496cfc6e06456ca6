"""An image's name, in the parts that Docker reads from it."""

from dataclasses import dataclass
from typing import Self

Login = tuple[str, str]
"""A user name and a password."""

DOCKER_HUB = "docker.io"


@dataclass(frozen=True)
class ImageName:
    registry: str
    path: str
    version: str
    """A tag or a digest."""

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, digest = text.partition("@")
        first, slash, rest = name.partition("/")
        has_registry = slash and ("." in first or ":" in first or first == "localhost")
        registry, tagged = (first, rest) if has_registry else (DOCKER_HUB, name)
        path, _, tag = tagged.partition(":")
        if registry == f"index.{DOCKER_HUB}":
            registry = DOCKER_HUB
        if registry == DOCKER_HUB and "/" not in path:
            path = f"library/{path}"
        return cls(registry, path, digest or tag or "latest")

    @property
    def repository(self) -> str:
        if self.registry == DOCKER_HUB:
            return self.path.removeprefix("library/")
        return f"{self.registry}/{self.path}"
