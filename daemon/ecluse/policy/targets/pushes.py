"""The references that a push may change on its remote, by git's rules for refspecs."""

from functools import reduce
from operator import or_

from ecluse.policy.targets.context import TargetContext
from ecluse.policy.targets.git_view import GitView
from ecluse.policy.targets.model import COMPUTED, OPAQUE, POSSIBLY_ANY, Targets
from ecluse_classifiers.analysis import Invocation
from ecluse_classifiers.facts import GitSettings
from ecluse_classifiers.programs.schema import LookupKeys

BRANCHES, _TAGS = "refs/heads/", "refs/tags/"
CURRENT = ("HEAD", "@")
_EVERY_BRANCH, _EVERYTHING = Targets((f"{BRANCHES}*",)), Targets(("refs/*",))
_EVERY_TAG = Targets((f"{_TAGS}*",))


def refspecs_of(call: Invocation) -> tuple[str | None, ...]:
    return call.words[call.subcommands + 1 :]


def pushed(
    keys: LookupKeys, around: TargetContext, view: GitView
) -> tuple[Targets, set[str] | None]:
    """The references, and the names of the remote. None is a remote that is not known."""
    push = _Push(around, view, is_plumbing=keys.reader == "send-pack")
    found = push.targets()
    remotes = {push.remote()}
    for branch, is_before in around.changes(keys.changed_by):
        if branch and push.is_file(branch):
            continue
        later = _Push(around, view, push.is_plumbing, branch, is_lost=branch is None)
        selected = later.targets()
        remotes.add(later.remote())
        if selected != found:
            found = (selected | found.perhaps()) if is_before else (found | selected.perhaps())
    return found, None if None in remotes else {*filter(None, remotes)}


