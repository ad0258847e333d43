"""Turns one policy file into rules, and tries the rules on their own examples."""

import hashlib
import os
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from msgspec import Struct

from ecluse.api.verdict import Decision, Mode, PolicySource, Tier
from ecluse.limits import NAMES, UNLIMITED, LimitError
from ecluse.policy.loading.documents import Document, DocumentError
from ecluse.policy.loading.examples import example_faults
from ecluse.policy.loading.exports import export_fault
from ecluse.policy.loading.schema import AllowEntry, GrantEntry, PolicyDocument, RuleEntry, listed
from ecluse.policy.loading.shapes import Keys, did_you_mean, folded
from ecluse.policy.rules.conditions import Scope, StandingGrant
from ecluse.policy.rules.index import WAIVED, Pattern, Rule
from ecluse.policy.rules.patterns import (
    WORKSPACE,
    CommandPattern,
    ExactPattern,
    HostPattern,
    PathPattern,
    PatternError,
    place_pattern,
    require_visible,
    split_command,
    tool_invocation,
)
from ecluse_classifiers.analysis import CHANGES, Access, Flag, Invocation
from ecluse_classifiers.places import Places
from ecluse_classifiers.programs import Catalogue
from ecluse_classifiers.programs.arguments import unknown_invocation

_SUBJECTS = ("command", "flag", "path", "host", "tool")
_LONGEST_REVISION = 100  # it stands in every entry of the audit trail
_ACCESSES = {
    "list": {Access.LIST},
    "read": {Access.READ},
    "write": CHANGES,
    "delete": {Access.DELETE},
}


class Source(Struct, frozen=True):
    """A file that policy is read from."""

    path: str
    tier: Tier
    required: bool = True
    root_owned: bool = False
    only_tightens: bool = False
    is_stored: bool = True  # a session's own rules are in no file


class PolicyFile(Struct, frozen=True, eq=False):
    source: Source
    document: Document
    settings: PolicyDocument
    programs: Catalogue  # what its commands were read with
    rules: tuple[Rule, ...]
    ignored: tuple[Rule, ...]  # the allow rules of a file that can only tighten
    grants: tuple[StandingGrant, ...] = ()

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def tier(self) -> Tier:
        return self.source.tier


def source_of(path: str, tier: Tier, text: str, revision: str = "") -> PolicySource:
    digest = hashlib.sha256(text.encode()).hexdigest()
    return PolicySource(os.path.abspath(path), tier, digest, revision)


def load(source: Source, text: str, programs: Catalogue, home: str) -> PolicyFile:
    """Raises DocumentError with the problems of the settings, or else of every rule."""
    document = Document(source.path, text)
    settings = document.parse(PolicyDocument)
    wrong_settings = chain(_setting_faults(settings), _audit_faults(settings))
    if problems := [document.problem(*fault) for fault in wrong_settings]:
        raise DocumentError(*problems)
    places = cache(lambda: places_of([settings], home))
    faults: list[tuple[Keys, str]] = []
    rules: list[Rule] = []
    ids: set[str | None] = set()
    tables = [("ban", Decision.DENY), ("ask", Decision.ASK), ("allow", Decision.ALLOW)]
    for kind, decision in tables:
        for position, entry in enumerate(getattr(settings, kind)):
            if entry.id and entry.id in ids:
                faults.append(((kind, position, "id"), f"the id `{entry.id}` is used twice"))
            ids.add(entry.id)
            try:
                rules.append(_rule(entry, decision, position, source, programs, home))
            except PatternError as error:
                faults.append(((kind, position, *_subjects(entry)[:1]), str(error)))
                continue
            if entry.match or entry.not_match:
                wrong = example_faults(entry, rules[-1], places(), programs)
                faults += [((kind, position, key), message) for key, message in wrong]
    grants: list[StandingGrant] = []
    for position, table in enumerate(settings.grant):
        try:
            grants += _grants(table, position, source, home)
        except PatternError as error:
            faults.append((("grant", position), str(error)))
    if faults:
        raise DocumentError(*(document.problem(keys, message) for keys, message in faults))
    kept = [r for r in rules if r.decision is not Decision.ALLOW or not source.only_tightens]
    ignored = tuple(rules[len(kept) :])  # the allow rules come last
    standing = () if source.only_tightens else tuple(grants)
    return PolicyFile(source, document, settings, programs, tuple(kept), ignored, standing)


def _grants(entry: GrantEntry, position: int, source: Source, home: str) -> list[StandingGrant]:
    scope = Scope(_workspaces(entry.workspace, home), last_day=entry.expires)
    names = _texts("grants", entry.grants)
    return [StandingGrant(name, scope, source.path, position, entry.reason) for name in names]


def _workspaces(value: str | tuple[str, ...] | None, home: str) -> tuple[PathPattern, ...]:
    texts = _texts("workspace", value)
    patterns = tuple(each for text in texts for each in PathPattern.parse(text, frozenset(), home))
    if any(pattern.glob.startswith(WORKSPACE) for pattern in patterns):
        raise PatternError("a `workspace` starts with `/`, `~/` or `**/`, or is a folder's name")
    return patterns


