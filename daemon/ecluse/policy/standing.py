"""Which findings a project's standing grants settle. Each then counts as an allow rule would."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ecluse.api.verdict import Decision
from ecluse.policy.model import Policy
from ecluse.policy.rules.conditions import StandingGrant
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import RuleMatch
from ecluse_classifiers.addresses import parse_address
from ecluse_classifiers.analysis import CHANGES, Analysis, Finding, Flag, PathEffect, Resource, Use
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within

_PREFIX = "grant "
_KINDS = {
    Resource.REGISTRY: "registry",
    Resource.GIT_REMOTE: "remote",
    Resource.CREDENTIALS: "credentials",
    Resource.VARIABLE: "variable",
}
_REACHED = (Resource.HOST, Resource.REGISTRY, Resource.GIT_REMOTE, Resource.CREDENTIALS)
_RECORDING = (Flag.GIT_WRITE, Flag.GIT_COMMIT)
_OF_PATHS = (Flag.OUTSIDE_WORKSPACE, Flag.SECRET, Flag.PROTECTED_PATH)


def granted_path(value: str, workspace: str, home: str) -> str | None:
    """The real path that a grant names. None if a link in the workspace leads there, since
    unasked code could point that link anywhere."""
    named = os.path.normpath(
        home + value[1:] if value.partition("/")[0] == "~" else os.path.join(workspace, value)
    )
    real = os.path.realpath(named)
    return None if is_within(named, workspace) and real != named else real


def granted_matches(analysis: Analysis, context: Context, policy: Policy) -> Iterator[RuleMatch]:
    """Secrets count only in the full sandbox, where they can be masked in the output."""
    coverage = _Coverage(analysis, context, policy)
    tiers = {file.path: file.tier for file in policy.files}
    # What git has recorded is no longer hidden or masked, and leaves with the next push.
    recording = {f.invocation for f in analysis.findings if f.flag in _RECORDING}
    for finding in analysis.findings:
        if finding.flag is Flag.SECRET and (
            not context.sandboxed or finding.invocation in recording
        ):
            continue
        if grant := coverage.of(finding):
            name, waives = _PREFIX + grant.name, frozenset({finding.flag})
            rule = Rule(name, Decision.ALLOW, tiers[grant.file], grant.reason, waives=waives)
            yield RuleMatch(rule, finding)


def granted_profile(name: str) -> str:
    """The profile that a grant such as `profile:python` turns on. Empty for any other grant."""
    kind, _, value = name.partition(":")
    return value.strip().lower() if kind.strip().lower() == "profile" else ""


def profiles_in_force(chosen: str, policy: Policy) -> str:
    granted = (granted_profile(grant.name) for grant in policy.standing_grants)
    return ",".join(filter(None, [chosen, *granted]))


def is_granted_secret(match: RuleMatch) -> bool:
    return is_grant(match.rule.id) and Flag.SECRET in match.rule.waives


def is_grant(rule_id: str) -> bool:
    """Whether a verdict's rule is a standing grant."""
    return rule_id.startswith(_PREFIX)


class _Coverage:
    def __init__(self, analysis: Analysis, context: Context, policy: Policy) -> None:
        self._context = context
        self._grants: dict[str, list[tuple[str, StandingGrant]]] = {}
        self._paths: list[tuple[str, bool, StandingGrant]] = []
        for grant in policy.standing_grants:
            kind, _, value = grant.name.partition(":")
            kind, value = kind.lower(), value.strip()
            self._grants.setdefault(kind, []).append((value, grant))
            if kind in ("read", "write", "socket", "device") and value and "\0" not in value:
                path = granted_path(value, policy.root, context.places.home)
                self._paths += [(path, kind in ("write", "device"), grant)] if path else []
        self._effects: dict[tuple[int, str], list[PathEffect]] = {}
        for effect in analysis.paths:
            self._effects.setdefault((effect.invocation, effect.path), []).append(effect)
        self._uses: dict[int, list[Use]] = {}
        for use in analysis.uses:
            self._uses.setdefault(use.invocation, []).append(use)

    def of(self, finding: Finding) -> StandingGrant | None:
        """One of the grants that between them give all that the finding is about."""
        found: list[StandingGrant | None] = []
        if finding.flag in _OF_PATHS:
            found = [each for target in finding.targets for each in self._target(finding, target)]
        elif finding.span == (0, 0) and finding.targets[:1] and ":" in finding.targets[0]:
            # An extra grant, such as `publish:3000`, which has no other fact to its name.
            kind, _, value = finding.targets[0].partition(":")
            found = [self._named(kind, value)] if kind == "publish" else self._reached(finding)
        elif finding.flag is Flag.NETWORK:
            found = self._reached(finding)
        elif finding.flag is Flag.PACKAGE_INSTALL:
            is_new_package = finding.targets and finding.span != (0, 0)
            found = [] if is_new_package else self._reached(finding)
        return found[0] if found and all(found) else None

    def _target(self, finding: Finding, target: str) -> list[StandingGrant | None]:
        if effects := self._effects.get((finding.invocation, target)):
            return [self._path(effect, finding.flag) for effect in effects]
        uses = self._uses.get(finding.invocation, ())
        is_variable = any(u.resource is Resource.VARIABLE and u.name == target for u in uses)
        return [self._named("variable", target) if is_variable else None]

    def _path(self, effect: PathEffect, flag: Flag) -> StandingGrant | None:
        places, workspace = self._context.places, self._context.workspace
        for path, writes, grant in self._paths:
            # A grant of a folder opens neither the secrets nor the protected files in it.
            is_meant = (flag is not Flag.SECRET or places.is_secret(path, workspace)) and (
                flag is not Flag.PROTECTED_PATH or places.is_protected(path, workspace)
            )
            if (
                is_within(effect.path, path)
                and is_meant
                and (writes or effect.access not in CHANGES)
            ):
                return grant
        return None

    def _reached(self, finding: Finding) -> list[StandingGrant | None]:
        uses = self._uses.get(finding.invocation, ())
        return [self._use(use) for use in uses if use.resource in _REACHED]

    def _use(self, use: Use) -> StandingGrant | None:
        if use.name is None:
            return None
        if use.resource is not Resource.HOST:
            return self._named(_KINDS[use.resource], use.name)
        if (address := parse_address(use.name)) is None:
            return None
        if address.is_loopback and (grant := self._named("port", str(address.port))):
            return grant
        for value, grant in self._grants.get("host", ()):
            given = parse_address(value)
            is_host = given and fnmatchcase(address.host, given.host)
            # A granted host has all its ports, but this machine's are granted one by one.
            ports = (address.port,) if address.is_loopback else (None, address.port)
            if given and is_host and given.port in ports:
                return grant
        return None

    def _named(self, kind: str, name: str) -> StandingGrant | None:
        fold = str.lower if kind in ("registry", "credentials") else str
        return next((g for value, g in self._grants.get(kind, ()) if fold(value) == name), None)
