"""Finds the rules that an analysis matches."""

from collections.abc import Iterator, Sequence
from os.path import basename

from msgspec.structs import replace

from ecluse.api.verdict import Decision
from ecluse.policy.rules.git_matching import git_matches
from ecluse.policy.rules.index import Rule, RuleIndex
from ecluse.policy.rules.match import RuleMatch, doubted_kinds
from ecluse.policy.rules.narrowing import Inspection
from ecluse.policy.rules.path_matching import PathMatcher
from ecluse.policy.rules.patterns import CommandPattern, Fit
from ecluse.policy.targets.model import NamedTargets
from ecluse_classifiers.analysis import (
    SHELL,
    Analysis,
    Flag,
    Invocation,
    Resource,
    Use,
)
from ecluse_classifiers.context import Context
from ecluse_classifiers.programs.arguments import unknown_invocation
from ecluse_classifiers.values import UNKNOWN

_MOST_RUNNER_WORDS = 32
_PATH_FLAGS = {Flag.RECURSIVE_DELETE, Flag.OUTSIDE_WORKSPACE, Flag.SECRET, Flag.PROTECTED_PATH}
_GIT_FLAGS = (Flag.GIT_COMMIT, Flag.GIT_PUSH, Flag.GIT_DISCARD, Flag.GIT_WRITE)


class Matcher:
    """One index of rules, whose relative paths start at `root`."""

    def __init__(self, index: RuleIndex, root: str) -> None:
        self._index = index
        self._root = root
        self.paths = PathMatcher(index, root)

    def matches(self, analysis: Analysis, context: Context) -> Iterator[RuleMatch]:
        """In a `sandboxed` context, banned paths will be hidden and each exec checked."""
        index, files, masked = self._index, context.files, context.sandboxed
        doubted, inspection = doubted_kinds(masked), Inspection(analysis, context, self._root)
        for invocation in analysis.invocations:
            yield from self._command_matches(invocation, doubted, inspection)
        for script in _interpreted_scripts(analysis):
            found = self._command_matches(script, doubted, inspection)
            yield from (match for match in found if match.rule.decision is not Decision.ALLOW)
        if index.flags:
            for match in self._flag_matches(analysis):
                yield from _narrowed(match, inspection)
        if index.on_packages or index.on_targets:
            for match in self._unnamed_matches(analysis, inspection):
                yield from _narrowed(match, inspection)
        if index.hosts:
            for use in analysis.uses:
                if use.resource is Resource.HOST:
                    yield from self.host_matches(use, doubted)
        if index.paths:
            yield from self.paths.matches(analysis.paths, files, masked)
            yield from git_matches(self.paths, analysis.git_reads)

    def _command_matches(
        self, invocation: Invocation, doubted: Sequence[Decision], inspection: Inspection
    ) -> Iterator[RuleMatch]:
        near = self._index.near_command(invocation, doubted)
        if invocation.program in self._index.targeted and (
            found := inspection.resolved(invocation)
        ):
            near = near + self._index.near_targets(invocation.program or "", found.targets)
        for pattern, rule in near:
            if rule.decision is Decision.ALLOW:
                if pattern.allows(invocation):
                    match = RuleMatch(_as_far_as_named(rule, pattern, invocation), invocation)
                    yield from _narrowed(match, inspection, pattern.targets)
            elif (fit := pattern.restricts(invocation)) is not Fit.NO:
                match = RuleMatch(rule, invocation, fit is Fit.YES)
                yield from _narrowed(match, inspection, pattern.targets)

    def _unnamed_matches(self, analysis: Analysis, inspection: Inspection) -> Iterator[RuleMatch]:
        """The rules with no command, on each invocation that has packages or targets."""
        index = self._index
        installs = inspection.installs if index.on_packages else {}
        for call in analysis.invocations if installs or index.on_targets else ():
            if id(call) in installs:
                yield from (RuleMatch(rule, call) for rule in index.on_packages)
            if index.on_targets and inspection.resolved(call):
                yield from (RuleMatch(rule, call) for rule in index.on_targets)

    def _flag_matches(self, analysis: Analysis) -> Iterator[RuleMatch]:
        by_flag = self._index.flags
        for finding in analysis.findings:
            yield from (RuleMatch(rule, finding) for rule in by_flag.get(finding.flag, ()))
        for call in analysis.invocations:
            if call.program == "git" and call.words[:1] == (None,):
                rules = (rule for flag in _GIT_FLAGS for rule in by_flag.get(flag, ()))
                yield from (RuleMatch(rule, call, certain=False) for rule in rules)

    def host_matches(self, use: Use, doubted: Sequence[Decision] = ()) -> Iterator[RuleMatch]:
        if use.name is None:
            every = self._index.hosts.every(*doubted)
            yield from (RuleMatch(rule, use, certain=False) for _, rule in every)
            return
        for pattern, rule in self._index.near_host(use.name):
            fit = pattern.fit(use.name)
            excepted = {host.fit(use.name) for each in rule.unless for host in each.hosts}
            if fit is not Fit.NO and Fit.YES not in excepted:
                yield RuleMatch(rule, use, fit is Fit.YES and Fit.MAYBE not in excepted)

    def host_bans(self) -> Iterator[Rule]:
        return (rule for _, rule in self._index.hosts.every(Decision.DENY))


def _narrowed(
    match: RuleMatch, inspection: Inspection, named: NamedTargets | None = None
) -> Sequence[RuleMatch]:
    left = inspection.narrowed(match, named) if named or match.rule.is_narrowed else match
    return (left,) if left else ()


def _as_far_as_named(rule: Rule, pattern: CommandPattern, invocation: Invocation) -> Rule:
    """An allow rule for `rm -r build` waives nothing about the paths of `rm -r build src`."""
    if rule.waives.isdisjoint(_PATH_FLAGS) or not pattern.lacks_operands_of(invocation):
        return rule
    return replace(rule, waives=rule.waives - _PATH_FLAGS)


def _interpreted_scripts(analysis: Analysis) -> Iterator[Invocation]:
    """`bash deploy.sh now` as `deploy.sh now`, which is how a rule names it."""
    for finding in analysis.findings:
        if finding.flag is Flag.RUNS_CODE and finding.targets and finding.invocation != SHELL:
            runner, name = analysis.invocations[finding.invocation], basename(finding.targets[0])
            for index, word in enumerate(runner.argv[1:_MOST_RUNNER_WORDS], 1):
                if word and basename(word) == name:
                    argv = [UNKNOWN if each is None else each for each in runner.argv[index:]]
                    script = unknown_invocation(name, argv, runner.span, SHELL, runner.script)
                    yield replace(script, cwd=runner.cwd)
