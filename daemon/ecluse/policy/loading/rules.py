"""Turns one table of a policy file into a rule or into grants. Each raises PatternError."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ecluse.api.verdict import Decision, Tier
from ecluse.policy.loading.schema import (
    AllowEntry,
    GrantEntry,
    RuleEntry,
    UnlessEntry,
    listed,
)
from ecluse.policy.loading.shapes import folded
from ecluse.policy.packages.patterns import PackagePattern
from ecluse.policy.rules.conditions import Exemption, Narrowing, Scope, StandingGrant
from ecluse.policy.rules.index import WAIVED, Pattern, Rule
from ecluse.policy.rules.patterns import (
    WORKSPACE,
    CommandPattern,
    ExactPattern,
    HostPattern,
    PathPattern,
    PatternError,
    require_visible,
    split_command,
    tool_invocation,
)
from ecluse.policy.targets.resolving import has_targets, named_targets, overriding_options
from ecluse_classifiers.analysis import CHANGES, Access, Flag, Invocation
from ecluse_classifiers.programs import Catalogue
from ecluse_classifiers.programs.arguments import unknown_invocation

_SUBJECTS = ("command", "flag", "path", "host", "tool")
# These narrow a command or a flag, or stand alone.
_OBJECTS = ("target", "package")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")
_ACCESSES = {
    "list": {Access.LIST},
    "read": {Access.READ},
    "write": CHANGES,
    "delete": {Access.DELETE},
}


def subjects_of(entry: RuleEntry) -> list[str]:
    """The keys that say what it matches."""
    return _given(entry, _SUBJECTS) or _given(entry, _OBJECTS)


def _given(entry: RuleEntry | UnlessEntry, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if getattr(entry, key) is not None]


def _texts(entry: RuleEntry | UnlessEntry | GrantEntry, key: str) -> tuple[str, ...]:
    for text in listed(getattr(entry, key)):
        require_visible(text)
        if not text.strip():
            raise PatternError(f"`{key}` is empty")
    return tuple(text.strip() for text in listed(getattr(entry, key)))


class RuleReader(Struct, frozen=True):
    path: str
    tier: Tier
    programs: Catalogue
    home: str

    def grants(self, entry: GrantEntry, position: int) -> list[StandingGrant]:
        scope = Scope(self._workspaces(entry), last_day=entry.expires)
        names = _texts(entry, "grants")
        return [StandingGrant(name, scope, self.path, position, entry.reason) for name in names]

    def rule(self, entry: RuleEntry, decision: Decision, position: int) -> Rule:
        _require_fitting_keys(entry, decision)
        subject = subjects_of(entry)[0]
        texts = _texts(entry, subject)
        allow = entry if isinstance(entry, AllowEntry) else AllowEntry()
        patterns = tuple(each for text in texts for each in self._patterns(entry, text, decision))
        for text in texts if entry.command and any(_names_target(entry)) else ():
            if not any(has_targets(each, self.programs) for each in self._readings(text)):
                raise PatternError(f"Ecluse knows of no target for `{text}`")
        return Rule(
            id=entry.id or ", ".join(listed(getattr(entry, subject))),
            decision=decision,
            tier=self.tier,
            reason=" ".join(entry.reason.split()),
            instead=" ".join(entry.instead.split()),
            patterns=patterns,
            waives=WAIVED.union(allow.waive) if allow.waive else WAIVED,
            profile=folded(allow.profile),
            file=self.path,
            position=position,
            subject=_description(entry),
            scope=Scope(self._workspaces(entry), last_day=entry.expires),
            narrowing=self._narrowing(entry, feeders=self._commands(entry, "input_from", decision)),
            unless=tuple(map(self._exemption, entry.exemptions)),
            is_trial=not entry.enforce,
        )

    def _exemption(self, entry: UnlessEntry) -> Exemption:
        scope = Scope(
            self._workspaces(entry), _texts(entry, "user"), _texts(entry, "group"), entry.until
        )
        hosts = tuple(map(HostPattern, _texts(entry, "host")))
        narrowing = self._narrowing(
            entry, commands=self._commands(entry, "command", Decision.ALLOW)
        )
        return Exemption(scope, narrowing, hosts)

    def _commands(
        self, entry: RuleEntry | UnlessEntry, key: str, read_as: Decision
    ) -> tuple[CommandPattern, ...]:
        readings = (each for text in _texts(entry, key) for each in self._readings(text))
        return tuple(next(self._command_patterns(each, False, read_as)) for each in readings)

    def _narrowing(
        self, entry: RuleEntry | UnlessEntry, **commands: tuple[CommandPattern, ...]
    ) -> Narrowing:
        packages = PackagePattern(_texts(entry, "package")) if entry.package else None
        return Narrowing(self._folders(entry, "cwd"), _texts(entry, "target"), packages, **commands)

    def _workspaces(self, entry: RuleEntry | UnlessEntry | GrantEntry) -> tuple[PathPattern, ...]:
        patterns = self._folders(entry, "workspace")
        if any(pattern.glob.startswith(WORKSPACE) for pattern in patterns):
            raise PatternError(
                "a `workspace` starts with `/`, `~/` or `**/`, or is a folder's name"
            )
        return patterns

    def _folders(
        self, entry: RuleEntry | UnlessEntry | GrantEntry, key: str
    ) -> tuple[PathPattern, ...]:
        texts = _texts(entry, key)
        return tuple(p for text in texts for p in PathPattern.parse(text, frozenset(), self.home))

    def _patterns(self, entry: RuleEntry, text: str, decision: Decision) -> Iterator[Pattern]:
        if entry.command:
            for named in self._readings(text):
                yield from self._command_patterns(named, entry.exact, decision)
        elif entry.path:
            names = _accesses(entry) or _ACCESSES
            meant = frozenset(access for name in names for access in _ACCESSES[name])
            yield from PathPattern.parse(text, meant, self.home)
        elif entry.host:
            yield HostPattern(text)
        elif entry.tool:
            yield CommandPattern(tool_invocation(text))
        elif entry.flag:
            yield entry.flag

    def _command_patterns(
        self, named: Invocation, exact: bool, decision: Decision
    ) -> Iterator[CommandPattern]:
        """Where its words name a target, an allow keeps to that, and a ban follows it."""
        kind = ExactPattern if exact else CommandPattern
        targets = named_targets(named, self.programs)
        if decision is Decision.ALLOW:
            yield kind(named, targets, overriding_options(named, self.programs))
            return
        yield kind(named)
        if targets and not exact:
            yield CommandPattern(targets.rest, targets)

    def _readings(self, text: str) -> list[Invocation]:
        words, programs = split_command(text), self.programs
        program = os.path.basename(words[0])
        readings = [programs.read(words)]
        if (recased := _recased(words, programs)) != words:
            readings.append(programs.read(recased))
        if (at_home := [_HOME.sub(lambda _: self.home, word) for word in words]) != words:
            readings.append(programs.read(at_home))  # as the shell will have expanded it
        if "/" in words[0] and programs.find(program):
            # A path such as `./gradlew` is first a file that is run, and only then a known program.
            readings.append(unknown_invocation(program, words))
        return readings


def _names_target(entry: RuleEntry) -> Iterator[bool]:
    return (each.target is not None for each in _tables(entry))


def _tables(entry: RuleEntry) -> list[RuleEntry | UnlessEntry]:
    return [entry, *entry.exemptions]


def _accesses(entry: RuleEntry) -> Sequence[str]:
    return [entry.access] if isinstance(entry.access, str) else entry.access or ()


def _require_fitting_keys(entry: RuleEntry, decision: Decision) -> None:
    subjects = subjects_of(entry)
    if len(subjects) != 1:
        found = f", not {' and '.join(subjects)}" if subjects else ""
        raise PatternError(f"a rule needs exactly one of {', '.join(_SUBJECTS + _OBJECTS)}{found}")
    if entry.access is not None and entry.path is None:
        raise PatternError("`access` goes with `path`")
    if entry.access == []:
        raise PatternError("`access` is empty; leave it out to mean any access")
    if entry.exact and entry.command is None:
        raise PatternError("`exact` goes with `command`")
    if isinstance(entry, AllowEntry) and Flag.UNPARSED in entry.waive:
        raise PatternError("`unparsed` cannot be waived")
    if not entry.enforce and decision is Decision.ALLOW:
        raise PatternError("only a ban or an ask rule can be on trial")
    if entry.input_from and (entry.command is None or decision is Decision.ALLOW):
        raise PatternError("`input_from` goes with the `command` of a ban or an ask rule")
    if subjects == ["target"] and decision is Decision.ALLOW:
        raise PatternError("an allow rule with a `target` needs a `command` too")
    _require_fitting_conditions(entry, subjects[0])


def _require_fitting_conditions(entry: RuleEntry, subject: str) -> None:
    tables = _tables(entry)
    if len({key for table in tables for key in _given(table, _OBJECTS)}) > 1:
        raise PatternError("a rule is about targets or about packages, not both")
    narrowing = [key for table in tables for key in _given(table, ("cwd", *_OBJECTS))]
    narrowing += [key for table in entry.exemptions for key in _given(table, ("command",))]
    if narrowing and subject in ("path", "host", "tool"):
        raise PatternError(f"`{narrowing[0]}` does not go with `{subject}`")
    for table in entry.exemptions:
        if table == UnlessEntry():
            raise PatternError("`unless` is empty")
        if table.host and subject != "host":
            raise PatternError("`unless` takes `host` only in a rule on hosts")


def _description(entry: RuleEntry) -> str:
    """What it matches, as the file says it."""

    def said(table: RuleEntry | UnlessEntry, keys: Sequence[str]) -> str:
        values = ((key, getattr(table, key)) for key in _given(table, keys))
        return "; ".join(f"{k} {', '.join(v) if isinstance(v, tuple) else v}" for k, v in values)

    text = said(entry, (*_SUBJECTS, *_OBJECTS))
    parts = [f"{text} ({', '.join(_accesses(entry))})" if entry.access else text]
    parts.append(said(entry, ("input_from", "cwd", "workspace", "expires")))
    parts += [f"unless {said(table, table.__struct_fields__)}" for table in entry.exemptions]
    return "; ".join(filter(None, parts))


def _recased(words: list[str], programs: Catalogue) -> list[str]:
    """`Git Push` as `git push`. Capitals in the other words may or may not be meant."""
    lowered = [word.lower() for word in words]
    if lowered == words or "/" in words[0] or not programs.find(lowered[0]):
        return words
    typed, meant = programs.read(words), programs.read(lowered)
    if programs.find(words[0]) and typed.subcommands >= meant.subcommands:
        return words
    known = 1 + meant.subcommands
    if words[known:] != lowered[known:]:
        raise PatternError(
            f"letter case counts in a command; did you mean `{shlex.join(lowered)}`?"
        )
    return lowered
