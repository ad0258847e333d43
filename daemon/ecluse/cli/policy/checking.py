"""`ecluse policy check` and `ecluse policy schema`."""

import json
import os
import sys
from collections.abc import Iterable, Sequence

import click
import msgspec

from ecluse.cli.explain import styled
from ecluse.cli.options import profile_option, workspace_option
from ecluse.cli.policy.choosing import organisation_option, sound, user_option, workspace_if_any
from ecluse.limits import NAMES, UNLIMITED
from ecluse.policy import system
from ecluse.policy.harness.lint import idle_rules
from ecluse.policy.loading.documents import read_text
from ecluse.policy.loading.schema import PolicyDocument
from ecluse.policy.loading.shapes import did_you_mean
from ecluse.policy.loading.store import WORKSPACE_FILE, PolicyStore
from ecluse.policy.model import SHIPPED_PROFILES, Policy, shipped_profile
from ecluse.policy.rules.index import WAIVED, Rule
from ecluse.text.terminal import one_line


@click.command()
@click.argument("files", nargs=-1, type=click.Path())
@organisation_option
@user_option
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
        store, root = PolicyStore(), workspace_if_any(workspace)
    policy = sound(store.policy(root))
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
            if key not in ("ban", "ask", "allow", "grant", "export") and value != getattr(
                defaults, key
            ):
                yield f"{key} = {json.dumps(value, ensure_ascii=False)}  ({file.tier}, {file.path})"


@click.command()
def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | msgspec.json.schema(PolicyDocument), indent=2))
