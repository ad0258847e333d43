"""Tries a rule's `cwd`, `target`, `package` and `unless` on what its subject has matched.

Targets and packages are looked for only here, so a command pays for them only if a rule asks.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from ecluse.api.verdict import Decision
from ecluse.policy.packages.installs import Install, installers
from ecluse.policy.rules.conditions import Narrowing, covered
from ecluse.policy.rules.index import Rule
from ecluse.policy.rules.match import Fact, RuleMatch
from ecluse.policy.rules.patterns import WORKSPACE, CommandPattern, Fit, glob_fits, globs_overlap
from ecluse.policy.targets.context import TargetContext
from ecluse.policy.targets.model import Doubt, NamedTargets, Targets, is_redirected
from ecluse.policy.targets.pushes import CURRENT
from ecluse.policy.targets.resolving import Resolved, resolve
from ecluse_classifiers.analysis import SHELL, Analysis, Invocation
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import is_within


class _Hit(NamedTuple):
    """That a condition holds, or may, and what to tell the agent of it."""

    doubt: Doubt = Doubt.NONE
    note: str = ""


_SURE, _PERHAPS = _Hit(), _Hit(Doubt.POSSIBLE)


class Inspection:
    """One analysis, and what has been found out about its invocations. `root` is the policy's."""

    def __init__(self, analysis: Analysis, context: Context, root: str) -> None:
        self._analysis, self._context, self._root = analysis, context, root
        self._resolved: dict[int, tuple[Invocation, Resolved | None]] = {}
        self._installs: dict[int, Install] | None = None
        self._packages: dict[int, dict[str, str]] = {}

    @property
    def installs(self) -> dict[int, Install]:
        """By the identity of their invocations."""
        # Not a cached_property, whose lock in Python 3.11 would make all sessions wait for one.
        if self._installs is None:
            calls = self._analysis.invocations
            self._installs = {
                id(calls[index]): Install(name, self._around(calls[index]))
                for index, name in installers(self._analysis).items()
            }
        return self._installs

    def resolved(self, call: Invocation) -> Resolved | None:
        if id(call) not in self._resolved:
            # Kept along with the answer, so that no other object can get its identity.
            self._resolved[id(call)] = call, resolve(self._around(call))
        return self._resolved[id(call)][1]

    def narrowed(self, match: RuleMatch, named: NamedTargets | None = None) -> RuleMatch | None:
        """What is left of a match. `named` are the targets in the words of the rule's command."""
        rule, call = match.rule, self._call_of(match.fact)
        if rule.decision is Decision.ALLOW:
            return match if self._allows(rule, call, named) else None
        if not match.certain and call and call.words[:1] == (None,):
            return match  # not even its subcommand is known
        hits = [self._by_words(named, call)] if named and call else []
        exceptions = []
        for narrowing in (each.narrowing for each in rule.unless):
            hit = self._place(narrowing, call)
            if hit == _SURE and (narrowing.targets or narrowing.packages):
                exceptions.append(narrowing)
            elif hit:
                hits.append(None if hit == _SURE else _PERHAPS)
        if None not in hits:
            hits.append(self._restricts(rule.narrowing, call, exceptions))
        if None in hits:
            return None
        doubt, note = max(filter(None, hits))
        is_certain = match.certain and not doubt
        return RuleMatch(rule, match.fact, is_certain, doubt=doubt, note=note)

    def _around(self, call: Invocation) -> TargetContext:
        return TargetContext(call, self._analysis, self._context)

    def _call_of(self, fact: Fact) -> Invocation | None:
        if isinstance(fact, Invocation):
            return fact
        return None if fact.invocation == SHELL else self._analysis.invocations[fact.invocation]

    def _place(self, narrowing: Narrowing, call: Invocation | None) -> _Hit | None:
        """Whether it is one of the commands, and runs in one of the folders."""
        if narrowing.commands and not (call and self._is_among(call, narrowing.commands)):
            return None
        if narrowing.feeders and not (call and self._is_fed(call, narrowing.feeders)):
            return None
        if not narrowing.folders:
            return _SURE
        if call is None or (cwd := self._around(call).cwd) is None:
            return _PERHAPS
        inside = WORKSPACE + cwd[len(self._root) :] if is_within(cwd, self._root) else ""
        return _SURE if any(covered(form, narrowing.folders) for form in (cwd, inside)) else None

    def _is_fed(self, call: Invocation, feeders: Iterable[CommandPattern]) -> bool:
        calls, wrappers, inner = self._analysis.invocations, set(), call
        while inner.parent != SHELL:
            wrappers.add(id(inner := calls[inner.parent]))
        flow = calls[call.fed_from :] if call.fed_from != SHELL else ()
        earlier = takewhile(lambda other: other is not call, flow)
        others = [other for other in earlier if id(other) not in wrappers]
        return any(each.restricts(other) is Fit.YES for each in feeders for other in others)

    def _is_among(self, call: Invocation, commands: Iterable[CommandPattern]) -> bool:
        return any(each.names(call) and self._keeps_to(each, call) for each in commands)

    def _keeps_to(self, pattern: CommandPattern, call: Invocation) -> bool:
        return pattern.targets is None or self._stays_with(pattern.targets, call)

    def _restricts(
        self, narrowing: Narrowing, call: Invocation | None, exceptions: Sequence[Narrowing] = ()
    ) -> _Hit | None:
        """For bans and asks: whether any of its targets or packages is named and not excepted."""
        place = self._place(narrowing, call)
        if place is None:
            return None
        hit: _Hit | None = _SURE
        if narrowing.packages or (not narrowing.targets and any(e.packages for e in exceptions)):
            hit = self._by_package(narrowing, call, exceptions)
        elif narrowing.targets or exceptions:
            found = self.resolved(call) if call else None
            excepted = [pattern for each in exceptions for pattern in each.targets]
            if found:
                further = found.targets.further if narrowing.targets else ()
                hits = (
                    _by_target(t, narrowing.targets, excepted) for t in (found.targets, *further)
                )
                hit = min(filter(None, hits), key=lambda each: bool(each.doubt), default=None)
            elif narrowing.targets:
                hit = None
        return hit and _Hit(max(hit.doubt, place.doubt), hit.note)

    def _by_package(
        self, narrowing: Narrowing, call: Invocation | None, exceptions: Sequence[Narrowing]
    ) -> _Hit | None:
        install, wanted = self.installs.get(id(call)), narrowing.packages
        if install is None:
            return None if wanted else _SURE
        if wanted and wanted.ecosystems.isdisjoint([install.name, install.ecosystem.carries]):
            return None
        if id(call) not in self._packages:
            self._packages[id(call)] = install.packages()
        packages = self._packages[id(call)]
        for package in wanted.among(packages) if wanted else packages:
            if not any(each.packages and each.packages.covers(package) for each in exceptions):
                file = packages[package]
                is_quotable = file not in install.listed.values() or (wanted and package in wanted)
                name = f"`{package}`" if is_quotable else "a package"
                return _Hit(note=f"It installs {name}{file and f', which {file} lists'}.")
        if install.doubt:
            return _Hit(install.doubt, "Not all of its packages can be known; name each one.")
        return None

    def _by_words(self, named: NamedTargets, call: Invocation) -> _Hit | None:
        """A ban on `git push origin main` is one on pushing there, however that is said."""
        found = self.resolved(call)
        hit = _by_target(found.targets, named.names, ()) if found else None
        if found is None or hit is None:
            return None
        fits = [glob_fits(named.remote, remote) for remote in found.remotes or ()]
        if named.remote != "*" and fits and not any(fits):
            return None
        is_remote_sure = named.remote == "*" or (bool(fits) and all(fits))
        return hit if is_remote_sure and not hit.doubt else _PERHAPS

    def _allows(self, rule: Rule, call: Invocation | None, named: NamedTargets | None) -> bool:
        """Whether all that it acts on is known, and is named by the rule."""
        narrowing = rule.narrowing
        if any(self._restricts(each.narrowing, call) for each in rule.unless):
            return False
        if self._place(narrowing, call) != _SURE:
            return False
        if call is None:
            return not narrowing.targets and not narrowing.packages
        if named and not self._stays_with(named, call):
            return False
        if narrowing.targets:
            found = self.resolved(call)
            if not found or found.is_redirected or not _all_in(found.targets, narrowing.targets):
                return False
        if narrowing.packages:
            install = self.installs.get(id(call))
            asked = install.registered() if install else None
            return bool(asked) and all(map(narrowing.packages.covers, asked or ()))
        return True

    def _stays_with(self, named: NamedTargets, call: Invocation) -> bool:
        if is_redirected(call, named.redirections):
            return False
        if (call.words, call.options) == named.whole and "*" not in "".join(named.names):
            return True  # it has no later words
        found, names = self.resolved(call), list(named.names)
        if not set(names).isdisjoint(CURRENT) and (cwd := self._around(call).cwd):
            repository = self._context.facts.repository(cwd)
            names += [repository.branch()] if repository else []
        return found is not None and _all_in(found.targets, names)


