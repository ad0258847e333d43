"""`ecluse publish`."""

import os

import click

from ecluse import locations
from ecluse.api.errors import Reason
from ecluse.api.sockets import is_listening
from ecluse.client import Client, ClientError
from ecluse.text.terminal import one_line
from ecluse_classifiers.places import is_within

_PORT = click.IntRange(1, 65535)


@click.command()
@click.argument("port", type=_PORT)
@click.option("--as", "host_port", type=_PORT, help="The port to use on this machine.")
@click.option("--withdraw", is_flag=True, help="Stop publishing it.")
def command(port: int, host_port: int | None, withdraw: bool) -> None:
    """Let your browser reach a server that runs in a sandbox of this project.

    It stays published until the server's job ends.
    """
    if not is_listening(locations.approver_socket()):
        raise click.ClickException("no daemon is running")
    with Client(approver=True) as client:
        here = [s.id for s in client.list_sessions() if is_within(os.getcwd(), s.workspace)]
        for session in reversed(here):
            try:
                published = client.publish_port(session, port, host_port or 0, withdraw)
            except ClientError as error:
                if error.reason not in (Reason.JOB_NOT_FOUND, Reason.SESSION_NOT_FOUND):
                    raise click.ClickException(one_line(str(error))) from None
            else:
                if not withdraw:
                    click.echo(f"http://localhost:{published.host_port}")
                    return
    if not withdraw:
        raise click.ClickException(f"no session in this folder has a server on port {port}")
