"""`ecluse run` as a small client. What it needs to talk to a person is loaded only if it must."""

import os
import sys

from ecluse.agents import relay
from ecluse.agents.shell.client import FAILED, RUN, ClientLink, fill_closed_streams, leave


class RunLink(ClientLink):
    def on_event(self, data: bytes) -> None:
        from ecluse.cli.runner.terminal import show

        show(self, data)


def run(settings: list[tuple[str, str]]) -> None:
    """Never returns. `agents/shell/running.py` names the settings."""
    fill_closed_streams()
    if sys.platform != "linux":
        leave(FAILED, "commands run only on Linux; `ecluse check` works here too")
    try:
        connection = relay.connect(may_start=True)
    except KeyboardInterrupt:
        leave(130)
    except Exception as error:  # StartError, which is slow to import, or OSError
        leave(FAILED, str(error))
    if os.isatty(0) or os.isatty(2):
        settings = [*settings, ("attended", "true")]
    arguments = [RUN, *(f"{name}={value}" for name, value in settings)]
    RunLink(connection).serve(arguments, with_environment=True)
