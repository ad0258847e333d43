"""`ecluse policy check` and `ecluse policy schema`."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
import msgspec

from ecluse.api.verdict import Mode, Situation
from ecluse.cli.explain import describe_source, styled
from ecluse.cli.options import profile_option, workspace_option
from ecluse.cli.policy.choosing import organisation_option, sound, user_option, workspace_if_any
from ecluse.grants.extra import GrantError, analyse_extra
from ecluse.grants.standing import why_void
from ecluse.limits import NAMES, UNLIMITED
from ecluse.policy import system
from ecluse.policy.harness.lint import idle_rules
from ecluse.policy.loading.documents import DocumentError, DocumentProblem, read_text
from ecluse.policy.loading.examples import empty_context
from ecluse.policy.loading.schema import PolicyDocument
from ecluse.policy.loading.store import WORKSPACE_FILE, PolicyStore
from ecluse.policy.model import SHIPPED_PROFILES, Policy, profile_names, shipped_profile
from ecluse.policy.rules.conditions import StandingGrant
from ecluse.policy.rules.index import WAIVED, Rule
from ecluse.policy.standing import granted_profile
from ecluse.text.terminal import one_line
from ecluse_classifiers.programs import BUILT_IN

# Shown in other ways. An export's headers may hold a password.
_NOT_SETTINGS = ("ban", "ask", "allow", "grant", "export", "revision")


@click.command()
@click.argument("files", nargs=-1, type=click.Path())
@organisation_option
@user_option
@workspace_option
@profile_option
@click.option("--strict", is_flag=True, help="Exit 1 on a rule that never takes effect, too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def check(
    files: Sequence[str],
    organisation: Sequence[str],
    user: Sequence[str],
    workspace: str | None,
    profile: str,
    strict: bool,
    as_json: bool,
) -> None:
    """Find errors and idle rules, and print the effective policy.

    With no file it checks the policy in force here. Named files are checked on their own; FILES
    count as the user's. Exits 1 on an error.
    """
    policy = _chosen(files, organisation, user, workspace)
    if not as_json:
        sound(policy)
    names = profile_names(profile)
    if not policy.broken and (unknown := set(names).difference(policy.profiles)):
        raise click.UsageError(f"no profile `{min(unknown)}`; use {', '.join(policy.profiles)}")
    shipped = (shipped_profile(name).rules for name in names if name in SHIPPED_PROFILES)
    rules = [*system.BANS, *policy.rules, *(rule for each in shipped for rule in each)]
    warnings = [*idle_rules(policy), *_wrong_grants(policy)]
    if as_json:
        click.echo(json.dumps(_report(policy, rules, warnings)))
    else:
        _show(policy, rules, warnings)
    sys.exit(1 if policy.broken or (warnings and strict) else 0)


def _chosen(
    files: Sequence[str], organisation: Sequence[str], user: Sequence[str], workspace: str | None
) -> Policy:
    if not (files or organisation or user):
        return PolicyStore().policy(workspace_if_any(workspace))
    local = [path for path in files if os.path.basename(path) == WORKSPACE_FILE][:1]
    store = PolicyStore(None, organisation, [p for p in (*files, *user) if p not in local])
    try:
        root = os.path.dirname(os.path.abspath(local[0])) if local and read_text(local[0]) else ""
    except DocumentError as error:  # a workspace's file may be absent, but not one that is named
        return store.policy().within("", broken=error.problems)
    return store.policy(root)


def _wrong_grants(policy: Policy) -> Iterator[DocumentProblem]:
    for file in policy.files:
        for grant in file.grants:
            if cause := _why_idle(grant, policy):
                message = f"the grant `{grant.name}` never takes effect: {cause}"
                yield file.document.problem(("grant", grant.position, "grants"), message)


def _why_idle(grant: StandingGrant, policy: Policy) -> str:
    """Of a grant for another workspace, only the spelling can be checked."""
    if (policy.root and grant in policy.standing_grants) or granted_profile(grant.name):
        return why_void(grant.name, Situation(policy.root, policy.root, Mode.AUTO), policy)
    try:
        analyse_extra([grant.name], empty_context(policy.places, BUILT_IN))
    except GrantError as error:
        return str(error)
    return ""


def _settings(policy: Policy) -> Iterator[tuple[str, object, str, str]]:
    """Each that a file sets: its key and value, and the file's tier and path."""
    defaults = PolicyDocument(version=1)
    for file in policy.files:
        for key, value in msgspec.structs.asdict(file.settings).items():
            if key not in _NOT_SETTINGS and value != getattr(defaults, key):
                yield key, value, file.tier, file.path


