"""Options and output that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rigfleet.cli import completion
from rigfleet.manifest.location import DEFAULT_MANIFEST, MANIFEST_VARIABLE

Command = TypeVar("Command", bound=Callable[..., Any])

manifest = click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    default=DEFAULT_MANIFEST,
    envvar=MANIFEST_VARIABLE,
    show_default=True,
    show_envvar=True,
    help="The manifest.",
)
limit = click.option(
    "--limit",
    multiple=True,
    metavar="PATTERN",
    shell_complete=completion.hosts,
    help="Only these hosts: names, groups or globs. Repeat it, or use commas.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON document to stdout.")
locked = click.option(
    "--locked",
    is_flag=True,
    envvar="RIGFLEET_LOCKED",
    help="Fail if the lock is missing, out of date or incomplete.",
)
deep = click.option("--deep", is_flag=True, help="Hash the weights again.")
allow_reboot = click.option(
    "--allow-reboot", "allows_reboot", is_flag=True, help="Let this run reboot hosts that need it."
)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask before changing hosts.")


def reaching_hosts(command: Command) -> Command:
    return manifest(limit(command))


def changing_hosts(command: Command) -> Command:
    return reaching_hosts(as_json(yes(command)))


def detailed_exitcode(what: str) -> Callable[[Command], Command]:
    return click.option("--detailed-exitcode", is_flag=True, help=f"Exit with 2 if there {what}.")


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2))
