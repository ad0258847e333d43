"""Bans alone, for what is learnt only while a command runs: its execs, hosts and files."""

import os
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec import Struct

from ecluse.api.verdict import Decision, Mode, Situation, Verdict
from ecluse.disk.paths import outermost
from ecluse.policy.decide import ruling
from ecluse.policy.judge import Judgement, broken_policy, examine, failure
from ecluse.policy.model import Policy
from ecluse.policy.packages.installs import interpreted_installer
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import RuleMatch
from ecluse.policy.rules.matching import Matcher
from ecluse.policy.targets.model import Doubt
from ecluse.policy.trials import trial_matches
from ecluse_classifiers import analyse_argv
from ecluse_classifiers.analysis import Access, PathEffect, Resource, Use
from ecluse_classifiers.files import RealFileSystem

_FILES = RealFileSystem()


class BannedPaths(Struct, frozen=True):
    """Existing real paths, none of them within another of its kind."""

    hidden: tuple[str, ...]
    read_only: tuple[str, ...]


def ban_on_exec(
    argv: Sequence[str], situation: Situation, policy: Policy, is_vouched_for: bool = False
) -> Verdict | None:
    """A target that is unknown even now is refused, unless a person has accepted that doubt."""
    try:
        _, matches, _ = examine(partial(analyse_argv, argv), situation, policy)
        if installer := interpreted_installer(argv):
            matches += examine(partial(analyse_argv, installer), situation, policy)[1]
        blind = [m for m in matches if m.doubt is Doubt.OPAQUE and _bans(m.rule, situation.mode)]
        verdict = _ban_among(matches, situation.mode, policy)
        return verdict or (ruling(Decision.DENY, blind) if blind and not is_vouched_for else None)
    except Exception as error:
        return failure(error)


def doubts_ban(judged: Judgement) -> bool:
    """Whether a person is asked, with a ban whose target or packages cannot be known."""
    return judged.verdict.decision is Decision.ASK and any(
        match.rule.decision is Decision.DENY
        and match.doubt >= (Doubt.OPAQUE if match.in_script else Doubt.COMPUTED)
        for match in judged.matches
    )


def trials_on_exec(argv: Sequence[str], situation: Situation, policy: Policy) -> list[Verdict]:
    if policy.trial_matcher is None:
        return []
    context = policy.context(situation)
    return _trial_bans(trial_matches(analyse_argv(argv, context), context, policy), situation.mode)


def trials_on_host(host: str, situation: Situation, policy: Policy) -> list[Verdict]:
    matcher = policy.trial_matcher
    matches = matcher.host_matches(Use(Resource.HOST, host)) if matcher else ()
    return _trial_bans(matches, situation.mode)


def trials_on_path(
    access: Access, path: str, situation: Situation, policy: Policy
) -> list[Verdict]:
    matcher = policy.trial_matcher
    matches = matcher.paths.direct_matches(PathEffect(access, path, path)) if matcher else ()
    return _trial_bans(matches, situation.mode)


def _trial_bans(matches: Iterable[RuleMatch], mode: Mode) -> list[Verdict]:
    return [ruling(Decision.DENY, [m]) for m in matches if m.certain and _bans(m.rule, mode)]


def ban_on_host(host: str, situation: Situation, policy: Policy) -> Verdict | None:
    use = Use(Resource.HOST, host)
    matches = [match for matcher in policy.matchers() for match in matcher.host_matches(use)]
    return _ban_among(matches, situation.mode, policy)


def bans_any_host(situation: Situation, policy: Policy) -> bool:
    bans = (rule for matcher in policy.matchers() for rule in matcher.host_bans())
    return any(rule.applies_in(situation.mode) for rule in bans)


def has_rules_on_writes(situation: Situation, policy: Policy) -> bool:
    """Bans, whether enforced or on trial."""
    matchers = filter(None, [*policy.matchers(), policy.trial_matcher])
    bans = (rule for matcher in matchers for rule in matcher.paths.write_bans())
    return any(rule.applies_in(situation.mode) for rule in bans)


def ban_on_path(access: Access, path: str, situation: Situation, policy: Policy) -> Verdict | None:
    """`path` is absolute, with symlinks resolved."""
    effect = PathEffect(access, path, path)
    matches = [match for each in policy.matchers() for match in each.paths.direct_matches(effect)]
    if rule := policy.system.ban_on(effect, _FILES):
        matches.append(RuleMatch(rule, effect))
    return _ban_among(matches, situation.mode, policy)


def _ban_among(matches: Iterable[RuleMatch], mode: Mode, policy: Policy) -> Verdict | None:
    if policy.broken:
        return broken_policy(policy)
    bans = [match for match in matches if match.certain and _bans(match.rule, mode)]
    return ruling(Decision.DENY, bans) if bans else None


def _bans(rule: Rule, mode: Mode) -> bool:
    return rule.decision is Decision.DENY and rule.applies_in(mode)


def banned_paths(situation: Situation, policy: Policy, granted: Iterable[str] = ()) -> BannedPaths:
    """What the sandbox must hide or hold read-only, so that path bans hold for any code.

    `granted` are the paths outside the workspace that the command has."""
    workspace = policy.workspace(policy.root or situation.workspace)
    folders = {each.path for each in situation.folders}
    for path in granted:
        if found := policy.context(situation).facts.further_folder(path):
            folders.add(found.path)
    further = [policy.workspace(folder) for folder in sorted(folders)]
    hidden, read_only = map(set[str], policy.machine.real_paths)
    for matcher in policy.matchers():
        for path in matcher.paths.candidates(workspace, further):
            if _is_banned(matcher, path, situation.mode, Access.READ):
                hidden.add(os.path.realpath(path))
            # No mount lets a file be written but not deleted, so both are stopped.
            elif _is_banned(matcher, path, situation.mode, Access.DELETE):
                read_only.add(os.path.realpath(path))
    unseen = outermost(filter(os.path.exists, hidden))
    either = outermost([*unseen, *filter(os.path.exists, read_only)])
    seen = sorted(set(either) - set(unseen))
    return BannedPaths(tuple(unseen), tuple(seen))


def _is_banned(matcher: Matcher, path: str, mode: Mode, access: Access) -> bool:
    return any(_bans(rule, mode) for rule in matcher.paths.rules_on(path, access))
