"""An image's digest, size and CUDA version, from its registry."""

import hashlib
import re
from base64 import b64encode
from typing import Any

import httpx

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import ImageBuild, ImagePin
from rigfleet.resolve.image_name import DOCKER_HUB, ImageName, Login

DOCKER_HUB_API = "registry-1.docker.io"
ARCHITECTURES = ("amd64", "arm64")
MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


def resolve_image(text: str, insecure: bool = False, login: Login | None = None) -> ImagePin:
    name = ImageName.parse(text)
    # Docker itself makes this exception for loopback.
    insecure = insecure or bool(re.fullmatch(r"(localhost|127[.\d]+)(:\d+)?", name.registry))
    try:
        with httpx.Client(follow_redirects=True, timeout=30, verify=not insecure) as client:
            return _Repository(client, name, insecure, login).pin()
    except httpx.HTTPStatusError as error:
        raise _refused(text, error.response.status_code) from None
    except httpx.HTTPError as error:
        raise Failure(
            f"Cannot reach the registry {name.registry} to resolve {text}: {error}.",
            "check the name and this machine's network. For a registry without TLS, set "
            f'`registries: {{"{name.registry}": {{insecure: true}}}}`.',
        ) from None
    except (ValueError, LookupError, TypeError):
        problem = f"{name.registry} did not describe {text} as an OCI or Docker image."
        raise Failure(problem, "check that the name is an image's.") from None


class _Repository:
    def __init__(
        self, client: httpx.Client, name: ImageName, insecure: bool, login: Login | None
    ) -> None:
        self._client, self._name, self._login = client, name, login
        self._headers = {"Accept": ", ".join(MANIFEST_TYPES)}
        self._host = DOCKER_HUB_API if name.registry == DOCKER_HUB else name.registry
        self._schemes = ["https", "http"] if insecure else ["https"]

    def pin(self) -> ImagePin:
        top = self._get(f"manifests/{self._name.version}")
        digest = f"sha256:{hashlib.sha256(top.content).hexdigest()}"
        if self._name.version.startswith("sha256:") and digest != self._name.version:
            raise ValueError("another manifest than the one asked for")
        manifests = [top.json()]
        if "manifests" in manifests[0]:
            manifests = [
                self._get(f"manifests/{entry['digest']}").json()
                for entry in manifests[0]["manifests"]
                if entry.get("platform", {}).get("os") == "linux"
                and entry["platform"]["architecture"] in ARCHITECTURES
            ]
        return ImagePin(self._name.repository, digest, dict(map(self._build, manifests)))

    def _build(self, manifest: Any) -> tuple[str, ImageBuild]:
        config = self._get(f"blobs/{manifest['config']['digest']}").json()
        env = "\n".join((config.get("config") or {}).get("Env") or [])
        cuda = re.search(r"^(?:NVIDIA_REQUIRE_CUDA=cuda>=|CUDA_VERSION=)(\d+\.\d+)", env, re.M)
        size = sum(layer["size"] for layer in manifest["layers"])
        return config["architecture"], ImageBuild(size, cuda[1] if cuda else None)

    def _get(self, path: str) -> httpx.Response:
        response = self._send(path)
        challenge = response.headers.get("WWW-Authenticate", "")
        if response.status_code == 401 and (authorization := self._answer(challenge)):
            self._headers["Authorization"] = authorization
            response = self._send(path)
        return response.raise_for_status()

    def _send(self, path: str) -> httpx.Response:
        url = f"{self._schemes[0]}://{self._host}/v2/{self._name.path}/{path}"
        try:
            return self._client.get(url, headers=self._headers)
        except httpx.ConnectError:
            if len(self._schemes) == 1:
                raise
            del self._schemes[0]
            return self._send(path)

    def _answer(self, challenge: str) -> str | None:
        if challenge.lower().startswith("bearer "):
            return f"Bearer {self._token(challenge)}"
        return self._login and f"Basic {b64encode(':'.join(self._login).encode()).decode()}"

    def _token(self, challenge: str) -> str:
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        query = {
            "service": fields.get("service", ""),
            "scope": f"repository:{self._name.path}:pull",
        }
        grant = (
            self._client.get(fields["realm"], params=query, auth=self._login)
            .raise_for_status()
            .json()
        )
        return str(grant.get("token") or grant["access_token"])


def _refused(image: str, status: int) -> Failure:
    if status == 404:
        return Failure(f"The registry has no image {image}.", "check `image` or `engine_version`.")
    if status in (401, 403):
        problem = f"The image {image} does not exist, or is private (HTTP {status})."
        return Failure(problem, "check `image`, and the registry's login under `registries`.")
    return Failure(f"The registry answered HTTP {status} for {image}.", "try again later.")
