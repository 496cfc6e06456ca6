"""`status` and `logs`. Neither needs the hub, a registry or a service's secrets."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigfleet.cli import completion, hosts, options, values
from rigfleet.cli.terminal import echo
from rigfleet.domain.failure import Failure

if TYPE_CHECKING:
    from rigfleet.rollout.rig import Rig

FOLLOW_WAIT_S = 20


@click.command()
@options.reaching_hosts
@options.as_json
@options.deep
@options.detailed_exitcode("is drift")
def status(
    file: Path, limit: tuple[str, ...], as_json: bool, deep: bool, detailed_exitcode: bool
) -> int:
    """Show each service's health, release and hold, and any drift."""
    with hosts.connect(file, limit, as_json, deep=deep) as session:
        from rigfleet.rollout.status import status_of, table

        session.each(lambda rig: rig.target.probe())
        report = {name: status_of(rig) for name, rig in session.rigs.items()}
        if as_json:
            options.print_json({"hosts": report})
        else:
            echo("\n".join(table(session.rigs)))
            for name, host in report.items():
                for drift in host["drift"]:
                    echo(f"{name}: drift: {drift}", "yellow")
                if host["error"]:
                    echo(f"{name}: {host['error']}", "red")
            if any(host["drift"] for host in report.values()):
                echo(f"`rigfleet apply{' --deep' if deep else ''}` repairs drift.")
        if session.failed:
            return 1
        return 2 if detailed_exitcode and any(host["drift"] for host in report.values()) else 0


@click.command()
@click.argument("service", required=False, shell_complete=completion.services)
@options.reaching_hosts
@click.option(
    "-n",
    "--lines",
    type=values.count(10**9),
    default=50,
    show_default=True,
    help="How many of the last lines.",
)
@click.option("--follow", is_flag=True, help="Keep printing new lines until Ctrl-C.")
def logs(service: str | None, file: Path, limit: tuple[str, ...], lines: int, follow: bool) -> int:
    """Print a service's journal.

    SERVICE may be left out where the hosts run only one.
    """
    with hosts.connect(file, limit, services=(service,) if service else ()) as session:
        rigs = session.rigs
        runs = {name: {s.name for s in rig.target.host.services} for name, rig in rigs.items()}
        chosen = service or _only_service(set().union(*runs.values()))
        names = [name for name in rigs if chosen in runs[name]]

        def print_log(rig: "Rig") -> None:
            name, cursor, wait_s = rig.target.host.name, None, 0
            while name in names:
                news = rig.target.helper.call(
                    "units.read_log", service=chosen, lines=lines, cursor=cursor, wait_s=wait_s
                )
                for time, replica, text in news["entries"]:
                    source = name if replica == chosen else f"{name} {replica}"
                    echo(f"{source} {datetime.fromtimestamp(time):%b %d %H:%M:%S} {text}")
                if not follow:
                    return
                cursor, wait_s = news["cursor"], FOLLOW_WAIT_S

        session.each(print_log)
        failed = [name for name in names if rigs[name].failure]
        for name in failed:
            echo(f"{name}: {rigs[name].failure}", "red", err=True)
        return 1 if failed else 0


def _only_service(known: set[str]) -> str:
    if len(known) != 1:
        raise Failure(
            "Which service?", f"name one of: {', '.join(sorted(known)) or 'there is none'}."
        )
    return next(iter(known))
