import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rigfleet.domain.failure import Failure
from rigfleet.domain.pins import ImageBuild
from rigfleet.resolve.image_name import ImageName
from rigfleet.resolve.registry import resolve_image

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "repository", "path", "version"),
    [
        ("vllm/vllm-openai:v0.22.0", "vllm/vllm-openai", "vllm/vllm-openai", "v0.22.0"),
        ("docker.io/library/debian", "debian", "library/debian", "latest"),
        ("debian:13", "debian", "library/debian", "13"),
        ("localhost:5000/a/b:c", "localhost:5000/a/b", "a/b", "c"),
        (f"ghcr.io/a/b:tag@{DIGEST}", "ghcr.io/a/b", "a/b", DIGEST),
    ],
)
def test_names_are_read_as_docker_reads_them(text, repository, path, version):
    name = ImageName.parse(text)
    assert (name.repository, name.path, name.version) == (repository, path, version)


def platform(architecture, os="linux"):
    return {"digest": architecture, "platform": {"os": os, "architecture": architecture}}


DOCUMENTS = {
    "manifests/v1": {
        "manifests": [platform("amd64"), platform("arm64"), platform("unknown", "unknown")]
    },
    "manifests/amd64": {"config": {"digest": "c1"}, "layers": [{"size": 5}, {"size": 7}]},
    "manifests/arm64": {"config": {"digest": "c2"}, "layers": [{"size": 3}]},
    f"manifests/{DIGEST}": {"manifests": []},
    "blobs/c1": {
        "architecture": "amd64",
        "config": {"Env": ["NVIDIA_REQUIRE_CUDA=cuda>=13.0 brand=x"]},
    },
    "blobs/c2": {"architecture": "arm64", "config": {"Env": None}},
}


class TokenRegistry(BaseHTTPRequestHandler):
    """Like Docker Hub, it wants a token even for a public image."""

    def do_GET(self):
        document, status, headers = (
            DOCUMENTS.get(self.path.removeprefix("/v2/acme/engine/")),
            200,
            {},
        )
        if self.path == "/token?service=hub&scope=repository%3Aacme%2Fengine%3Apull":
            document = {"token": "granted"}
        elif self.headers["Authorization"] != "Bearer granted":
            realm = f"http://{self.headers['Host']}/token"
            status, headers = 401, {"WWW-Authenticate": f'Bearer realm="{realm}",service="hub"'}
        elif document is None:
            status = 404
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenRegistry) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_tag_resolves_to_its_index_with_each_build(registry):
    pin = resolve_image(f"{registry}/acme/engine:v1")
    index = json.dumps(DOCUMENTS["manifests/v1"]).encode()
    assert pin.reference == f"{registry}/acme/engine@sha256:{hashlib.sha256(index).hexdigest()}"
    assert pin.builds == {"amd64": ImageBuild(12, "13.0"), "arm64": ImageBuild(3, None)}


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("{}/acme/engine:v2", "has no image"),
        ("{}/acme/private:v1", "does not exist, or is private"),
        (f"{{}}/acme/engine@{DIGEST}", "did not describe"),
        ("127.0.0.1:1/acme/engine:v1", "Cannot reach the registry"),
    ],
)
def test_an_image_that_cannot_be_resolved_says_why(registry, image, message):
    with pytest.raises(Failure, match=message):
        resolve_image(image.format(registry))
