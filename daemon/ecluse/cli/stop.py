"""`ecluse stop`."""

import os
import signal
import time
from contextlib import suppress

import click

from ecluse.rpc import instance

_PATIENCE = 30  # seconds


@click.command()
def command() -> None:
    """Stop the daemon, and with it every session and job."""
    deadline, signalled = time.monotonic() + _PATIENCE, None
    while (pid := instance.running_pid()) is not None and signalled in (None, pid or signalled):
        if pid and not signalled:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            signalled = pid
        if time.monotonic() > deadline:
            raise click.ClickException(f"the daemon (process {pid}) did not stop in {_PATIENCE} s")
        time.sleep(0.02)
    click.echo("Stopped." if signalled else "No daemon is running.")
