"""pyinfra deploy files. Each is executed once per host, and reads as a list of roles."""

from functools import cache
from importlib.resources import files
from types import CodeType


def include(name: str) -> None:
    """Execute one of them for the current host. An import would do so only for the first."""
    exec(_compiled(name), {})


@cache
def _compiled(name: str) -> CodeType:
    file = files(__name__) / f"{name}.py"
    return compile(file.read_text(), str(file), "exec")
