"""`ecluse policy replay` and `ecluse policy suggest`, which learn from past requests."""

import os
import sys
from collections.abc import Sequence

import click
import msgspec

from ecluse import audit, settings
from ecluse.api.verdict import Mode, Situation
from ecluse.cli.explain import COLOURS, styled
from ecluse.cli.options import mode_option, profile_option, workspace_option
from ecluse.cli.policy.choosing import organisation_option, sound, user_option, workspace_if_any
from ecluse.policy.harness.history import COMMAND, PastRequest, read_history
from ecluse.policy.harness.replay import replay as replay_history
from ecluse.policy.harness.suggest import suggest as suggest_rules
from ecluse.policy.loading.shapes import convert
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.loading.writing import Draft, policy_text
from ecluse.text.masking import mask
from ecluse.text.terminal import one_line
from ecluse.workspace.root import WorkspaceError

_EXAMPLES_SHOWN = 5


@click.command()
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True))
@organisation_option
@user_option
@mode_option
@workspace_option
@profile_option
@click.option("--all", "show_all", is_flag=True, help="List every command whose verdict changes.")
def replay(
    files: Sequence[str],
    organisation: Sequence[str],
    user: Sequence[str],
    mode: Mode | None,
    workspace: str | None,
    profile: str,
    show_all: bool,
) -> None:
    """Show what a proposed policy would change about past requests.

    FILES are histories, as JSON Lines or from a shell; the default is the audit trail. A .toml
    file among them is proposed as with --user. With no proposal, the policy in force is compared
    with the recorded verdicts, or else with no policy.
    """
    user = [*user, *(path for path in files if path.lower().endswith(".toml"))]
    histories = [path for path in files if path not in user]
    is_proposal = bool(organisation or user)
    proposed = PolicyStore(None, organisation or None, user or None)
    current = PolicyStore() if is_proposal else PolicyStore(None, [], [])
    for store in (proposed, current):
        sound(store.policy())
    fallback = _fallback(workspace, profile, is_needed=bool(histories))
    pasts = [past for path in histories for past in _read(path)] if histories else _audited()
    is_unseen = not sys.stderr.isatty()
    with click.progressbar(pasts, label="Replaying", file=sys.stderr, hidden=is_unseen) as bar:
        changes = replay_history(bar, current, proposed, fallback, mode, not is_proposal)
    for change, commands in changes.items():
        turn = styled(f"{change.before} -> {change.after}", COLOURS[change.after])
        click.echo(f"{one_line(change.cause)}: {commands.total()} {turn}")
        shown = commands.most_common(None if show_all else _EXAMPLES_SHOWN)
        for text, count in shown:
            click.echo(f"  {count:>5}  {one_line(mask(text), 110)}")
        if len(commands) > len(shown):
            click.echo(f"         and {len(commands) - len(shown)} others")
    looser = sum(found.total() for change, found in changes.items() if change.after < change.before)
    total = sum(found.total() for found in changes.values())
    click.echo(
        f"{total} of {len(pasts)} verdicts change: {total - looser} stricter, {looser} looser"
    )


def _fallback(workspace: str | None, profile: str, is_needed: bool) -> Situation:
    """For past commands that say nothing of where they ran. The audit trail's always do."""
    root = workspace_if_any(workspace)
    if is_needed and not root:
        raise WorkspaceError("this folder cannot be a workspace; name one with --workspace")
    mode = settings.load(PolicyStore().policy()).default_mode
    return Situation(root, root, mode, True, profile, environment=os.environ)


def _audited() -> list[PastRequest]:
    return [convert(msgspec.to_builtins(record), PastRequest) for record in audit.read_decisions()]


def _read(path: str) -> list[PastRequest]:
    try:
        with click.open_file(path, encoding="utf-8-sig", errors="replace") as file:
            return read_history(path, file.read())
    except OSError as error:
        raise click.FileError(path, error.strerror) from None


@click.command()
@click.option(
    "--min",
    "minimum",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="How many prompts a rule must save.",
)
def suggest(minimum: int) -> None:
    """Print the narrowest allow rules for requests that are often accepted. Changes no file."""
    store = PolicyStore()
    sound(store.policy())
    history = _audited()
    suggestions = suggest_rules(history, store, _fallback(None, "", is_needed=False), minimum)
    accepted = sum(
        past.tool == COMMAND and past.answer == audit.Answer.ACCEPTED for past in history
    )
    notes = [
        f"From {accepted} accepted commands, {len(suggestions)} rules that save {minimum} prompts"
        " or more.",
        "Allow rules work in the allowlist, auto and contained modes; manual asks even so.",
    ]
    drafts = [Draft("allow", rule, f"would have saved {n} prompts") for rule, n in suggestions]
    click.echo(policy_text(drafts, notes), nl=False)
