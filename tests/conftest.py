import os

import pytest

from rigfleet.lab import machine
from tests.standins.hub import Hub
from tests.support.availability import unavailable


def pytest_runtest_setup(item):
    if item.get_closest_marker("lab") and (reason := machine.why_unusable()):
        unavailable(reason)


@pytest.fixture(autouse=True, scope="session")
def _no_manifest_of_the_users():
    os.environ.pop("RIGFLEET_MANIFEST", None)


@pytest.fixture
def hub():
    with Hub("127.0.0.1") as hub:
        yield hub
