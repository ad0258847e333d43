"""Rules, and an index that finds the few which concern a command among thousands."""

import os
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from ecluse.policy.patterns import CommandPattern, HostPattern, PathPattern, tokens_of
from ecluse.policy.verdict import Decision, Mode, Tier
from ecluse_classifiers.analysis import Flag, Invocation

#: What an allow rule waives without being told to.
WAIVED = frozenset({Flag.RUNS_CODE, Flag.UNKNOWN, Flag.GIT_WRITE})

Pattern = CommandPattern | PathPattern | HostPattern | Flag
_Entry = TypeVar("_Entry")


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

    @property
    def kind(self) -> str:
        """The name of its table in a policy file."""
        return "ban" if self.decision is Decision.DENY else self.decision.value

    def applies_in(self, mode: Mode) -> bool:
        return mode is not Mode.SKIP or self.tier is not Tier.USER


class _Shelves(Generic[_Entry]):
    """Files each entry under one token that all its matches contain: the least crowded one."""

    def __init__(self) -> None:
        self._shelves: dict[str | None, list[_Entry]] = {}
        self.entries: list[_Entry] = []

    def add(self, entry: _Entry, tokens: list[str]) -> None:
        token = min(reversed(tokens), key=lambda t: len(self._shelves.get(t, ())), default=None)
        self._shelves.setdefault(token, []).append(entry)
        self.entries.append(entry)

    def near(self, tokens: Iterable[str | None]) -> list[_Entry]:
        shelves = self._shelves
        return [entry for token in shelves.keys() & {None, *tokens} for entry in shelves[token]]


class RuleIndex:
    """Rules by what they name. Look-ups give candidates, whose patterns are then to be tried."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.flags: dict[Flag, list[Rule]] = {}
        self.hosts = _Shelves[tuple[HostPattern, Rule]]()
        self.paths = _Shelves[tuple[PathPattern, Rule]]()
        #: For a folder, the bans and asks on paths that are anchored below it.
        self.below: dict[str, list[tuple[PathPattern, Rule]]] = {}
        #: For a folder, the bans and asks whose wildcards start there.
        self.wild: dict[str, list[tuple[PathPattern, Rule]]] = {}
        self._programs: dict[str | None, _Shelves[tuple[CommandPattern, Rule]]] = {}
        self._any_program: list[tuple[CommandPattern, Rule]] = []
        for rule in rules:
            for pattern in rule.patterns:
                self._add(pattern, rule)

    def _add(self, pattern: Pattern, rule: Rule) -> None:
        if isinstance(pattern, Flag):
            self.flags.setdefault(pattern, []).append(rule)
        elif isinstance(pattern, HostPattern):
            self.hosts.add((pattern, rule), pattern.tokens)
        elif isinstance(pattern, PathPattern):
            self._add_path(pattern, rule)
        elif "*" in pattern.program:
            self._any_program.append((pattern, rule))
        else:
            shelves = self._programs.setdefault(pattern.program, _Shelves())
            shelves.add((pattern, rule), pattern.tokens)

    def _add_path(self, pattern: PathPattern, rule: Rule) -> None:
        self.paths.add((pattern, rule), pattern.tokens)
        if rule.decision is not Decision.ALLOW:
            for folder in ancestors(pattern.stem):
                self.below.setdefault(folder, []).append((pattern, rule))
            if not pattern.is_literal:
                self.wild.setdefault(pattern.stem, []).append((pattern, rule))

    def near_command(self, invocation: Invocation) -> list[tuple[CommandPattern, Rule]]:
        shelves = self._programs.get(invocation.program)
        if shelves is None:
            return self._any_program
        if None in invocation.argv:
            return shelves.entries + self._any_program
        words = [os.path.normpath(w) if w and "/" in w else w for w in invocation.words]
        return shelves.near([*words, *invocation.options, *invocation.argv]) + self._any_program

    def near_path(self, path: str) -> list[tuple[PathPattern, Rule]]:
        return self.paths.near(tokens_of(path))

    def near_host(self, host: str) -> list[tuple[HostPattern, Rule]]:
        return self.hosts.near(tokens_of(host.lower()))


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while (parent := os.path.dirname(path)) not in (path, ""):
        yield parent
        path = parent
