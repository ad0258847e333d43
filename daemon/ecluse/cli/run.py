"""`ecluse run`: decides, asks on the terminal, and runs one command."""

import asyncio
import os
import signal
import sys
from typing import Any, NoReturn

import click
import grpc

from ecluse.api.sockets import StartError
from ecluse.api.verdict import Mode
from ecluse.cli import options
from ecluse.cli.runner.follower import FAILED, REFUSED, Follower, say
from ecluse.cli.runner.terminal import fill_closed_streams, has_input, terminal_name
from ecluse.client import AsyncClient, ClientError, ensure_daemon
from ecluse.limits import LimitError, Limits
from ecluse.workspace.root import WorkspaceError


class _Run(click.Command):
    """A mistake in the options must not look like the command's own status 2."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            sys.exit(FAILED)


@click.command(cls=_Run)
@click.argument("text", metavar="COMMAND")
@options.mode_option
@options.workspace_option
@options.profile_option
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop the command after this long.")
@click.option("--memory", metavar="SIZE", help="The most memory that it may use, such as 512M.")
@click.option(
    "--grant",
    "grants",
    multiple=True,
    metavar="GRANT",
    help="Ask for more, such as read:PATH, write:PATH, host:NAME or port:N. Repeatable.",
)
@click.option("--deep", is_flag=True, help="First try it on a throwaway copy of the workspace.")
@options.disposable_option
def command(
    text: str,
    mode: Mode | None,
    workspace: str | None,
    profile: str,
    timeout: float | None,
    memory: str | None,
    grants: tuple[str, ...],
    deep: bool,
    disposable: bool,
) -> None:
    """Decide on one quoted shell command, ask if need be, and run it in the sandbox.

    Starts the daemon if none runs. Exits with the command's status, or 124 at the time limit,
    125 if Ecluse failed, and 126 if the command was refused or rejected, or needs an answer that
    nobody is there to give.
    """
    fill_closed_streams()
    if sys.platform != "linux":
        _fail(FAILED, "commands run only on Linux; `ecluse check` works here too")
    try:
        root, cwd = options.locate(workspace)
        limits = _limits({"wall_time": timeout, "memory": memory})
        answers = options.confirm_skip(disposable) if mode is Mode.SKIP else None
        if mode is Mode.SKIP and answers is None:
            _fail(REFUSED, "the skip mode asks three questions; in a script, give --disposable")
        ensure_daemon()
        session = {"workspace": root, "mode": mode, "profile": profile, "limits": limits}
        call = {"command": text, "cwd": cwd, "grants": grants, "deep": deep}
        sys.exit(asyncio.run(_run(session | {"skip_answers": answers}, call)))
    except (WorkspaceError, LimitError, StartError) as error:
        _fail(FAILED, str(error))
    except ClientError as error:
        _fail(REFUSED if error.code is grpc.StatusCode.PERMISSION_DENIED else FAILED, str(error))
    except (KeyboardInterrupt, click.Abort):
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(FAILED, str(error))


async def _run(settings: dict[str, Any], call: dict[str, Any]) -> int:
    terminal = terminal_name()
    # Whoever types this command is the person, so it may choose the mode and give the answer.
    async with AsyncClient(approver=True) as client:
        session = await client.open_session(
            client="ecluse run",
            only_if_attended=terminal is None,
            owner_pid=os.getpid(),
            on_demand=True,
            **settings,
        )
        for notice in session.notices:
            say(notice)
        events = client.execute(session.id, interactive=has_input(), **call)
        follower = Follower(client, session, call["command"], terminal)
        try:
            return await follower.follow(events)
        finally:
            await follower.close()


def _limits(given: dict[str, object]) -> dict[str, float]:
    named = {name: value for name, value in given.items() if value is not None}
    limits = Limits().updated(named)
    return {name: getattr(limits, name) for name in named}


def _fail(status: int, message: str) -> NoReturn:
    say(message)
    sys.exit(status)
