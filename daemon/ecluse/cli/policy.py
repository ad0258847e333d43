"""`ecluse policy`: check, test, replay, suggest and import."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO

import click
import msgspec

from ecluse import audit, settings
from ecluse.cli.explain import COLOURS, styled
from ecluse.cli.options import locate, mode_option, profile_option, workspace_option
from ecluse.cli.policy_suites import test
from ecluse.limits import NAMES, UNLIMITED
from ecluse.masking import mask
from ecluse.policy import system
from ecluse.policy.documents import DocumentError, read_text
from ecluse.policy.harness.history import Past, read_history
from ecluse.policy.harness.lint import idle_rules
from ecluse.policy.harness.replay import replay as replay_history
from ecluse.policy.harness.suggest import suggest as suggest_rules
from ecluse.policy.importers import claude, codex, gemini
from ecluse.policy.importers.translation import Translation
from ecluse.policy.model import SHIPPED_PROFILES, Policy, shipped_profile
from ecluse.policy.rules import WAIVED, Rule
from ecluse.policy.schema import PolicyDocument
from ecluse.policy.shapes import did_you_mean
from ecluse.policy.store import WORKSPACE_FILE, PolicyStore
from ecluse.policy.verdict import Decision, Mode, Situation
from ecluse.policy.workspace import WorkspaceError
from ecluse.policy.writing import Draft, policy_text
from ecluse.terminal import one_line

_IMPORTERS: dict[str, Callable[[str, str, Translation], None]] = {
    "claude": claude.translate,
    "codex": codex.translate,
    "gemini": gemini.translate,
}
_AGENT_BY_SUFFIX = {".json": "claude", ".rules": "codex", ".toml": "gemini"}
_ANSWERS = {audit.Answer.ACCEPTED: True, audit.Answer.REJECTED: False}
_EXAMPLES_SHOWN = 5

_organisation_option = click.option(
    "--organisation",
    "--org",
    multiple=True,
    type=click.Path(),
    help="A file to use in place of this machine's organisation policy. Repeatable.",
)
_user_option = click.option(
    "--user",
    multiple=True,
    type=click.Path(),
    help="A file to use in place of your own policy. Repeatable.",
)


class _Group(click.Group):
    """Turns bad input to any subcommand into a message and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DocumentError as error:
            for problem in error.problems:
                click.echo(f"{styled('error', 'red')}: {one_line(str(problem))}", err=True)
            sys.exit(1)
        except (WorkspaceError, settings.SettingsError, audit.AuditError) as error:
            raise click.ClickException(one_line(str(error))) from None


@click.group(cls=_Group, commands=[test])
def command() -> None:
    """Check, test and try out policy files."""


@command.command()
@click.argument("files", nargs=-1, type=click.Path())
@_organisation_option
@_user_option
@workspace_option
@profile_option
@click.option("--strict", is_flag=True, help="Exit 1 on a rule that never takes effect, too.")
def check(
    files: Sequence[str],
    organisation: Sequence[str],
    user: Sequence[str],
    workspace: str | None,
    profile: str,
    strict: bool,
) -> None:
    """Find errors and idle rules, and print the effective policy.

    With no file it checks the policy in force here. Named files are checked on their own; FILES
    count as the user's. Exits 1 on an error.
    """
    if files or organisation or user:
        local = [path for path in files if os.path.basename(path) == WORKSPACE_FILE][:1]
        store = PolicyStore(None, organisation, [p for p in (*files, *user) if p not in local])
        root = os.path.dirname(os.path.abspath(local[0])) if local and read_text(local[0]) else ""
    else:
        store, root = PolicyStore(), _root(workspace)
    policy = _sound(store.policy(root))
    if profile and profile not in policy.profiles:
        raise click.UsageError(f"no profile `{profile}`{did_you_mean(profile, policy.profiles)}")
    shipped = shipped_profile(profile).rules if profile in SHIPPED_PROFILES else ()
    click.echo("\n".join([*_rule_table([*system.BANS, *policy.rules, *shipped]), ""]))
    click.echo("\n".join(one_line(line) for line in _setting_lines(policy)))
    idle = list(idle_rules(policy))
    for problem in idle:
        click.echo(f"{styled('warning', 'yellow')}: {one_line(str(problem))}")
    click.echo(
        f"\nValid. Files: {len(policy.files)}, rules: {len(policy.rules)}, warnings: {len(idle)}."
    )
    sys.exit(1 if idle and strict else 0)


