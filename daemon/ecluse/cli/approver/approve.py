"""`ecluse approve`."""

import os
import sys

import click

from ecluse.cli import completion


@click.command()
@click.option(
    "--session",
    shell_complete=completion.sessions,
    default="",
    metavar="ID",
    help="Only this session and its sub-agents.",
)
@click.option("--json", "as_json", is_flag=True, help="Speak JSON Lines, for an editor's plugin.")
@click.option(
    "--workspace",
    "workspaces",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="With --json: only the agents that work in this folder.",
)
def command(session: str, as_json: bool, workspaces: tuple[str, ...]) -> None:
    """Answer agents' requests, plans and questions as they come.

    \b
    y  accept, once          d        show or fold the detail
    n  reject                up/down  another request
    m  reject with a message q        quit
    s  accept for this session
    a  accept, and add the rule that is shown for this project
    """
    if workspaces and not as_json:
        raise click.UsageError("--workspace goes with --json.")
    if not (as_json or (sys.stdin.isatty() and sys.stdout.isatty())):
        raise click.ClickException("`ecluse approve` needs a terminal, or --json.")
    # `ecluse --help` imports every command, and these take a quarter of a second.
    from ecluse.api.sockets import StartError
    from ecluse.client import AsyncClient, Client, ClientError, ensure_daemon

    try:
        ensure_daemon()
        with Client(approver=True) as client:
            session = session and _whole_id(session, [each.id for each in client.list_sessions()])
    except (StartError, ClientError) as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        from ecluse.cli.approver.json_lines import serve

        serve(session, tuple(map(os.path.abspath, workspaces)))
        return
    from ecluse.cli.approver.screen import Approver

    approver = Approver(lambda: AsyncClient(approver=True), session)
    approver.run()
    sys.exit(approver.return_code)


def _whole_id(start: str, ids: list[str]) -> str:
    found = [each for each in ids if each.startswith(start)]
    if len(found) != 1:
        raise click.UsageError(f"--session matches {len(found)} open sessions, not one.")
    return found[0]
