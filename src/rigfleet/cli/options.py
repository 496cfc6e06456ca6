"""Options and output that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

manifest = click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    default="inventory/rigs.yaml",
    envvar="RIGFLEET_MANIFEST",
    show_default=True,
    show_envvar=True,
    help="The manifest.",
)
limit = click.option(
    "--limit",
    multiple=True,
    metavar="PATTERN",
    help="Only these hosts: names, groups or globs. Repeat it, or use commas.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON document to stdout.")


def detailed_exitcode(what: str) -> Callable[[Command], Command]:
    return click.option("--detailed-exitcode", is_flag=True, help=f"Exit with 2 if there {what}.")


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2))
