import os

import pytest


def unavailable(reason):
    """CI must run everything. Anywhere else, say why a test could not."""
    if os.environ.get("CI"):
        pytest.fail(f"cannot run in CI: {reason}", pytrace=False)
    pytest.skip(reason)
