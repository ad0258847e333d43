"""Finds the rules on a path, and on what lies below it."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, product

from msgspec.structs import replace

from ecluse.api.verdict import Decision
from ecluse.policy.rules.index import FolderRules, Rule, RuleIndex, ancestors
from ecluse.policy.rules.match import RESTRICTIONS, RuleMatch, doubted_kinds
from ecluse.policy.rules.patterns import WORKSPACE
from ecluse.policy.rules.transfers import tree_transfers
from ecluse.workspace.model import Workspace, shared
from ecluse.workspace.worktrees import counterparts
from ecluse_classifiers.analysis import (
    CHANGES,
    Access,
    Extent,
    PathEffect,
)
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.files import FileSystem, Kind, walk
from ecluse_classifiers.places import Names, is_within

#: How many entries of a command's trees are searched for paths that rules name.
SEARCH_LIMIT = 200_000


class PathMatcher:
    """The path rules of one index, whose relative patterns start at `root`.

    The repository's other worktrees hold the same files, so its bans and asks start there too.
    """

    def __init__(self, index: RuleIndex, root: str) -> None:
        self._index = index
        self._root = root
        self._other_roots: list[str] = []

    def _find_other_roots(self) -> None:
        if self._root and self._has_relative_restrictions:
            self._other_roots = counterparts(self._root)

    @cached_property
    def _has_relative_restrictions(self) -> bool:
        patterns = self._index.paths.every(*RESTRICTIONS)
        return any(pattern.glob.startswith(WORKSPACE) for pattern, _ in patterns)

    def matches(
        self, effects: Sequence[PathEffect], files: FileSystem, masked: bool
    ) -> Iterator[RuleMatch]:
        self._find_other_roots()
        allowance, fills_tree = [SEARCH_LIMIT], False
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
        own = self._forms(path)
        return [
            rule
            for form in (*own, *self._other_forms(path))
            for pattern, rule in self._index.near_path(form)
            if access in pattern.accesses and pattern.covers(form)
            if rule.decision is not Decision.ALLOW or form in own
        ]

    def _tree_matches(
        self, effect: PathEffect, files: FileSystem, masked: bool, allowance: list[int]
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
        paths = self._named_below(effect.path, files, allowance)
        found = {rule for path in paths for rule in self.rules_on(path, effect.access)}
        if allowance[0] < 0:
            yield from (RuleMatch(rule, effect, certain=False) for rule in chain(*sought))
        yield from (
            RuleMatch(rule, effect, certain) for rule in found if rule.decision in decisions
        )

    def _arrival_matches(
        self, source: str | None, target: PathEffect, files: FileSystem, allowance: list[int]
    ) -> Iterator[RuleMatch]:
        """The bans and asks on the places where a tree's files land, which no mount guards yet."""
        anchored, wild = self._rules_below(target, RESTRICTIONS)
        if not anchored and not wild:
            return
        paths = self._named_below(target.path, files, allowance, source) if source else ()
        found = {rule for path in paths for rule in self.rules_on(path, Access.WRITE)}
        yield from (RuleMatch(rule, target) for rule in found if rule.decision in RESTRICTIONS)
        if source is None or allowance[0] < 0:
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

    def read_rules_in(self, folder: str) -> list[tuple[str, Rule]]:
        """The bans and asks on reading that may reach into a folder, each with its last name."""
        found = []
        near = (r for r in self._other_roots if is_within(r, folder) or is_within(folder, r))
        roots = self._root, *near
        for (pattern, rule), root in product(self._index.paths.every(*RESTRICTIONS), roots):
            stem = pattern.stem.replace(WORKSPACE, root, pattern.stem[0] != "/")
            is_near = is_within(stem, folder) or (
                is_within(folder, stem) and not pattern.is_literal
            )
            if Access.READ in pattern.accesses and is_near:
                found.append((pattern.last_name, rule))
        return found

    def candidates(self, workspace: Workspace, further: Sequence[Workspace] = ()) -> Iterator[str]:
        """Paths among which are all that bans name. Bare names are sought only in these folders."""
        self._find_other_roots()
        roots = self._root, *self._other_roots
        names: dict[str, set[str]] = defaultdict(set)
        for pattern, _ in self._index.paths.every(Decision.DENY):
            relative = pattern.glob.removeprefix(WORKSPACE)
            is_relative = relative != pattern.glob
            starts = roots if is_relative else ("",)
            if pattern.is_literal:
                yield from (start + relative for start in starts)
            elif "**" in relative.split("/"):
                is_ours = is_relative or is_within(pattern.stem, self._root) or pattern.stem == "/"
                names[self._root if is_ours else pattern.stem].add(pattern.last_name)
            else:
                about_to_block()
                for start in starts:
                    whole = glob.escape(start) + relative.replace("[^", "[!")
                    yield from glob.iglob(whole, include_hidden=True)
        for folder, patterns in names.items():
            model = workspace if folder == workspace.root else shared(folder, workspace.places)
            for each in (model, *(further if model is workspace else ())):
                yield from each.named(patterns)

    def _named_below(
        self, top: str, files: FileSystem, allowance: list[int], source: str = ""
    ) -> Iterator[str]:
        """The entries below `top`, or those that it would get from the folder `source`, at which
        a rule may begin. Each entry seen is taken from the allowance."""

        def entries(folder: str) -> dict[str, Kind] | None:
            listed = source + folder[len(top) :] if source else folder
            return files.entries(listed) if self._leads_to_rule(folder) else None

        for folder, found in walk(top, entries, lambda _: True):
            yield from (f"{folder.rstrip('/')}/{name}" for name in self._last_names.among(found))
            allowance[0] -= len(found)
            if allowance[0] < 0:
                return

    @cached_property
    def _last_names(self) -> Names:
        patterns = self._index.paths.every(*RESTRICTIONS)
        return Names({pattern.last_name for pattern, _ in patterns})

    def _leads_to_rule(self, folder: str) -> bool:
        below, wild = self._index.below, self._index.wild
        return any(
            form in below or form in wild or not wild.keys().isdisjoint(ancestors(form))
            for form in self._folder_forms(folder)
        )

    def _folder_forms(self, folder: str) -> list[str]:
        """A folder above the workspace holds all that relative patterns name."""
        if is_within(self._root, folder):
            return [folder, WORKSPACE]
        holds_one = any(is_within(root, folder) for root in self._other_roots)
        return [*self._forms(folder), *([WORKSPACE] if holds_one else self._other_forms(folder))]

    def _other_forms(self, path: str) -> list[str]:
        return [
            WORKSPACE + path[len(root) :] for root in self._other_roots if is_within(path, root)
        ]

    def _forms(self, path: str) -> list[str]:
        """The path as absolute patterns see it, and as relative ones do."""
        if self._root and is_within(path, self._root):
            return [path, WORKSPACE + path[len(self._root) :]]
        return [path]
