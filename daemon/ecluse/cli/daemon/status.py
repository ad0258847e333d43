"""`ecluse status`."""

import sys
from collections.abc import Iterator

import click
import msgspec

from ecluse import locations
from ecluse.api.results import SessionInfo, Status
from ecluse.api.sockets import is_listening
from ecluse.build import Build
from ecluse.cli.explain import describe_source
from ecluse.client import Client, ClientError
from ecluse.client.upgrade import why_outdated
from ecluse.text.terminal import one_line

NOT_RUNNING = 3  # as `systemctl status` has it


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool) -> None:
    """Show the daemon and its sessions. Exits 3 if no daemon is running."""
    if not is_listening(locations.approver_socket()):
        click.echo('{"running":false}' if as_json else "No daemon is running.")
        sys.exit(NOT_RUNNING)
    try:
        with Client(approver=True) as client:
            status, sessions = client.get_status(), client.list_sessions()
    except ClientError as error:
        raise click.ClickException(one_line(str(error))) from None
    if outdated := why_outdated():
        # The first release reports whichever version is installed now.
        version = status.version if Build().pid == status.pid else "0.1.0"
        problem = (
            f"The daemon is out of date: {outdated}. `ecluse start` replaces it once no job runs."
        )
        others = tuple(each for each in status.problems if "upgraded" not in each)
        status = msgspec.structs.replace(status, version=version, problems=(*others, problem))
    if as_json:
        sockets = {
            "agent_socket": locations.agent_socket(),
            "approver_socket": locations.approver_socket(),
        }
        whole = {"running": True, **msgspec.structs.asdict(status), **sockets, "sessions": sessions}
        click.echo(msgspec.json.encode(whole).decode())
    else:
        click.echo("\n".join(map(one_line, _lines(status, sessions))))


def _lines(status: Status, sessions: tuple[SessionInfo, ...]) -> Iterator[str]:
    yield f"Ecluse {status.version} is running as process {status.pid}."
    yield f"Agent socket     {locations.agent_socket()}"
    yield f"Approver socket  {locations.approver_socket()}"
    yield f"Sandbox          {status.level}"
    yield f"Default mode     {status.default_mode or 'unknown'}"
    yield from (f"Policy           {describe_source(each)}" for each in status.policy)
    yield f"Requests         {status.requests} waiting, {status.approvers} approvers attached"
    yield f"Sessions         {len(sessions)}"
    for each in sessions:
        yield f"  {each.id[:8]}  {each.mode:<9}  {each.client}  {each.workspace}"
    yield from (f"Problem: {problem}" for problem in status.problems)
