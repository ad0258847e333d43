"""Finds the rules that can never take effect."""

import re
import shlex
from collections.abc import Iterator

from ecluse.api.verdict import Decision, Mode, Tier
from ecluse.policy.loading.documents import DocumentProblem
from ecluse.policy.loading.examples import empty_context
from ecluse.policy.loading.files import PolicyFile
from ecluse.policy.loading.store import WORKSPACE_FILE
from ecluse.policy.model import Policy
from ecluse.policy.rules.index import WAIVED, Pattern, Rule, RuleIndex
from ecluse.policy.rules.patterns import CommandPattern, ExactPattern, Fit, HostPattern, PathPattern
from ecluse_classifiers import analyse
from ecluse_classifiers.analysis import CHANGES, Flag

_ALLOWLIST_MODES = {Mode.ALLOWLIST, Mode.AUTO, Mode.CONTAINED, Mode.AUTONOMOUS}
_REMOTES_BRANCH = re.compile(r"(?:origin|upstream|refs/remotes)/.*")


def idle_rules(policy: Policy) -> Iterator[DocumentProblem]:
    restrictions = [rule for rule in policy.rules if rule.decision is not Decision.ALLOW]
    index = RuleIndex(restrictions)
    order = {rule: position for position, rule in enumerate(restrictions)}
    for file in policy.files:
        for rule in file.ignored:
            yield _problem(file, rule, "this file can only tighten")
        yield from _idle_tables(file, policy)
        for rule in file.rules:
            causes = [_overruled(rule, pattern, index, order) for pattern in _written(rule)]
            cause = causes[0] if causes and all(causes) else None
            if rule.scope.has_ended(policy.circumstances.today):
                cause = f"it expired after {rule.scope.last_day}"
            if named := next(filter(_REMOTES_BRANCH.fullmatch, rule.narrowing.targets), None):
                message = f"the target `{named}` is no branch; leave out the remote's name"
                yield file.document.problem((rule.kind, rule.position), message)
            if cause is None and rule.decision is Decision.ALLOW:
                cause = _allows_nothing(rule, policy)
            if cause:
                yield _problem(file, rule, cause)


def _idle_tables(file: PolicyFile, policy: Policy) -> Iterator[DocumentProblem]:
    if file.settings.grant and file.source.only_tightens:
        message = "its grants never take effect: this file can only tighten"
        yield file.document.problem(("grant",), message)
    if file.settings.export and file.path == f"{policy.root}/{WORKSPACE_FILE}":
        message = "its export never takes effect: a workspace cannot send the trail anywhere"
        yield file.document.problem(("export",), message)


def _problem(file: PolicyFile, rule: Rule, cause: str) -> DocumentProblem:
    message = f"the {rule.kind} rule `{rule.id}` never takes effect: {cause}"
    return file.document.problem((rule.kind, rule.position), message)


def _overruled(rule: Rule, own: Pattern, index: RuleIndex, order: dict[Rule, int]) -> str | None:
    if own is Flag.UNPARSED:
        return "invalid bash is always refused"
    for pattern, other in _neighbours(own, index):
        if (
            other is rule
            or not other.is_general
            or other.is_narrowed
            or not _includes(pattern, own)
        ):
            continue
        if rule.decision is not Decision.ALLOW:
            # Of two rules that say the same, the first stands.
            is_twin = _includes(own, pattern) and _weight(other) == _weight(rule)
            is_weaker = other.decision < rule.decision or other.tier < rule.tier
            if is_weaker or (is_twin and order[other] > order[rule]):
                continue
        return f"the {other.tier} {other.kind} rule `{other.id}` covers all that it matches"
    return None


def _written(rule: Rule) -> list[Pattern]:
    return [pattern for pattern in rule.patterns if not _is_implied(rule, pattern)]


def _is_implied(rule: Rule, pattern: Pattern) -> bool:
    """A ban whose words name a target has a further pattern, for other ways to reach that."""
    has_targets = isinstance(pattern, CommandPattern) and pattern.targets is not None
    return has_targets and rule.decision is not Decision.ALLOW


def _weight(rule: Rule) -> tuple[Decision, Tier]:
    return rule.decision, rule.tier


def _neighbours(pattern: Pattern, index: RuleIndex) -> Iterator[tuple[Pattern, Rule]]:
    if isinstance(pattern, CommandPattern):
        yield from index.near_command(pattern.named)
    elif isinstance(pattern, PathPattern):
        yield from index.near_path(pattern.glob)
    elif isinstance(pattern, HostPattern):
        yield from index.near_host(pattern.name)
    else:
        yield from ((pattern, rule) for rule in index.flags.get(pattern, ()))


def _includes(wide: Pattern, narrow: Pattern) -> bool:
    """Whether a ban on `wide` is sure to match all that `narrow` does."""
    if isinstance(wide, CommandPattern) and isinstance(narrow, CommandPattern):
        comparable = isinstance(narrow, ExactPattern) or not isinstance(wide, ExactPattern)
        return comparable and wide.restricts(narrow.named) is Fit.YES
    if isinstance(wide, PathPattern) and isinstance(narrow, PathPattern):
        has_paths = wide.glob == narrow.glob or wide.covers(narrow.stem)
        return has_paths and narrow.accesses <= wide.accesses
    if isinstance(wide, HostPattern) and isinstance(narrow, HostPattern):
        return wide.port in (None, narrow.port) and wide.fit(narrow.name) is not Fit.NO
    return wide is narrow


def _allows_nothing(rule: Rule, policy: Policy) -> str | None:
    pattern = rule.patterns[0] if rule.patterns else Flag.PACKAGE_INSTALL
    if policy.modes.isdisjoint(_ALLOWLIST_MODES):
        return "no permitted mode uses the allowlist"
    if isinstance(pattern, CommandPattern):
        return _command_allows_nothing(pattern, rule, policy)
    if isinstance(pattern, PathPattern):
        needed = [Flag.OUTSIDE_WORKSPACE] if rule.waives == WAIVED else []
        if pattern.glob.startswith("/") and not pattern.glob.startswith("/**"):
            return _needs_waiver(needed)
        return (
            "paths in the workspace go by the mode, unless `waive` names a flag" if needed else None
        )
    flag = Flag.NETWORK if isinstance(pattern, HostPattern) else pattern
    return _needs_waiver([] if flag in rule.waives else [flag])


def _command_allows_nothing(pattern: CommandPattern, rule: Rule, policy: Policy) -> str | None:
    if pattern.program.startswith("tool/"):
        return None
    argv = [word for word in pattern.named.argv if word and word != "*"]
    context = empty_context(policy.places, policy.programs[rule.tier])
    analysis = analyse(shlex.join(argv), context)
    for match in policy.system.matches(analysis, context.files):
        if match.certain:
            return f"the system ban `{match.rule.id}` covers it"
    is_edit = not analysis.findings and any(e.access in CHANGES for e in analysis.paths)
    if is_edit and policy.shell_as_file_access:
        return "a command that is proved only to edit files goes by the mode"
    return _needs_waiver(sorted(analysis.flags - rule.waives))


def _needs_waiver(flags: list[Flag]) -> str | None:
    listed = ", ".join(f'"{flag}"' for flag in flags)
    return f"what it matches is flagged, and it lacks `waive = [{listed}]`" if flags else None
