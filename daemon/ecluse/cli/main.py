"""The `ecluse` command. Each subcommand is the `command` of the module with its name."""

from importlib import import_module

import click

COMMANDS = (
    "check",
    "run",
    "approve",
    "mode",
    "log",
    "undo",
    "policy",
    "install",
    "uninstall",
    "mcp",
    "serve",
    "stop",
    "status",
    "doctor",
)


class LazyGroup(click.Group):
    """Imports only the subcommand that is called, so that `check` never pays for gRPC."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"ecluse.cli.{cmd_name}").command
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ecluse")
def main() -> None:
    """Check, approve and sandbox the shell commands of AI coding agents."""
