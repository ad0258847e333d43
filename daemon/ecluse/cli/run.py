"""`ecluse run` with options. `start.py` handles it without any."""

import signal

import click
import msgspec

from ecluse.agents.shell.client import FAILED, REFUSED, leave
from ecluse.api.verdict import Folder, Mode
from ecluse.cli import options
from ecluse.cli.runner.link import run
from ecluse.limits import LimitError, Limits
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError


class _Run(options.TakesCommand):
    """A mistake in the options must not look like the command's own status 2."""

    usage_status = FAILED


@click.command(cls=_Run)
@click.argument("words", metavar="COMMAND", nargs=-1, required=True)
@options.mode_option
@options.workspace_option
@options.profile_option
@options.folder_options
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
    words: tuple[str, ...],
    mode: Mode | None,
    workspace: str | None,
    profile: str,
    folders: tuple[Folder, ...],
    timeout: float | None,
    memory: str | None,
    grants: tuple[str, ...],
    deep: bool,
    disposable: bool,
) -> None:
    """Decide on one shell command, ask if need be, and run it in the sandbox.

    Starts the daemon if none runs. Exits with the command's status, or 124 at the time limit,
    125 if Ecluse failed, and 126 if the command was refused or rejected, or needs an answer that
    nobody is there to give.

    \b
    Examples:
      ecluse run 'make test 2>&1 | tail'
      ecluse run --timeout 60 -- ls -la
    """
    try:
        root, cwd = options.locate(workspace)
        limits = _limits({"wall_time": timeout, "memory": memory})
        answers = options.confirm_skip(disposable) if mode is Mode.SKIP else None
    except (WorkspaceError, LimitError) as error:
        return leave(FAILED, one_line(str(error)))
    except click.Abort:
        return leave(128 + signal.SIGINT)
    if mode is Mode.SKIP and answers is None:
        leave(REFUSED, "the skip mode asks three questions; in a script, give --disposable")
    single = {"workspace": root, "cwd": cwd, "mode": mode, "profile": profile}
    encoded = {"limits": limits, "skip_answers": answers, "deep": deep}
    return run(
        [
            *((name, value) for name, value in single.items() if value),
            *((name, msgspec.json.encode(value).decode()) for name, value in encoded.items()),
            *(("add_dir" if each.writable else "read_dir", each.path) for each in folders),
            *(("grant", grant) for grant in grants),
            *(("word", word) for word in words),
        ]
    )


def _limits(given: dict[str, object]) -> dict[str, float]:
    named = {name: value for name, value in given.items() if value is not None}
    limits = Limits().updated(named)
    return {name: getattr(limits, name) for name in named}
