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
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.ClickException("`ecluse approve` needs a terminal.")
    # `ecluse --help` imports every command, and these take a quarter of a second.
    from ecluse.cli.approver.screen import Approver
    from ecluse.client import AsyncClient, ensure_daemon
    from ecluse.rpc.instance import StartError

    try:
        ensure_daemon()
    except StartError as error:
        raise click.ClickException(str(error)) from error
    approver = Approver(lambda: AsyncClient(approver=True), session)
    approver.run()
    sys.exit(approver.return_code)