def _in_full(patterns: Iterable[str], targets: Targets) -> list[str]:
    return [each if each.startswith("refs/") else targets.prefix + each for each in patterns]


def _all_in(targets: Targets, patterns: Iterable[str]) -> bool:
    names, full = targets.sure + targets.possible, _in_full(patterns, targets)
    is_known = bool(names) and not targets.doubt
    return is_known and all(any(glob_fits(each, name) for each in full) for name in names)


def _by_target(targets: Targets, patterns: Sequence[str], excepted: Sequence[str]) -> _Hit | None:
    """With no patterns, any target that is not excepted."""
    wanted, spared = _in_full(patterns, targets) or ["*"], _in_full(excepted, targets)

    def first(names: Iterable[str]) -> str:
        met = (name for name in names if any(globs_overlap(name, each) for each in wanted))
        name = next((n for n in met if not any(glob_fits(each, n) for each in spared)), "")
        return name.removeprefix(targets.prefix)

    if name := first(targets.sure):
        if "*" in name:
            return _Hit(note=f"It acts on every {targets.noun} that fits `{name}`.")
        return _Hit(note=f"It acts on the {targets.noun} `{name}`.")
    if targets.doubt > Doubt.POSSIBLE:
        return _Hit(targets.doubt, f"Its {targets.noun} cannot be known; name it in the command.")
    if (name := first(targets.possible)) or targets.doubt:
        return _Hit(Doubt.POSSIBLE, name and f"It may act on the {targets.noun} `{name}`.")
    return None
