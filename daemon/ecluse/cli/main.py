"""The `ecluse` command. Each subcommand is the `command` of its module in COMMANDS."""

import gc
import os
from importlib import import_module

import click

COMMANDS = {
    "check": "check",
    "run": "run",
    "approve": "approver.approve",
    "allow": "project.allow",
    "init": "project.init",
    "mode": "mode",
    "log": "log",
    "undo": "history.undo",
    "clean": "history.clean",
    "policy": "policy",
    "install": "agents.install",
    "uninstall": "agents.uninstall",
    "mcp": "agents.mcp",
    "publish": "daemon.publish",
    "serve": "daemon.serve",
    "start": "daemon.start",
    "stop": "daemon.stop",
    "status": "daemon.status",
    "doctor": "daemon.doctor",
    "completion": "completion",
}

_EPILOG = """\b
To start:
  ecluse check 'git push -f'   explain what would happen to a command
  ecluse install claude        guard an agent
  ecluse approve               answer its requests

NO_COLOR turns colours off."""


class LazyGroup(click.Group):
    """Imports only the subcommand that is called, so that `check` never pays for gRPC."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.disable()  # what an import makes stays, so no collection need look through it
        command: click.Command = import_module(f"ecluse.cli.{COMMANDS[cmd_name]}").command
        gc.freeze()
        gc.enable()
        command.short_help = (command.help or "").partition("\n")[0]  # click would cut it short
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from ecluse.policy.loading.shapes import did_you_mean

            nearest = did_you_mean(args[0], [*COMMANDS, "--help", "--version"])
            ctx.fail(f"there is no command {args[0]!r}{nearest}")
        return super().resolve_command(ctx, args)


@click.group(
    cls=LazyGroup, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="ecluse")
@click.pass_context
def main(context: click.Context) -> None:
    """Check, approve and sandbox the shell commands of AI coding agents."""
    if os.environ.get("NO_COLOR"):
        context.color = False
