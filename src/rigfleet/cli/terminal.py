"""Writing to the terminal. Colour is optional, and text from hosts stays text."""

import io
import os
import sys
import textwrap

import click

from rigfleet.domain.text import without_controls


def prepare_streams() -> None:
    """A daemon may start us with no stdin, and a locale may lack a character of some log."""
    if sys.stdin is None:
        sys.stdin = open(os.devnull)  # noqa: SIM115, PTH123 (It stays open.)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def echo(text: object, colour: str | None = None, indent: int = 0, err: bool = False) -> None:
    plain = textwrap.indent(without_controls(str(text)), " " * indent)
    try:
        click.secho(plain, fg=colour, err=err, color=False if os.environ.get("NO_COLOR") else None)
    except OSError:
        if not err:  # Work on a host must not end because nobody reads its progress any more.
            raise
