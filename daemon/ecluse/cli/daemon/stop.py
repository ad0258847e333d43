"""`ecluse stop`."""

import os
import signal
import time
from contextlib import suppress

import click

from ecluse.api import sockets

_PATIENCE = 30  # seconds


@click.command()
def command() -> None:
    """Stop the daemon, and with it every session and job."""
    deadline = time.monotonic() + _PATIENCE
    while (pid := sockets.running_pid()) == 0:  # it is just starting or ending
        _pause(deadline)
    if pid is None:
        click.echo("No daemon is running.")
        return
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
    while sockets.running_pid() in (pid, 0):
        _pause(deadline)
    click.echo("Stopped.")


def _pause(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise click.ClickException(f"the daemon did not stop in {_PATIENCE} s")
    time.sleep(0.02)
