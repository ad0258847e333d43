"""`ecluse approve`."""

import sys

import click


@click.command()
@click.option("--session", default="", metavar="ID", help="Only this session and its sub-agents.")
def command(session: str) -> None:
    """Answer agents' requests, plans and questions as they come.

    \b
    y  accept, once          d        show or fold the detail
    n  reject                up/down  another request
    m  reject with a message q        quit
    s  accept for this session
    a  accept, and add the rule that is shown for this project
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.ClickException("`ecluse approve` needs a terminal.")
    # `ecluse --help` imports every command, and these take a quarter of a second.
    from ecluse.api.sockets import StartError
    from ecluse.cli.approver.screen import Approver
    from ecluse.client import AsyncClient, Client, ClientError, ensure_daemon

    try:
        ensure_daemon()
        with Client(approver=True) as client:
            session = session and _whole_id(session, [each.id for each in client.list_sessions()])
    except (StartError, ClientError) as error:
        raise click.ClickException(str(error)) from error
    approver = Approver(lambda: AsyncClient(approver=True), session)
    approver.run()
    sys.exit(approver.return_code)


def _whole_id(start: str, ids: list[str]) -> str:
    found = [each for each in ids if each.startswith(start)]
    if len(found) != 1:
        raise click.UsageError(f"--session matches {len(found)} open sessions, not one.")
    return found[0]
