"""`ecluse start`."""

import click

from ecluse.api.sockets import StartError
from ecluse.text.terminal import visible


@click.command()
def command() -> None:
    """Start the daemon in the background, unless it is running. Returns once it listens."""
    from ecluse.client import ensure_daemon  # `ecluse --help` need not load gRPC

    try:
        ensure_daemon()
    except StartError as error:
        raise click.ClickException(visible(str(error))) from None
    click.echo("The daemon is running.")
