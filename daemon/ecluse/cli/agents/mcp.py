"""`ecluse mcp`."""

import gc
from importlib.util import find_spec

import click

from ecluse.api.verdict import Folder, Mode
from ecluse.cli import options
from ecluse.workspace.root import WorkspaceError

MISSING_MCP = "the MCP server is an extra: run `pipx install --force '.[mcp]'` in Ecluse's clone"


@click.command()
@options.mode_option
@options.workspace_option
@options.profile_option
@options.folder_options
@options.disposable_option
def command(
    mode: Mode | None,
    workspace: str | None,
    profile: str,
    folders: tuple[Folder, ...],
    disposable: bool,
) -> None:
    """Serve sandboxed commands and file tools to an agent, over MCP.

    The agent starts this itself, and speaks to it on standard input and output: see
    `ecluse install AGENT --mcp`. Requests go to `ecluse approve`.
    """
    if not find_spec("mcp"):
        raise click.ClickException(MISSING_MCP)
    import asyncio

    gc.disable()  # the library builds hundreds of models as it loads, and all of them stay
    from ecluse.agents.mcp.server import serve

    gc.freeze()
    gc.enable()

    if mode is Mode.SKIP and not disposable:
        raise click.UsageError("the skip mode needs --disposable here: there is nobody to ask")
    try:
        root, _ = options.locate(workspace)
    except WorkspaceError as error:
        raise click.ClickException(str(error)) from None
    answers = options.confirm_skip(disposable) if disposable else None
    session = {"workspace": root, "mode": mode, "profile": profile, "skip_answers": answers}
    asyncio.run(serve(session | {"folders": folders}))
