"""`ecluse completion`, and the values that options complete to."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any

import click

from ecluse.cli.choice import OneOf

# Every subcommand imports this for its options, so each function imports what it needs itself.
Completer = Callable[[click.Context, click.Parameter, str], list[Any]]
_RECENT = 200  # entries of the audit trail, or operations


@click.command()
@click.argument("shell", type=OneOf("shell", ["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a script that completes Ecluse's commands in a shell.

    \b
    bash   add to ~/.bashrc:   eval "$(ecluse completion bash)"
    zsh    add to ~/.zshrc:    eval "$(ecluse completion zsh)"
    fish   ecluse completion fish > ~/.config/fish/completions/ecluse.fish
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind is not None
    click.echo(kind(context.find_root().command, {}, "ecluse", "_ECLUSE_COMPLETE").source())


def _completing(values: Callable[[str | None], Iterable[tuple[str, str]]]) -> Completer:
    """`values` gives each with a line about it, for the workspace that the command names."""

    def complete(context: click.Context, _: click.Parameter, start: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        from ecluse.text.terminal import one_line

        # A shell has nowhere to show an error, and the command itself will name the cause.
        with suppress(Exception):
            found = dict(values(context.params.get("workspace")))
            return [
                CompletionItem(value, help=one_line(about, 60))
                for value, about in found.items()
                if value.startswith(start) and value.isprintable()
            ]
        return []

    return complete


@_completing
def profiles(_workspace: str | None) -> Iterable[tuple[str, str]]:
    from ecluse.policy.loading.store import PolicyStore

    return [(name, "") for name in PolicyStore().policy().profiles]


@_completing
def sessions(workspace: str | None) -> Iterable[tuple[str, str]]:
    return _recent(workspace, "session", "client")


@_completing
def operations(workspace: str | None) -> Iterable[tuple[str, str]]:
    return _recent(workspace, "operation", "command")


@_completing
def undoable(workspace: str | None) -> Iterable[tuple[str, str]]:
    from ecluse import locations, settings
    from ecluse.checkpoints.store import Store
    from ecluse.policy.loading.store import PolicyStore
    from ecluse.workspace.root import resolve_workspace

    root, _ = resolve_workspace(workspace)
    with closing(Store(locations.state_folder(), settings.load().checkpoints)) as store:
        past = store.history(PolicyStore().policy(root).workspace(root)).operations()
    return [(each.operation.id, each.operation.summary) for each in past[:_RECENT]]


def _recent(workspace: str | None, key: str, about: str) -> list[tuple[str, str]]:
    """Two fields of the workspace's last records, newest first."""
    from ecluse.audit.reading import Query, read_entries
    from ecluse.workspace.root import resolve_workspace

    entries = read_entries(Query(workspace=resolve_workspace(workspace)[0]), last=_RECENT)
    pairs = [(getattr(entry.record, key), getattr(entry.record, about)) for entry in entries]
    return [pair for pair in reversed(pairs) if pair[0]]
