"""`ecluse allow`: a lasting answer, for people who answer in their agent."""

import sys

import click

from ecluse.api.sockets import StartError
from ecluse.api.verdict import Mode, Remember
from ecluse.cli.options import locate, workspace_option
from ecluse.text.terminal import one_line, visible
from ecluse.workspace.root import WorkspaceError


@click.command()
@click.argument("text", metavar="[COMMAND]", default="")
@click.option("--grant", "grants", multiple=True, metavar="GRANT", help="Such as port:5432.")
@click.option("--session", is_flag=True, help="Only until the agent's session ends.")
@click.option("-y", "--yes", is_flag=True, help="Add it without asking.")
@workspace_option
def command(
    text: str, grants: tuple[str, ...], session: bool, yes: bool, workspace: str | None
) -> None:
    """Stop asking about the last request, a command or a grant, in this project.

    It shows the narrow rule that it would add to your policy, and asks first.

    \b
      ecluse allow                       the last request in this project
      ecluse allow 'gh pr create --fill'
      ecluse allow --grant read:.env --grant port:5432
    """
    # `ecluse --help` imports every command, and gRPC is slow to import.
    from ecluse.client import Client, ClientError, ensure_daemon

    remember = Remember.SESSION if session else Remember.PROJECT
    try:
        root, here = locate(workspace)
        ensure_daemon()
        with Client(approver=True) as client:
            offered = client.allow(root, remember, text, grants, here)
            click.echo(f"To allow: {one_line(offered.subject)}\n\n{visible(offered.rules)}")
            where = one_line(offered.file) or "the running session"
            if not yes and not sys.stdin.isatty():
                raise click.ClickException("Nothing was added. Without a terminal, give --yes.")
            if not yes:
                click.confirm(f"Add this to {where}?", abort=True)
            client.allow(root, remember, text, grants, here, offered.rules)
    except (WorkspaceError, StartError, ClientError) as error:
        raise click.ClickException(one_line(str(error))) from None
    click.echo(f"Added to {where}.")
    if offered.mode <= Mode.MANUAL:
        click.echo(f"The {offered.mode} mode still asks. See `ecluse mode`.")
