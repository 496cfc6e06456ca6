"""`plan` and `apply`: the deploy that the plain pyinfra command runs."""

import sys
from pathlib import Path

import click

from rigfleet.cli import hosts, options
from rigfleet.domain.failure import Failure


@click.command()
@options.manifest
@options.limit
@options.as_json
@options.detailed_exitcode("are changes to make")
def plan(file: Path, limit: tuple[str, ...], as_json: bool, detailed_exitcode: bool) -> int:
    """Show what a deploy would change, and change nothing."""
    with hosts.connect(file, limit, as_json) as session:
        from rigfleet.cli import changes

        session.each(lambda rig: rig.look())
        rigs = session.rigs
        if as_json:
            report = {name: changes.host_as_json(r, changes.pending(r)) for name, r in rigs.items()}
            options.print_json({"hosts": report})
        else:
            changes.show_plan(rigs)
        if session.failed:
            return 1
        return 2 if detailed_exitcode and any(rig.plan.steps for rig in rigs.values()) else 0


@click.command()
@options.manifest
@options.limit
@options.as_json
@click.option("-y", "--yes", is_flag=True, help="Do not ask before changing hosts.")
def apply(file: Path, limit: tuple[str, ...], as_json: bool, yes: bool) -> int:
    """Show the changes, ask, and make them."""
    with hosts.connect(file, limit, as_json) as session:
        from rigfleet.api import serve
        from rigfleet.cli import changes

        session.prepare(serve)
        rigs = session.rigs
        changes.show_plan(rigs, err=as_json)
        refused = {name for name, rig in rigs.items() if rig.failure}
        if any(rig.plan.steps for rig in rigs.values()):
            if not yes:
                _confirm()
            session.execute()
            if not as_json:
                changes.show_outcome(rigs, refused)
        if as_json:
            report = {name: changes.host_as_json(rig, rig.made) for name, rig in rigs.items()}
            options.print_json({"hosts": report})
        return 1 if session.failed else 0


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise Failure("Nothing was changed: there is no terminal to ask at.", "pass --yes.")
    if not click.confirm("Make these changes?", err=True):
        click.echo("Nothing was changed.", err=True)
        raise click.exceptions.Exit(1)
