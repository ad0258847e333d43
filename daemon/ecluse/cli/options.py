"""Options and questions that several subcommands share."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from ecluse.api.skip import QUESTIONS, SkipAnswers
from ecluse.api.verdict import Folder, Mode
from ecluse.cli import completion
from ecluse.cli.choice import OneOf
from ecluse.workspace.root import resolve_workspace
from ecluse_classifiers.places import is_within


class TakesCommand(click.Command):
    """Its argument `words` is one quoted command, or a program and its arguments after `--`."""

    usage_status = click.UsageError.exit_code

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        hint = f"Quote the command, as in `ecluse {ctx.info_name} 'ls -la'`, or put `--` before it."
        try:
            named = args[args.index("--") + 1 :] if "--" in args else []
            rest = super().parse_args(ctx, list(args))
            words = list(ctx.params["words"] or ())
            if words[1:] and words != named and not ctx.resilient_parsing:
                raise click.UsageError(f"It takes one command. {hint}", ctx)
        except click.UsageError as error:
            error.show()
            if isinstance(error, click.NoSuchOption) and not error.possibilities:
                click.echo(f"Is that option the command's own? {hint}", err=True)
            sys.exit(self.usage_status)
        return rest


mode_option = click.option(
    "--mode",
    type=OneOf("mode", Mode),
    callback=lambda _context, _option, name: name and Mode(name),
    help="How much runs unasked. Default: what `ecluse mode` shows.",
)
workspace_option = click.option(
    "--workspace",
    type=click.Path(),
    metavar="FOLDER",
    help="The project's folder. Default: the enclosing git root, else the current folder.",
)
profile_option = click.option(
    "--profile",
    multiple=True,
    type=str.lower,
    callback=lambda _context, _option, names: ",".join(dict.fromkeys(names)),
    metavar="NAME",
    shell_complete=completion.profiles,
    help="A ready-made list of allowed commands, such as python or node. Repeatable.",
)
disposable_option = click.option(
    "--disposable",
    is_flag=True,
    help="Answer the questions of `--mode skip`: this machine and all on it may be lost.",
)


def folder_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """`--add-dir` and `--read-dir`, which the command gets together as `folders`."""

    def gather(context: click.Context, option: click.Parameter, paths: Sequence[str]) -> None:
        named = (Folder(os.path.abspath(path), option.name == "add_dir") for path in paths)
        context.params["folders"] = (*context.params.get("folders", ()), *named)

    for name, use in (("--read-dir", "read"), ("--add-dir", "read and change")):
        function = click.option(
            name,
            multiple=True,
            type=click.Path(exists=True, file_okay=False),
            metavar="FOLDER",
            expose_value=False,
            callback=gather,
            help=f"A further folder to {use} without a question. Repeatable.",
        )(function)
    return function


def locate(workspace: str | None) -> tuple[str, str]:
    """The workspace, and the current folder if it lies there, else the workspace's top."""
    if workspace is None:
        return resolve_workspace()
    root, _ = resolve_workspace(workspace)
    try:
        here = os.getcwd()
    except FileNotFoundError:
        return root, root
    return root, here if is_within(here, root) else root


def confirm_skip(disposable: bool) -> SkipAnswers | None:
    """The answers to the `skip` mode's questions, or None if there is nobody to ask."""
    if disposable:
        return SkipAnswers(disposable=True, deletable=True, important_code=False)
    if not sys.stdin.isatty():
        return None
    return SkipAnswers(*(click.confirm(question, default=None, err=True) for question in QUESTIONS))
