"""Rules, and an index that finds the few which concern a command among thousands."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Generic, TypeVar

from msgspec import Struct, structs

from ecluse.api.verdict import Decision, Mode, Tier
from ecluse.policy.rules.conditions import (
    ANY_INVOCATION,
    EVERYWHERE,
    Circumstances,
    Exemption,
    Narrowing,
    Scope,
)
from ecluse.policy.rules.patterns import CommandPattern, HostPattern, PathPattern, tokens_of
from ecluse.policy.targets.model import Targets
from ecluse_classifiers.analysis import Access, Flag, Invocation

#: What an allow rule waives without being told to.
WAIVED = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN, Flag.GIT_WRITE})

Pattern = CommandPattern | PathPattern | HostPattern | Flag
_Pattern = TypeVar("_Pattern", bound=CommandPattern | PathPattern | HostPattern)


class Rule(Struct, frozen=True, eq=False):
    """A ban, an ask rule or an allow rule. System bans are code, and have no patterns."""

    id: str
    decision: Decision
    tier: Tier
    reason: str = ""
    instead: str = ""
    patterns: tuple[Pattern, ...] = ()
    waives: frozenset[Flag] = WAIVED
    profile: str = ""
    file: str = ""
    position: int = 0  # among the file's rules of its kind
    subject: str = ""  # what it matches, as the file says it
    scope: Scope = EVERYWHERE
    narrowing: Narrowing = ANY_INVOCATION
    unless: tuple[Exemption, ...] = ()
    is_trial: bool = False

    @property
    def kind(self) -> str:
        """The name of its table in a policy file."""
        return "ban" if self.decision is Decision.DENY else self.decision.value

    @property
    def is_general(self) -> bool:
        """Whether it is enforced, and is the same in every workspace, for everyone, on any day."""
        return self.scope == EVERYWHERE and not self.unless and not self.is_trial

    @property
    def is_narrowed(self) -> bool:
        return bool(self.unless) or self.narrowing != ANY_INVOCATION

    def under(self, workspace: str, circumstances: Circumstances) -> "Rule | None":
        """The rule with the exceptions that hold there and then, if anything is left of it."""
        unless = tuple(each for each in self.unless if each.scope.holds(workspace, circumstances))
        if not self.scope.holds(workspace, circumstances) or any(each.is_whole for each in unless):
            return None
        return self if unless == self.unless else structs.replace(self, unless=unless)

    def applies_in(self, mode: Mode) -> bool:
        return mode is not Mode.SKIP or self.tier is not Tier.USER


class _Buckets(Generic[_Pattern]):
    """Files each rule under one token that all its matches contain: the least crowded one."""

    def __init__(self) -> None:
        self._buckets: dict[str | None, list[tuple[_Pattern, Rule]]] = {}
        self._by_decision: dict[Decision, list[tuple[_Pattern, Rule]]] = {}

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, pattern: _Pattern, rule: Rule) -> None:
        tokens = reversed(pattern.tokens)
        token = min(tokens, key=lambda each: len(self._buckets.get(each, ())), default=None)
        self._buckets.setdefault(token, []).append((pattern, rule))
        self._by_decision.setdefault(rule.decision, []).append((pattern, rule))

    def near(self, tokens: Iterable[str | None]) -> list[tuple[_Pattern, Rule]]:
        buckets = self._buckets
        return [entry for token in buckets.keys() & {None, *tokens} for entry in buckets[token]]

    def every(self, *decisions: Decision) -> list[tuple[_Pattern, Rule]]:
        return [entry for decision in decisions for entry in self._by_decision.get(decision, ())]


#: The bans and asks that a folder concerns, by decision and access.
FolderRules = dict[str, dict[tuple[Decision, Access], list[Rule]]]


class RuleIndex:
    """Rules by what they name. Look-ups give candidates, whose patterns are then to be tried."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.flags: dict[Flag, list[Rule]] = {}
        self.hosts = _Buckets[HostPattern]()
        self.paths = _Buckets[PathPattern]()
        self.below: FolderRules = {}  # on paths that are anchored below the folder
        self.wild: FolderRules = {}  # whose wildcards start in the folder
        self._programs: dict[str | None, _Buckets[CommandPattern]] = defaultdict(_Buckets)
        self._any_program: list[tuple[CommandPattern, Rule]] = []
        #: By program and then by target, the bans and asks whose words name one. None is a glob.
        self.targeted: dict[str | None, dict[str | None, list[tuple[CommandPattern, Rule]]]] = {}
        #: The rules that name nothing but packages, or targets.
        self.on_packages: list[Rule] = []
        self.on_targets: list[Rule] = []
        for rule in rules:
            if not rule.patterns:
                (self.on_packages if rule.narrowing.packages else self.on_targets).append(rule)
            for pattern in rule.patterns:
                self._add(pattern, rule)

    def _add(self, pattern: Pattern, rule: Rule) -> None:
        if isinstance(pattern, Flag):
            self.flags.setdefault(pattern, []).append(rule)
        elif isinstance(pattern, HostPattern):
            self.hosts.add(pattern, rule)
        elif isinstance(pattern, PathPattern):
            self.paths.add(pattern, rule)
            if rule.decision is not Decision.ALLOW:
                self._add_to_folders(pattern, rule)
        elif pattern.targets and rule.decision is not Decision.ALLOW:
            for name in pattern.targets.names:
                key = None if "*" in name or name.startswith("refs/") else name
                by_target = self.targeted.setdefault(pattern.program, {})
                by_target.setdefault(key, []).append((pattern, rule))
        elif "*" in pattern.program:
            self._any_program.append((pattern, rule))
        else:
            self._programs[pattern.program].add(pattern, rule)

    def _add_to_folders(self, pattern: PathPattern, rule: Rule) -> None:
        tables = [self.below.setdefault(folder, {}) for folder in ancestors(pattern.stem)]
        if not pattern.is_literal:
            tables.append(self.wild.setdefault(pattern.stem, {}))
        for table, access in product(tables, pattern.accesses):
            table.setdefault((rule.decision, access), []).append(rule)

    def near_command(
        self, invocation: Invocation, doubted: Iterable[Decision] = ()
    ) -> list[tuple[CommandPattern, Rule]]:
        """With all the program's rules of the `doubted` kinds, if a word of it is computed."""
        buckets = self._programs.get(invocation.program)
        if buckets is None:
            return self._any_program
        words = [os.path.normpath(w) if w and "/" in w else w for w in invocation.words]
        near = buckets.near([*words, *invocation.options, *invocation.argv]) + self._any_program
        return near + buckets.every(*doubted) if None in invocation.argv else near

    def near_targets(self, program: str, targets: Targets) -> list[tuple[CommandPattern, Rule]]:
        by_target = self.targeted[program]
        names = [name.removeprefix(targets.prefix) for name in targets.sure + targets.possible]
        keys = by_target if targets.doubt or "*" in "".join(names) else {None, *names}
        return [entry for key in keys for entry in by_target.get(key, ())]

    def near_path(self, path: str) -> list[tuple[PathPattern, Rule]]:
        return self.paths.near(tokens_of(path))

    def near_host(self, host: str) -> list[tuple[HostPattern, Rule]]:
        return self.hosts.near(tokens_of(host.lower()))


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while (parent := os.path.dirname(path)) not in (path, ""):
        yield parent
        path = parent
