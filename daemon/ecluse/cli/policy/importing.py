"""`ecluse policy import`."""

import os
import sys
from collections.abc import Callable, Sequence

import click

from ecluse.cli.choice import OneOf
from ecluse.policy.importers import claude, codex, gemini
from ecluse.policy.importers.translation import Translation, still_asking
from ecluse.policy.loading.documents import read_text
from ecluse.policy.loading.writing import policy_text
from ecluse.text.terminal import one_line

_IMPORTERS: dict[str, Callable[[str, str, Translation], None]] = {
    "claude": claude.translate,
    "codex": codex.translate,
    "gemini": gemini.translate,
}
_AGENT_BY_SUFFIX = {".json": "claude", ".rules": "codex", ".toml": "gemini"}


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path())
@click.option(
    "--from",
    "agent",
    type=OneOf("agent", _IMPORTERS),
    help="Whose files these are. Default: .json is Claude Code's, .rules Codex's, .toml Gemini's.",
)
def import_(files: Sequence[str], agent: str | None) -> None:
    """Print another agent's permission rules as an Ecluse policy, and list what is left out."""
    translation = Translation()
    for path in files:
        name = agent or _AGENT_BY_SUFFIX.get(os.path.splitext(path)[1].lower())
        if name is None:
            raise click.UsageError(f"Say with --from which agent {one_line(path)} belongs to.")
        _IMPORTERS[name](path, read_text(path), translation)
    drafts, left_out = translation.finish()
    notes = [f"Not translated: {line}" for line in left_out]
    notes += [f"Will still ask: {line}" for line in still_asking(drafts)]
    click.echo(policy_text(drafts, notes, translation.modes), nl=False)
    if not sys.stdout.isatty():  # otherwise they have just been shown
        for note in notes:
            click.echo(one_line(note), err=True)
