"""Turns one policy file into rules, and tries the rules on their own examples."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from msgspec import Struct

from ecluse.api.verdict import Decision, Mode, PolicySource, Tier
from ecluse.limits import NAMES, UNLIMITED, LimitError
from ecluse.policy.loading.documents import Document, DocumentError
from ecluse.policy.loading.examples import example_faults
from ecluse.policy.loading.exports import export_fault
from ecluse.policy.loading.rules import RuleReader, subjects_of
from ecluse.policy.loading.schema import PolicyDocument
from ecluse.policy.loading.shapes import Keys, did_you_mean, folded
from ecluse.policy.rules.conditions import StandingGrant
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.patterns import (
    HostPattern,
    PatternError,
    place_pattern,
)
from ecluse_classifiers.places import Places
from ecluse_classifiers.programs import Catalogue

_LONGEST_REVISION = 100  # it stands in every entry of the audit trail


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
    reader = RuleReader(source.path, source.tier, programs, home)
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
                rules.append(reader.rule(entry, decision, position))
            except PatternError as error:
                faults.append(((kind, position, *subjects_of(entry)[:1]), str(error)))
                continue
            if entry.match or entry.not_match:
                wrong = example_faults(entry, rules[-1], places(), programs)
                faults += [((kind, position, key), message) for key, message in wrong]
    grants: list[StandingGrant] = []
    for position, table in enumerate(settings.grant):
        try:
            grants += reader.grants(table, position)
        except PatternError as error:
            faults.append((("grant", position), str(error)))
    if faults:
        raise DocumentError(*(document.problem(keys, message) for keys, message in faults))
    kept = [r for r in rules if r.decision is not Decision.ALLOW or not source.only_tightens]
    ignored = tuple(rules[len(kept) :])  # the allow rules come last
    standing = () if source.only_tightens else tuple(grants)
    return PolicyFile(source, document, settings, programs, tuple(kept), ignored, standing)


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