def _root(workspace: str | None) -> str:
    """The workspace, if there is one: policy can be checked from the home folder too."""
    try:
        return locate(workspace)[0]
    except WorkspaceError:
        if workspace:
            raise
        return ""


def _sound(policy: Policy) -> Policy:
    if policy.broken:
        raise DocumentError(*policy.broken)
    return policy


def _rule_table(rules: Iterable[Rule]) -> list[str]:
    rows = [("KIND", "TIER", "ID", "MATCHES", "FILE")]
    for rule in rules:
        subject = rule.subject
        if rule.waives != WAIVED:
            subject += f", waiving {', '.join(sorted(rule.waives - WAIVED))}"
        if rule.profile:
            subject += f", in the profile {rule.profile}"
        rows.append(
            (rule.kind, rule.tier, one_line(rule.id), one_line(subject), one_line(rule.file))
        )
    widths = [min(48, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _setting_lines(policy: Policy) -> Iterable[str]:
    yield f"modes: {', '.join(sorted(policy.modes)) or 'none'}"
    yield f"profiles: {', '.join(policy.profiles)}"
    caps = policy.cap(UNLIMITED)
    for name in NAMES:
        if getattr(caps, name) != getattr(UNLIMITED, name):
            yield f"{name}: at most {caps.describe(name)}"
    defaults = PolicyDocument(version=1)
    for file in policy.files:
        for key, value in msgspec.structs.asdict(file.settings).items():
            if key not in ("ban", "ask", "allow") and value != getattr(defaults, key):
                yield f"{key} = {json.dumps(value, ensure_ascii=False)}  ({file.tier}, {file.path})"


@command.command()
def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | msgspec.json.schema(PolicyDocument), indent=2))


@command.command()
@click.argument("history", required=False, type=click.File("rb"))
@_organisation_option
@_user_option
@mode_option
@workspace_option
@profile_option
@click.option("--all", "show_all", is_flag=True, help="List every command whose verdict changes.")
def replay(
    history: BinaryIO | None,
    organisation: Sequence[str],
    user: Sequence[str],
    mode: Mode | None,
    workspace: str | None,
    profile: str,
    show_all: bool,
) -> None:
    """Show what a proposed policy would change about past commands.

    HISTORY is JSON Lines or a shell's history file; the default is the audit trail. With no
    proposal, the policy in force is compared with the recorded verdicts, or else with no policy.
    """
    is_proposal = bool(organisation or user)
    proposed = PolicyStore(None, organisation or None, user or None)
    current = PolicyStore() if is_proposal else PolicyStore(None, [], [])
    for store in (proposed, current):
        _sound(store.policy())
    fallback = _fallback(workspace, profile, is_needed=history is not None)
    pasts = read_history(history.name, history.read()) if history else _audited()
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
    root = _root(workspace)
    if is_needed and not root:
        raise WorkspaceError("this folder cannot be a workspace; name one with --workspace")
    return Situation(root, root, settings.load().default_mode, True, profile)


def _audited() -> list[Past]:
    return [
        Past(
            record.command,
            record.workspace,
            record.cwd,
            Mode(record.mode) if record.mode else None,
            Decision(record.verdict) if record.verdict else None,
            _ANSWERS.get(record.answer) if record.answer else None,
        )
        for record in audit.read_decisions()
        if record.tool == audit.COMMAND
    ]


@command.command()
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
    _sound(store.policy())
    history = _audited()
    suggestions = suggest_rules(history, store, _fallback(None, "", is_needed=False), minimum)
    accepted = sum(past.accepted is True for past in history)
    notes = [
        f"From {accepted} accepted commands, {len(suggestions)} rules that save {minimum} prompts"
        " or more.",
        "Allow rules work in the allowlist, auto and contained modes; manual asks even so.",
    ]
    drafts = [Draft("allow", rule, f"would have saved {n} prompts") for rule, n in suggestions]
    click.echo(policy_text(drafts, notes), nl=False)


@command.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path())
@click.option(
    "--from",
    "agent",
    type=click.Choice(list(_IMPORTERS)),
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
    click.echo(policy_text(drafts, notes), nl=False)
    if not sys.stdout.isatty():  # otherwise they have just been shown
        for note in notes:
            click.echo(one_line(note), err=True)
