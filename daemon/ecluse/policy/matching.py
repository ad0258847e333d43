"""Finds the rules that an analysis matches."""

import re
from collections.abc import Iterator

from ecluse.policy.match import Match
from ecluse.policy.patterns import WORKSPACE, Fit
from ecluse.policy.rules import Rule, RuleIndex, ancestors
from ecluse.policy.verdict import Decision
from ecluse_classifiers.analysis import (
    CHANGES,
    Access,
    Analysis,
    Extent,
    Flag,
    Invocation,
    PathEffect,
    Resource,
    Use,
)
from ecluse_classifiers.files import FileSystem, Kind
from ecluse_classifiers.places import is_within

#: How many entries of a tree are searched for a path that a rule names.
SEARCH_LIMIT = 50_000

_GIT_FLAGS = (Flag.GIT_COMMIT, Flag.GIT_PUSH, Flag.GIT_DISCARD, Flag.GIT_WRITE)


class Matcher:
    """One index of rules, whose relative paths start at `root`."""

    def __init__(self, index: RuleIndex, root: str) -> None:
        self._index = index
        self._root = root

    def matches(self, analysis: Analysis, files: FileSystem, masked: bool) -> Iterator[Match]:
        """With `masked`, a sandbox hides what may not be read from whatever reads a whole tree."""
        index = self._index
        for invocation in analysis.invocations:
            yield from self._command_matches(invocation)
        if index.flags:
            yield from self._flag_matches(analysis)
        if index.hosts.entries:
            for use in analysis.uses:
                if use.resource is Resource.HOST:
                    yield from self.host_matches(use)
        if index.paths.entries:
            for effect in analysis.paths:
                yield from self.path_matches(effect)
                if effect.extent is not Extent.ONE:
                    yield from self._tree_matches(effect, files, masked)

    def _command_matches(self, invocation: Invocation) -> Iterator[Match]:
        for pattern, rule in self._index.near_command(invocation):
            if rule.decision is Decision.ALLOW:
                if pattern.allows(invocation):
                    yield Match(rule, invocation)
            elif (fit := pattern.restricts(invocation)) is not Fit.NO:
                yield Match(rule, invocation, fit is Fit.YES)

    def _flag_matches(self, analysis: Analysis) -> Iterator[Match]:
        by_flag = self._index.flags
        for finding in analysis.findings:
            yield from (Match(rule, finding) for rule in by_flag.get(finding.flag, ()))
        for call in analysis.invocations:
            if call.program == "git" and call.words[:1] == (None,):
                rules = (rule for flag in _GIT_FLAGS for rule in by_flag.get(flag, ()))
                yield from (Match(rule, call, certain=False) for rule in rules)

    def host_matches(self, use: Use) -> Iterator[Match]:
        if use.name is None:
            yield from (Match(rule, use, certain=False) for _, rule in self._index.hosts.entries)
            return
        for pattern, rule in self._index.near_host(use.name):
            if (fit := pattern.fit(use.name)) is not Fit.NO:
                yield Match(rule, use, fit is Fit.YES)

    def path_matches(self, effect: PathEffect) -> Iterator[Match]:
        for rule in self.rules_on(effect.path, effect.access):
            yield Match(rule, effect)
        if effect.named != effect.path:
            # An allowed name may be a symlink to anywhere.
            named = self.rules_on(effect.named, effect.access)
            yield from (Match(r, effect) for r in named if r.decision is not Decision.ALLOW)

    def rules_on(self, path: str, access: Access) -> list[Rule]:
        return [
            rule
            for form in self._forms(path)
            for pattern, rule in self._index.near_path(form)
            if access in pattern.accesses and pattern.covers(form)
        ]

    def _tree_matches(self, effect: PathEffect, files: FileSystem, masked: bool) -> Iterator[Match]:
        """The bans and asks on what lies below a folder that is read or changed as a tree."""
        changing = effect.access in CHANGES
        certain = effect.extent is Extent.ALL and (changing or not masked)
        anchored, wild = self._rules_below(effect.path, effect.access)
        if changing:  # whether or not it exists yet: `mv a b` brings b/c into being
            yield from (Match(rule, effect, certain) for rule in anchored)
        wanted = wild if changing else anchored | wild
        if masked and not certain:
            wanted = {rule for rule in wanted if rule.decision is Decision.ASK}
        for count, path in enumerate(self._walk(effect.path, files) if wanted else ()):
            found = wanted.intersection(self.rules_on(path, effect.access))
            yield from (Match(rule, effect, certain) for rule in found)
            wanted = wanted - found if found else wanted
            if not wanted or count == SEARCH_LIMIT:
                yield from (Match(rule, effect, certain=False) for rule in wanted)
                return

    def _rules_below(self, folder: str, access: Access) -> tuple[set[Rule], set[Rule]]:
        """Rules that are anchored below a folder, and those whose wildcards may reach below it."""
        index, forms = self._index, self._forms(folder)
        anchored = [entry for form in forms for entry in index.below.get(form, ())]
        starts = [start for form in forms for start in (form, *ancestors(form))]
        if self._is_above_root(folder):
            anchored += index.below.get(WORKSPACE, ())
            starts.append(WORKSPACE)
        wild = [entry for start in starts for entry in index.wild.get(start, ())]
        return (
            {rule for pattern, rule in anchored if access in pattern.accesses},
            {rule for pattern, rule in wild if access in pattern.accesses},
        )

    def candidates(self, files: FileSystem) -> Iterator[str]:
        """Paths among which are all that bans name. Bare names are sought in the workspace only."""
        for pattern, rule in self._index.paths.entries:
            if rule.decision is Decision.DENY and pattern.is_literal:
                yield re.sub(f"^{WORKSPACE}", lambda _: self._root, pattern.glob)
        starts = self._index.wild.keys()
        if starts:
            yield from self._walk(self._root, files)
        for start in starts:
            if start.startswith("/") and start != "/":
                yield from self._walk(start, files)

    def _walk(self, top: str, files: FileSystem) -> Iterator[str]:
        """The entries below `top`, without entering folders in which no rule names anything."""
        folders = [top]
        while folders:
            folder = folders.pop()
            if self._leads_to_rule(folder):
                for name, kind in (files.entries(folder) or {}).items():
                    path = f"{folder.rstrip('/')}/{name}"
                    yield path
                    if kind is Kind.FOLDER:
                        folders.append(path)

    def _leads_to_rule(self, folder: str) -> bool:
        below, wild = self._index.below, self._index.wild
        forms = [WORKSPACE, folder] if self._is_above_root(folder) else self._forms(folder)
        return any(
            form in below or form in wild or not wild.keys().isdisjoint(ancestors(form))
            for form in forms
        )

    def _is_above_root(self, folder: str) -> bool:
        return folder != self._root and is_within(self._root, folder)

    def _forms(self, path: str) -> list[str]:
        """The path as absolute patterns see it, and as relative ones do."""
        if self._root and is_within(path, self._root):
            return [path, WORKSPACE + path[len(self._root) :]]
        return [path]