def _texts(key: str, value: str | tuple[str, ...] | None) -> list[str]:
    for text in listed(value):
        require_visible(text)
        if not text.strip():
            raise PatternError(f"`{key}` is empty")
    return [text.strip() for text in listed(value)]


def places_of(settings: Sequence[PolicyDocument], home: str) -> Places:
    secret = [place_pattern(path) for each in settings for path in each.secret_paths]
    protected = [place_pattern(path) for each in settings for path in each.protected_paths]
    return Places(home, secret, protected)


def _setting_faults(settings: PolicyDocument) -> Iterator[tuple[Keys, str]]:
    if not settings.modes:
        yield ("modes",), "at least one mode must be permitted"
    for name, value in settings.limits.items():
        try:
            UNLIMITED.updated({folded(name): value})
        except LimitError as error:
            unknown = f"unknown limit `{name}`{did_you_mean(name, NAMES)}"
            yield ("limits", name), str(error) if folded(name) in NAMES else unknown
    if len({*map(folded, settings.limits)}) < len(settings.limits):
        yield ("limits",), "a limit is given twice"
    for registry in settings.registries or ():
        try:
            HostPattern(registry)
        except PatternError as error:
            yield ("registries",), f"`{registry}`: {error}"
    for key in ("secret_paths", "protected_paths"):
        for path in getattr(settings, key):
            try:
                place_pattern(path)
            except PatternError as error:
                yield (key,), f"`{path}`: {error}"


def _audit_faults(settings: PolicyDocument) -> Iterator[tuple[Keys, str]]:
    if settings.default_mode is Mode.SKIP:
        yield ("default_mode",), "skip is never the default mode"
    if len(settings.revision) > _LONGEST_REVISION:
        yield ("revision",), f"a revision has at most {_LONGEST_REVISION} characters"
    for position, entry in enumerate(settings.export):
        if fault := export_fault(entry):
            yield ("export", position), fault


def _subjects(entry: RuleEntry) -> list[str]:
    return [key for key in _SUBJECTS if getattr(entry, key) is not None]


def _rule(
    entry: RuleEntry,
    decision: Decision,
    position: int,
    source: Source,
    programs: Catalogue,
    home: str,
) -> Rule:
    subjects = _subjects(entry)
    if len(subjects) != 1:
        found = f", not {' and '.join(subjects)}" if subjects else ""
        raise PatternError(f"a rule needs exactly one of {', '.join(_SUBJECTS)}{found}")
    named = ", ".join(listed(getattr(entry, subjects[0])))
    texts = _texts(subjects[0], getattr(entry, subjects[0]))
    allow = entry if isinstance(entry, AllowEntry) else AllowEntry()
    if entry.access is not None and entry.path is None:
        raise PatternError("`access` goes with `path`")
    if entry.exact and entry.command is None:
        raise PatternError("`exact` goes with `command`")
    if Flag.UNPARSED in allow.waive:
        raise PatternError("`unparsed` cannot be waived")
    accesses = [entry.access] if isinstance(entry.access, str) else entry.access
    return Rule(
        id=entry.id or named,
        decision=decision,
        tier=source.tier,
        reason=" ".join(entry.reason.split()),
        instead=" ".join(entry.instead.split()),
        patterns=tuple(
            p for text in texts for p in _patterns(entry, text, accesses, programs, home)
        ),
        waives=WAIVED.union(allow.waive) if allow.waive else WAIVED,
        profile=folded(allow.profile),
        file=source.path,
        position=position,
        subject=f"{subjects[0]} {named}" + (f" ({', '.join(accesses)})" if accesses else ""),
        scope=Scope(_workspaces(entry.workspace, home), last_day=entry.expires),
    )


def _patterns(
    entry: RuleEntry, text: str, accesses: Sequence[str] | None, programs: Catalogue, home: str
) -> Sequence[Pattern]:
    if entry.command:
        kind = ExactPattern if entry.exact else CommandPattern
        return [kind(named) for named in _readings(text, programs)]
    if entry.path:
        if accesses == []:
            raise PatternError("`access` is empty; leave it out to mean any access")
        meant = frozenset(access for name in accesses or _ACCESSES for access in _ACCESSES[name])
        return list(PathPattern.parse(text, meant, home))
    if entry.host:
        return [HostPattern(text)]
    return [entry.flag or CommandPattern(tool_invocation(text))]


def _readings(text: str, programs: Catalogue) -> list[Invocation]:
    words = split_command(text)
    program = os.path.basename(words[0])
    readings = [programs.read(words)]
    if (recased := _recased(words, programs)) != words:
        readings.append(programs.read(recased))
    if "/" in words[0] and programs.find(program):
        # A path such as `./gradlew` is first a file that is run, and only then a known program.
        readings.append(unknown_invocation(program, words))
    return readings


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