class _Push:
    def __init__(
        self,
        around: TargetContext,
        view: GitView,
        is_plumbing: bool,
        branch: str | None = None,
        is_lost: bool = False,
    ) -> None:
        """`is_lost`: another command changes the branch or the settings in an unknown way."""
        self.is_plumbing = is_plumbing
        self._around = around
        self._call = around.invocation
        self._repository = view.repository
        self._branch = branch
        self._settings = GitSettings() if is_lost else view.settings
        self._unknown = COMPUTED if is_lost else view.unknown

    @property
    def branch(self) -> str:
        if self._branch is None:
            self._branch = self._repository.branch() if self._repository else ""
        return self._branch

    def is_file(self, name: str) -> bool:
        """Whether `git checkout NAME` restores a file, and so selects no branch."""
        path = self._around.path(name)
        is_branch = self._repository is not None and bool(self._repository.references(name))
        return path is not None and self._around.exists(path) and not is_branch

    def remote(self) -> str | None:
        call, settings = self._call, self._settings
        if len(call.words) > call.subcommands:
            return call.words[call.subcommands]
        if "--repo" in call.options:
            named = (each[7:] for each in call.options if each.startswith("--repo="))
            return next(named, None)
        if self._unknown:
            return None
        own = f"branch.{self.branch}"
        chosen = (f"{own}.pushremote", "remote.pushdefault", f"{own}.remote")
        keys = (key for key in settings.last if key.startswith("remote.") and key.endswith(".url"))
        known = [key[7:-4] for key in keys]
        return next(
            filter(None, map(settings.get, chosen)), known[0] if len(known) == 1 else "origin"
        )

    def targets(self) -> Targets:
        options = self._call.options
        if "--mirror" in options:
            return _EVERYTHING
        found = [_EVERY_TAG] if "--tags" in options else []
        found += [_EVERY_BRANCH] if "--all" in options else []
        found += [OPAQUE] if "--stdin" in options else []
        words = iter(refspecs_of(self._call))
        for word in words:
            if word == "tag" and (name := next(words, "tag")) is not None:
                word = f"{_TAGS}{name}:{_TAGS}{name}"
            elif word == "tag":
                word = None
            found.append(COMPUTED if word is None else self._named(word))
        if self._call.words[self._call.subcommands : self._call.subcommands + 1] == (None,):
            found.append(POSSIBLY_ANY if found else COMPUTED)  # it may be several words
        found = found or [self._by_default()]
        found += [_EVERYTHING] if self._is_mirror() else []
        found += [_EVERY_TAG.perhaps()] if "--follow-tags" in options else []
        return reduce(or_, found)

    def _is_mirror(self) -> bool:
        value = self._settings.get(f"remote.{self.remote()}.mirror", "false")
        return value.lower() not in ("false", "no", "off", "0")

    def _named(self, refspec: str) -> Targets:
        """A refspec on the command line, which the settings complete if it names no destination."""
        source = refspec.removeprefix("+")
        if "--delete" in self._call.options and not any(map(_has_colon, refspecs_of(self._call))):
            return self._destination(source, source)
        if ":" in source or "*" in source or source in CURRENT or self.is_plumbing:
            return self._plain(source)
        if self._unknown:
            return Targets((_full(source),)) | self._unknown
        mapped = reduce(or_, map(self._mapped, self._local(source).items()))
        # Git passes over the settings for a name with `+`, though its manual does not say so.
        return mapped if source == refspec else mapped | self._plain(source)

    def _local(self, name: str) -> dict[str, str]:
        """The references of that name, each with the one that it stands for. It may be new."""
        found = self._repository.references(name) if self._repository else {}
        return found or {_full(name): _full(name)}

    def _mapped(self, reference: tuple[str, str]) -> Targets:
        name, real = reference
        for refspec in self._settings.all(f"remote.{self.remote()}.push"):
            source, _, destination = refspec.removeprefix("+").partition(":")
            if destination and (mapped := _through(source, destination, name)):
                return self._destination(name, mapped)
        merged = self._settings.all(f"branch.{name.removeprefix(BRANCHES)}.merge")
        if self._default() in ("upstream", "tracking") and len(merged) == 1:
            return self._destination(name, merged[0])
        return Targets((real,))

    def _plain(self, refspec: str) -> Targets:
        source, colon, destination = refspec.removeprefix("+").rpartition(":")
        if not colon:
            source, destination = destination, ""
        if source.startswith("^"):
            return Targets()
        if not source and not destination:
            return _EVERY_BRANCH  # all that both sides have
        if "*" in source:
            pattern = destination or source
            return Targets((pattern,)) if pattern.startswith("refs/") else _EVERYTHING
        if destination:
            return self._destination(source, destination)
        if self._unknown:
            return self._unknown if source in CURRENT else Targets((_full(source),)) | self._unknown
        if source in CURRENT:
            return Targets((BRANCHES + self.branch,) if self.branch else ())
        return Targets(tuple(self._local(source).values()))

    def _destination(self, source: str, name: str) -> Targets:
        """A short name is whichever reference the remote has by that name, or else a new one."""
        if name.startswith("refs/"):
            return Targets((name,))
        names = {BRANCHES + name, _full(name)}
        local = (each for word in {source, name} if word for each in self._local(word))
        if any(each.startswith(_TAGS) for each in local):
            names.add(_TAGS + name)
        return Targets(tuple(sorted(names)))

    def _default(self) -> str:
        return "matching" if self.is_plumbing else self._settings.get("push.default", "simple")

    def _by_default(self) -> Targets:
        if self._unknown:
            return self._unknown
        if refspecs := self._settings.all(f"remote.{self.remote()}.push"):
            return reduce(or_, map(self._plain, refspecs))
        if self._default() == "matching":
            return _EVERY_BRANCH
        if self._default() == "nothing" or not self.branch:
            return Targets()
        merged = self._settings.all(f"branch.{self.branch}.merge")
        if self._default() in ("upstream", "tracking") and merged:
            return self._destination(self.branch, merged[0])
        return Targets((BRANCHES + self.branch,))


def _has_colon(refspec: str | None) -> bool:
    return refspec is not None and ":" in refspec


def _full(name: str) -> str:
    if name.startswith("refs/"):
        return name
    return f"refs/{name}" if name.startswith(("heads/", "tags/")) else BRANCHES + name


def _through(source: str, destination: str, name: str) -> str | None:
    """Where a configured refspec sends a reference, if it has anything to say of it."""
    start, star, end = source.partition("*")
    if not star:
        return destination if source == name else None
    if len(name) < len(start + end) or not name.startswith(start) or not name.endswith(end):
        return None
    return destination.replace("*", name[len(start) : len(name) - len(end)], 1)
