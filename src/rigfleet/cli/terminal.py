"""Writing to the terminal. Colour is optional, and text from hosts stays text."""

import os
import re
import textwrap

import click

# Escape sequences, and control characters other than tab and newline.
CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def echo(text: object, colour: str | None = None, indent: int = 0, err: bool = False) -> None:
    plain = textwrap.indent(CONTROL.sub("", str(text)), " " * indent)
    try:
        click.secho(plain, fg=colour, err=err, color=False if os.environ.get("NO_COLOR") else None)
    except OSError:
        if not err:  # Work on a host must not end because nobody reads its progress any more.
            raise
