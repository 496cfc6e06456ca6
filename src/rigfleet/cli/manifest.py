"""`init` and `validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rigfleet.cli import options

if TYPE_CHECKING:
    from rigfleet.manifest.problems import Problem


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a fleet folder: manifest, inventory, deploy and schema.

    Files that exist are left as they are.
    """
    from rigfleet.manifest.scaffold import CONTENTS, write_fleet_folder
    from rigfleet.manifest.validation import DEFAULT_MANIFEST

    written = write_fleet_folder(folder)
    for name in CONTENTS:
        click.echo(f"{'wrote' if name in written else 'kept '} {folder / name}")
    click.echo(f"Next: edit {folder / DEFAULT_MANIFEST}, then run `rigfleet plan` in {folder}.")


@click.command()
@options.manifest
@options.as_json
def validate(file: Path, as_json: bool) -> int:
    """Check the manifest, offline, and report every error."""
    from rigfleet.domain.quantities import plural
    from rigfleet.manifest import validation

    verdict = validation.validate(file)
    if as_json:
        options.print_json(
            {
                "valid": not verdict.errors,
                "errors": problems_as_json(verdict.errors),
                "warnings": problems_as_json(verdict.warnings),
                "manifest": verdict.merged,
            }
        )
    elif verdict.merged is None:
        click.echo(verdict.report(), err=True)
    else:
        for warning in verdict.warnings:
            click.echo(warning.render(str(file)), err=True)
        hosts = verdict.merged["hosts"].values()
        services = {name for host in hosts for name in host["services"]}
        click.echo(
            f"{file} is valid: {plural(len(hosts), 'host')}, {plural(len(services), 'service')}."
        )
    return 1 if verdict.errors else 0


def problems_as_json(problems: list["Problem"]) -> list[dict[str, Any]]:
    return [{"line": p.line or None, "path": p.dotted_path, "message": p.message} for p in problems]
