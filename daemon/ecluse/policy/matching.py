"""Finds the rules that an analysis matches."""

from collections.abc import Iterator, Sequence
from itertools import chain
from os.path import basename

from ecluse.paths import stamp
from ecluse.policy.match import Match
from ecluse.policy.patterns import WORKSPACE, Fit
from ecluse.policy.rules import FolderRules, Rule, RuleIndex, ancestors
from ecluse.policy.verdict import Decision
from ecluse_classifiers.analysis import (
    CHANGES,
    SHELL,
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
from ecluse_classifiers.programs.arguments import unknown_invocation
from ecluse_classifiers.values import UNKNOWN

#: How many entries of a command's trees are searched for paths that rules name.
SEARCH_LIMIT = 50_000

_MOST_RUNNER_WORDS = 32
_GIT_FLAGS = (Flag.GIT_COMMIT, Flag.GIT_PUSH, Flag.GIT_DISCARD, Flag.GIT_WRITE)


class Matcher:
    """One index of rules, whose relative paths start at `root`."""

    def __init__(self, index: RuleIndex, root: str) -> None:
        self._index = index
        self._root = root
        #: For each folder that `candidates` has read: its stamp, its folders, and what rules name.
        self._searched: dict[str, tuple[object, list[str], list[str]]] = {}

    def matches(self, analysis: Analysis, files: FileSystem, masked: bool) -> Iterator[Match]:
        """With `masked`, the full sandbox will hide banned paths and check each exec."""
        index, doubted = self._index, _doubted(masked)
        for invocation in analysis.invocations:
            yield from self._command_matches(invocation, doubted)
        for script in _interpreted_scripts(analysis):
            found = self._command_matches(script, doubted)
            yield from (match for match in found if match.rule.decision is not Decision.ALLOW)
        if index.flags:
            yield from self._flag_matches(analysis)
        if index.hosts:
            for use in analysis.uses:
                if use.resource is Resource.HOST:
                    yield from self.host_matches(use, doubted)
        if index.paths:
            allowance = iter(range(SEARCH_LIMIT))
            for effect in analysis.paths:
                yield from self.path_matches(effect)
                if effect.extent is not Extent.ONE:
                    yield from self._tree_matches(effect, files, masked, allowance)

    def _command_matches(
        self, invocation: Invocation, doubted: Sequence[Decision]
    ) -> Iterator[Match]:
        for pattern, rule in self._index.near_command(invocation, doubted):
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

    def host_matches(self, use: Use, doubted: Sequence[Decision] = ()) -> Iterator[Match]:
        if use.name is None:
            every = self._index.hosts.every(*doubted)
            yield from (Match(rule, use, certain=False) for _, rule in every)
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

    def _tree_matches(
        self, effect: PathEffect, files: FileSystem, masked: bool, allowance: Iterator[int]
    ) -> Iterator[Match]:
        """The bans and asks on what lies below a folder that is read or changed as a tree."""
        changing = effect.access in CHANGES
        certain = effect.extent is Extent.ALL and (changing or not masked)
        # `mv a b` brings b/c into being, and no mount can guard what does not exist yet.
        is_new = changing and files.kind(effect.path) is None
        decisions = _doubted(masked and not certain and not is_new)
        anchored, wild = self._rules_below(effect, decisions)
        if changing:
            yield from (Match(rule, effect, certain or is_new) for rule in chain(*anchored))
        if not (sought := wild if changing else anchored + wild):
            return
        found: set[Rule] = set()
        for path in self._walk(effect.path, files):
            found.update(self.rules_on(path, effect.access))
            if next(allowance, None) is None:
                yield from (Match(rule, effect, certain=False) for rule in chain(*sought))
                break
        yield from (Match(rule, effect, certain) for rule in found if rule.decision in decisions)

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

    def host_bans(self) -> Iterator[Rule]:
        return (rule for _, rule in self._index.hosts.every(Decision.DENY))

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
        entries = self._entries(folder, files)
        named = [
            p for p in entries if self.rules_on(p, Access.READ) or self.rules_on(p, Access.DELETE)
        ]
        return now, [path for path in entries if entries[path] is Kind.FOLDER], named

    def _walk(self, top: str, files: FileSystem) -> Iterator[str]:
        folders = [top]
        while folders:
            for path, kind in self._entries(folders.pop(), files).items():
                yield path
                if kind is Kind.FOLDER:
                    folders.append(path)

    def _entries(self, folder: str, files: FileSystem) -> dict[str, Kind]:
        """By path. A folder in which no rule names anything is not read."""
        found = files.entries(folder) if self._leads_to_rule(folder) else None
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


def _doubted(masked: bool) -> Sequence[Decision]:
    """The kinds of rule for which a possible match matters: a sandbox settles bans by itself."""
    return (Decision.ASK,) if masked else (Decision.ASK, Decision.DENY)


def _interpreted_scripts(analysis: Analysis) -> Iterator[Invocation]:
    """`bash deploy.sh now` as `deploy.sh now`, which is how a rule names it."""
    for finding in analysis.findings:
        if finding.flag is Flag.RUNS_CODE and finding.targets and finding.invocation != SHELL:
            runner, name = analysis.invocations[finding.invocation], basename(finding.targets[0])
            for index, word in enumerate(runner.argv[1:_MOST_RUNNER_WORDS], 1):
                if word and basename(word) == name:
                    argv = [UNKNOWN if each is None else each for each in runner.argv[index:]]
                    yield unknown_invocation(name, argv, runner.span, SHELL, runner.script)
