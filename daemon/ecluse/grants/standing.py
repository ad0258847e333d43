"""What a project's `[[grant]]` tables and a session's further folders add to each command."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from msgspec import structs

from ecluse.api.verdict import Decision, Folder, Situation
from ecluse.disk.paths import entries
from ecluse.grants import outside
from ecluse.grants.derive import grants_for
from ecluse.grants.extra import GrantError, analyse_extra
from ecluse.grants.model import Grants, PathGrant, Reach
from ecluse.grants.user import read_text
from ecluse.policy.judge import examine
from ecluse.policy.model import Policy
from ecluse.policy.standing import granted_path, granted_profile
from ecluse.text.known_values import values_in_file, worth_masking
from ecluse_classifiers.analysis import CHANGES, Analysis
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within

_NONE = Grants()
# A published port belongs to one job, so it is given only to a request that names it.
_ON_REQUEST = "publish:"
_JOINED = (
    *("spellings", "secrets", "protected", "hosts", "registries", "remotes", "host_ports"),
    *("credentials", "variables", "sockets", "devices"),
)


def why_void(name: str, situation: Situation, policy: Policy) -> str:
    """Why a standing grant of this name gives nothing. Empty if it holds."""
    if profile := granted_profile(name):
        return "" if profile in policy.profiles else f"there is no profile `{profile}`"
    context = structs.replace(policy.context(situation), cwd=policy.root)
    try:
        asked = analyse_extra([name], context)
    except GrantError as error:
        return str(error)
    _, matches, _ = examine(lambda _: asked, situation, policy)
    for match in matches:
        if match.rule.decision is not Decision.ALLOW:
            return f"the {match.rule.tier} rule `{match.rule.id}` stands against it"
    kind, _, value = (part.strip() for part in name.partition(":"))
    if kind.lower() in ("git", "unconfined"):
        return "it is given only to one request at a time"
    if asked.paths and granted_path(value, policy.root, context.places.home) is None:
        return "it leads through a link in the workspace; name the link's target"
    return ""


def standing_grants(situation: Situation, policy: Policy, environment: Mapping[str, str]) -> Grants:
    names = dict.fromkeys(grant.name for grant in policy.standing_grants)
    held = [
        name
        for name in names
        if not (name.lower().startswith(_ON_REQUEST) or granted_profile(name))
        and not why_void(name, situation, policy)
    ]
    if not held:
        return _NONE
    context = structs.replace(policy.context(situation), cwd=policy.root)
    asked = analyse_extra(held, context)
    return grants_for(asked, context, environment, policy.permits_registry, shared=True)


def folder_grants(
    analysis: Analysis, context: Context, given: Sequence[Folder], writes: bool
) -> Grants:
    """The session's further folders, and any other readable one that the command names."""
    beyond = [e for e in analysis.paths if not is_within(e.path, context.workspace)]
    if not beyond and not given:
        return Grants()
    facts = context.facts
    named = {e: folder for e in beyond if (folder := facts.further_folder(e.path))}
    changed = {folder.path for effect, folder in named.items() if effect.access in CHANGES}
    writable = {each.path for each in given if each.writable and (writes or each.path in changed)}
    paths = {each.path for each in given} | {each.path for each in named.values()}
    return Grants(
        paths=tuple(
            PathGrant(path, Reach.WRITE if path in writable else Reach.READ)
            for path in sorted(paths)
            if os.path.realpath(path) == path and os.path.isdir(path)
        ),
        spellings=tuple(sorted({each.named for each in named if each.named != each.path})),
    )


def joined(own: Grants, *lasting: Grants) -> Grants:
    """Every command gets them, so that a project's commands can share one sandbox."""
    if own.unconfined or own.wide or all(each == _NONE for each in lasting):
        return own
    standing = reduce(_union, lasting)
    if not own.write_workspace:  # a proved read fetches nothing, and real caches are slow to set up
        standing = structs.replace(standing, registries=())
    both = _union(own, standing)
    plain = Grants(own.write_workspace, spellings=own.spellings, shared_with=own.shared_with)
    paths = tuple(each.path for each in standing.paths)
    # Git ignores these, so that `git add -A` does not record them.
    secrets = tuple(each for each in standing.secrets if each not in own.secrets)
    return structs.replace(
        both,
        lasting=both == _union(plain, standing),
        lasting_paths=paths,
        lasting_secrets=secrets if own.change_git or own.rehearse_git else (),
    )


def _union(own: Grants, standing: Grants) -> Grants:
    lists = {
        name: tuple(sorted({*getattr(own, name), *getattr(standing, name)})) for name in _JOINED
    }
    return structs.replace(own, paths=outside.merged([*own.paths, *standing.paths]), **lists)


def granted_values(standing: Grants, environment: Mapping[str, str]) -> tuple[str, ...]:
    """The values to mask in the output of a command that has these grants."""
    named = [(name, environment[name]) for name in standing.variables if name in environment]
    for path in _files(standing.secrets):
        named += values_in_file(read_text(path))
    return worth_masking(named)


def _files(paths: tuple[str, ...]) -> Iterator[str]:
    for path in paths:
        yield path
        yield from entries(path)  # of a folder such as ~/.aws
