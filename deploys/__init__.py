"""pyinfra deploy files. Each is executed once per host, and reads as a list of roles."""

from importlib.resources import files


def include(name: str) -> None:
    """Execute one of them for the current host. An import would do so only for the first."""
    file = files(__name__) / f"{name}.py"
    exec(compile(file.read_text(), str(file), "exec"), {})
