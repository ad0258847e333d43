"""The arguments of `ecluse-hook`, which only the agent's settings give."""

from functools import lru_cache

import click
from msgspec import Struct

from ecluse.agents.hooks.formats import protocols
from ecluse.api.errors import InvalidError
from ecluse.api.verdict import Mode

#: About one call: the agent is about to ask, the person said no, it is done, or it has failed.
PROMPT, REJECTED, DONE, FAILED = "prompt", "rejected", "done", "failed"
#: About the conversation: the person has written again, or has quit.
TURN, END = "turn", "end"
EVENTS = PROMPT, REJECTED, DONE, FAILED, TURN, END


class Options(Struct, frozen=True):
    agent: str
    mode: Mode | None
    profile: str
    project: str
    timeout: float | None  # the agent's for this hook, in seconds
    shell: str  # the client that the agent's shell is to run in a command's place
    mcp: bool  # the agent has Ecluse's MCP server
    sandbox: bool  # and is to use that instead of its shell
    disposable: bool
    add_dir: tuple[str, ...]
    read_dir: tuple[str, ...]
    reports: bool  # further hooks call us with `event`
    event: str | None


@lru_cache(32)
def parse_options(*arguments: str) -> Options:
    parser = click.Command(
        "ecluse-hook",
        params=[
            click.Argument(["agent"], type=click.Choice(list(protocols().agents))),
            click.Option(["--mode"], type=click.Choice(Mode, case_sensitive=False)),
            click.Option(["--profile"], multiple=True, callback=lambda _c, _o, all: ",".join(all)),
            click.Option(["--shell"], default=""),
            click.Option(["--mcp"], is_flag=True),
            click.Option(["--add-dir"], multiple=True),
            click.Option(["--read-dir"], multiple=True),
            click.Option(["--reports"], is_flag=True),
            click.Option(["--event"], type=click.Choice(EVENTS)),
            click.Option(["--project"], default=""),
            click.Option(["--timeout"], type=click.FloatRange(1, 86400)),
            click.Option(["--sandbox"], is_flag=True),
            click.Option(["--disposable"], is_flag=True),
        ],
        add_help_option=False,
    )
    try:
        return Options(**parser.make_context(parser.name, list(arguments)).params)
    except click.UsageError as error:
        usage = f"ecluse-hook {'|'.join(protocols().agents)}, as `ecluse install` sets it up"
        raise InvalidError(f"{error.format_message()} Usage: {usage}") from None
