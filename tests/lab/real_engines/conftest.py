"""One demo serves all these tests, which run in the order of their files."""

import subprocess

import pytest

from tests.support.demo import demo_folder, traces, users_own_fleet
from tests.support.fleet import FleetFolder
from tests.support.ssh import Box


@pytest.fixture(scope="session")
def demo(tmp_path_factory, wheel, install):
    """From an installed wheel, far from the checkout."""
    rigfleet = install(wheel) / "rigfleet"
    before, elsewhere = traces(), users_own_fleet(tmp_path_factory.mktemp("own"))
    result = elsewhere.run([rigfleet, "demo", "--keep"], timeout=1800)
    folder = demo_folder(result.stdout)
    try:
        boxes = [Box(name, folder / "ssh_config") for name in ("lab1", "lab2")]
        yield result.succeeded(), FleetFolder(folder), boxes
    finally:
        elsewhere.rigfleet("lab", "down", str(folder)).succeeded()
        subprocess.run(["rm", "-rf", folder], check=True)
    assert traces() == before
