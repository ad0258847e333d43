"""The arguments of `ecluse-hook`, which only the agent's settings give."""

from functools import lru_cache

import click
from msgspec import Struct

from ecluse.agents.hooks.formats import protocols
from ecluse.api.errors import InvalidError
from ecluse.api.verdict import Mode


class Options(Struct, frozen=True):
    agent: str
    mode: Mode | None
    profile: str
    project: str
    timeout: float | None  # the agent's for this hook, in seconds
    sandbox: bool
    disposable: bool


@lru_cache(32)
def parse_options(*arguments: str) -> Options:
    parser = click.Command(
        "ecluse-hook",
        params=[
            click.Argument(["agent"], type=click.Choice(list(protocols().agents))),
            click.Option(["--mode"], type=click.Choice(Mode, case_sensitive=False)),
            click.Option(["--profile"], default=""),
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
