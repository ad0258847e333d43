"""Finds the rules on a path, and on what lies below it."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from ecluse.api.verdict import Decision
from ecluse.disk.paths import stamp
from ecluse.policy.rules.index import FolderRules, Rule, RuleIndex, ancestors
from ecluse.policy.rules.match import RESTRICTIONS, RuleMatch, doubted_kinds
from ecluse.policy.rules.patterns import WORKSPACE
from ecluse.policy.rules.transfers import tree_transfers
from ecluse_classifiers.analysis import (
    CHANGES,
    Access,
    Extent,
    PathEffect,
)
from ecluse_classifiers.files import FileSystem, Kind
from ecluse_classifiers.places import is_within

#: How many entries of a command's trees are searched for paths that rules name.
SEARCH_LIMIT = 50_000


class PathMatcher:
    """The path rules of one index, whose relative patterns start at `root`."""

    def __init__(self, index: RuleIndex, root: str) -> None:
        self._index = index
        self._root = root
        #: For each folder that `candidates` has read: its stamp, its folders, and what rules name.
        self._searched: dict[str, tuple[object, list[str], list[str]]] = {}

    def matches(
        self, effects: Sequence[PathEffect], files: FileSystem, masked: bool
    ) -> Iterator[RuleMatch]:
        allowance, fills_tree = iter(range(SEARCH_LIMIT)), False
        deleted = {effect.path for effect in effects if effect.access is Access.DELETE}
        for effect in effects:
            yield from self.direct_matches(effect)
            if effect.extent is not Extent.ONE:
                fills_tree |= effect.access is Access.WRITE
                # A move takes even the files that a sandbox hides to where no rule names them.
                is_moved = effect.access is Access.READ and effect.path in deleted
                yield from self._tree_matches(effect, files, masked and not is_moved, allowance)
        for source, target in tree_transfers(effects) if fills_tree else ():
            yield from self._arrival_matches(source, target, files, allowance)

    def direct_matches(self, effect: PathEffect) -> Iterator[RuleMatch]:
        for rule in self.rules_on(effect.path, effect.access):
            yield RuleMatch(rule, effect)
        if effect.named != effect.path:
            # An allowed name may be a symlink to anywhere.
            named = self.rules_on(effect.named, effect.access)
            yield from (RuleMatch(r, effect) for r in named if r.decision is not Decision.ALLOW)

    def rules_on(self, path: str, access: Access) -> list[Rule]:
        return [
            rule
            for form in self._forms(path)
            for pattern, rule in self._index.near_path(form)
            if access in pattern.accesses and pattern.covers(form)
        ]

    def _tree_matches(
        self, effect: PathEffect, files: FileSystem, masked: bool, allowance: Iterator[int]
    ) -> Iterator[RuleMatch]:
        """The bans and asks on what lies below a folder that is read or changed as a tree."""
        changing = effect.access in CHANGES
        certain = effect.extent is Extent.ALL and (changing or not masked)
        # `mv a b` brings b/c into being, and no mount can guard what does not exist yet.
        is_new = changing and files.kind(effect.path) is None
        decisions = doubted_kinds(masked and not certain and not is_new)
        anchored, wild = self._rules_below(effect, decisions)
        if changing:
            yield from (RuleMatch(rule, effect, certain or is_new) for rule in chain(*anchored))
        if not (sought := wild if changing else anchored + wild):
            return
        found: set[Rule] = set()
        for path in self._walk(effect.path, files):
            found.update(self.rules_on(path, effect.access))
            if next(allowance, None) is None:
                yield from (RuleMatch(rule, effect, certain=False) for rule in chain(*sought))
                break
        yield from (
            RuleMatch(rule, effect, certain) for rule in found if rule.decision in decisions
        )

    def _arrival_matches(
        self, source: str | None, target: PathEffect, files: FileSystem, allowance: Iterator[int]
    ) -> Iterator[RuleMatch]:
        """The bans and asks on the places where a tree's files land, which no mount guards yet."""
        anchored, wild = self._rules_below(target, RESTRICTIONS)
        if not anchored and not wild:
            return
        found: set[Rule] = set()
        for path in self._walk(target.path, files, source) if source else ():
            found.update(self.rules_on(path, Access.WRITE))
            if next(allowance, None) is None:
                source = None
                break
        yield from (RuleMatch(rule, target) for rule in found if rule.decision in RESTRICTIONS)
        if source is None:
            highest = min(chain(*anchored, *wild), key=lambda rule: (-rule.tier.rank, rule.id))
            reason = "The files that would be put there cannot all be checked beforehand."
            yield RuleMatch(
                replace(highest, decision=Decision.ASK, reason=reason, instead=""), target
            )

    def _rules_below(
        self, effect: PathEffect, decisions: Sequence[Decision]
    ) -> tuple[list[list[Rule]], list[list[Rule]]]:
        """Rules that are anchored below a folder, and those whose wildcards may reach below it."""
        keys = [(decision, effect.access) for decision in decisions]

        def pick(rules: FolderRules, folders: list[str]) -> list[list[Rule]]:
            tables = [rules[folder] for folder in folders if folder in rules]
            return [table[key] for table in tables for key in keys if key in table]

        folders = self._folder_forms(effect.path)
        above = [folder for form in folders for folder in ancestors(form)]
        return pick(self._index.below, folders), pick(self._index.wild, folders + above)

    def write_bans(self) -> Iterator[Rule]:
        bans = self._index.paths.every(Decision.DENY)
        return (rule for pattern, rule in bans if Access.WRITE in pattern.accesses)

    def candidates(self, files: FileSystem) -> Iterator[str]:
        """Paths among which are all that bans name. Bare names are sought in the workspace only."""
        for pattern, _ in self._index.paths.every(Decision.DENY):
            if pattern.is_literal:
                relative = pattern.glob.removeprefix(WORKSPACE)
                yield relative if relative == pattern.glob else self._root + relative
        starts = self._index.wild.keys()
        folders = [start for start in starts if start.startswith("/") and start != "/"]
        folders += [self._root] if starts else []
        searched = {}
        while folders:
            if (folder := folders.pop()) not in searched:
                _, below, named = searched[folder] = self._search(folder, files)
                folders += below
                yield from named
        self._searched = searched

    def _search(self, folder: str, files: FileSystem) -> tuple[object, list[str], list[str]]:
        """Every command needs this, so only a folder that has changed is read again."""
        now = stamp(folder)
        if (known := self._searched.get(folder)) and known[0] == now:
            return known
        entries = self._entries(folder, files, folder)
        named = [
            p for p in entries if self.rules_on(p, Access.READ) or self.rules_on(p, Access.DELETE)
        ]
        return now, [path for path in entries if entries[path] is Kind.FOLDER], named

    def _walk(self, top: str, files: FileSystem, source: str = "") -> Iterator[str]:
        """The entries below `top`, or those that it would get from the folder `source`."""
        folders = [top]
        while folders:
            folder = folders.pop()
            listed = source + folder[len(top) :] if source else folder
            for path, kind in self._entries(folder, files, listed).items():
                yield path
                if kind is Kind.FOLDER:
                    folders.append(path)

    def _entries(self, folder: str, files: FileSystem, listed: str) -> dict[str, Kind]:
        """By path. A folder in which no rule names anything is not read."""
        found = files.entries(listed) if self._leads_to_rule(folder) else None
        return {f"{folder.rstrip('/')}/{name}": kind for name, kind in (found or {}).items()}

    def _leads_to_rule(self, folder: str) -> bool:
        below, wild = self._index.below, self._index.wild
        return any(
            form in below or form in wild or not wild.keys().isdisjoint(ancestors(form))
            for form in self._folder_forms(folder)
        )

    def _folder_forms(self, folder: str) -> list[str]:
        """A folder above the workspace holds all that relative patterns name."""
        return [folder, WORKSPACE] if is_within(self._root, folder) else self._forms(folder)

    def _forms(self, path: str) -> list[str]:
        """The path as absolute patterns see it, and as relative ones do."""
        if self._root and is_within(path, self._root):
            return [path, WORKSPACE + path[len(self._root) :]]
        return [path]