def _report(policy: Policy, rules: list[Rule], warnings: list[DocumentProblem]) -> dict[str, Any]:
    problems = [*((p, "error") for p in policy.broken), *((p, "warning") for p in warnings)]
    lines = {file.path: file.document for file in policy.files}
    return {
        "valid": not policy.broken,
        "files": msgspec.to_builtins(policy.sources),
        "problems": [msgspec.structs.asdict(p) | {"severity": level} for p, level in problems],
        "modes": sorted(policy.modes),
        "profiles": policy.profiles,
        "settings": [
            dict(zip(("key", "value", "tier", "file"), each, strict=True))
            for each in _settings(policy)
        ],
        "exports": [{"to": each.to, "address": each.address} for each in policy.exports],
        "grants": [
            {"grant": grant.name, "file": grant.file, "here": grant in policy.standing_grants}
            for file in policy.files
            for grant in file.grants
        ],
        "rules": [
            {
                "kind": rule.kind,
                "tier": rule.tier,
                "id": rule.id,
                "matches": rule.subject,
                "enforced": not rule.is_trial,
                "file": rule.file,
                "line": lines[rule.file].line((rule.kind, rule.position))
                if rule.file in lines
                else None,
            }
            for rule in rules
        ],
    }


def _show(policy: Policy, rules: list[Rule], warnings: list[DocumentProblem]) -> None:
    click.echo("\n".join([*_rule_table(rules), ""]))
    click.echo("\n".join(one_line(line) for line in _setting_lines(policy)))
    for problem in warnings:
        click.echo(f"{styled('warning', 'yellow')}: {one_line(str(problem))}")
    counts = f"Files: {len(policy.files)}, rules: {len(policy.rules)}, warnings: {len(warnings)}"
    click.echo(f"\nValid. {counts}.")


def _rule_table(rules: Iterable[Rule]) -> list[str]:
    rows = [("KIND", "TIER", "ID", "MATCHES", "FILE")]
    for rule in rules:
        subject = rule.subject
        if rule.waives != WAIVED:
            subject += f", waiving {', '.join(sorted(rule.waives - WAIVED))}"
        if rule.profile:
            subject += f", in the profile {rule.profile}"
        if rule.is_trial:
            subject += ", on trial"
        rows.append(
            (rule.kind, rule.tier, one_line(rule.id), one_line(subject), one_line(rule.file))
        )
    widths = [min(48, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _setting_lines(policy: Policy) -> Iterable[str]:
    yield from (f"file: {describe_source(source)}" for source in policy.sources)
    yield f"modes: {', '.join(sorted(policy.modes)) or 'none'}"
    yield f"profiles: {', '.join(policy.profiles)}"
    caps = policy.cap(UNLIMITED)
    for name in NAMES:
        if getattr(caps, name) != getattr(UNLIMITED, name):
            yield f"{name}: at most {caps.describe(name)}"
    for key, value, tier, path in _settings(policy):
        yield f"{key} = {json.dumps(value, ensure_ascii=False)}  ({tier}, {path})"
    yield from (f"export: {each.title}" for each in policy.exports)
    for grant in (grant for file in policy.files for grant in file.grants):
        places = ", ".join(pattern.glob for pattern in grant.scope.workspaces)
        yield f"grant: {grant.name} in {places or 'every workspace'}"


@click.command()
def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | msgspec.json.schema(PolicyDocument), indent=2))
