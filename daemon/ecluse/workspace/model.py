"""One workspace, as the classifier, the policy, the sandbox and the checkpoints all share it."""

import math
import threading
import time
from collections.abc import Collection
from weakref import WeakValueDictionary

from ecluse.workspace.classes import Classes
from ecluse.workspace.git import GitEnvironment
from ecluse.workspace.index import Index
from ecluse.workspace.survey import Survey, link_targets, take_survey
from ecluse_classifiers.blocking import about_to_block
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import Places, is_within

#: How many entries are searched in a folder that is looked at only once, and may be huge.
QUICK_LOOK = 20_000
#: How old an index that nothing watches may be, for the rare link that changes a path's class.
_LINKS_SECONDS = 2
_MOST_KEPT = 16


class _AnnouncedLock:
    """A reentrant lock that says when it is about to block."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            about_to_block()
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Workspace:
    """Thread-safe. An answer costs microseconds until something changes, and may then block."""

    #: Set by a process that lives on. Any other looks anew each time, which needs no quota.
    watches = False
    #: Lowered by a process that makes one decision and starts no sandbox.
    budget = math.inf

    def __init__(
        self,
        root: str,
        places: Places,
        git: GitEnvironment = (),
        skipped: Collection[str] = (),
        budget: float = math.inf,
    ) -> None:
        self.root, self.places = root, places
        self.git = git or (("HOME", places.home),)
        self._skipped, self._budget = skipped, budget
        self._is_watched = self.watches and budget == math.inf
        self._lock = _AnnouncedLock()
        self.last_shared = 0.0
        self._index = self._new_index(places.notable, is_deep=bool(places.added))
        self._refreshed = -math.inf
        self._survey = Survey(root)
        self._links: Collection[str] = ()
        self._survey_of = self._links_of = object()
        self._secret_names = object(), frozenset[str]()

    def classes(self) -> Classes:
        return Classes(self.root, self.places, self.git)

    def survey(self, at_once: bool = True) -> Survey:
        """The same object until something in it changes."""
        with self._lock:
            state = self._refresh(at_once)
            if state != self._survey_of or self._survey.is_stale():
                about_to_block()
                classes = self.classes()
                if self._index.shallow and classes.tracks_packages(self._index.found):
                    self._index = self._new_index(self._index.names.patterns, is_deep=True)
                    state = self._refresh(at_once=True)
                self._survey = take_survey(classes, self._index.found, self._index.is_watched)
                self._survey_of = state
            return self._survey

    def survey_below(self, folder: str) -> Survey:
        """One that is sure to be complete there."""
        survey = self.survey()
        if self._index.complete:
            return survey
        index = Index(folder, self._index.names.patterns, self._index.shallow, self._skipped)
        index.refresh()
        return take_survey(self.classes(), self._index.found | index.found, is_watched=False)

    def secret_link_targets(self) -> Collection[str]:
        """What the links with a secret's name lead to."""
        with self._lock:
            if (state := self._refresh(at_once=False)) != self._links_of:
                self._links, self._links_of = link_targets(self.classes(), self._index.found), state
            return self._links

    def secret_names(self) -> frozenset[str]:
        """The paths that are named like secrets. It asks no git, so it is sooner than a survey."""
        with self._lock:
            if (state := self._refresh(at_once=False)) != self._secret_names[0]:
                named = (p for p in self._index.found if self.places.may_be_secret(p, self.root))
                self._secret_names = state, frozenset(named)
            return self._secret_names[1]

    def events(self) -> int | None:
        """A new descriptor that is readable while changes wait, if the folder is watched."""
        return self._index.events()

    def named(self, patterns: Collection[str]) -> dict[str, Kind]:
        """Paths among which are all with these names, in installed packages too."""
        with self._lock:
            known = self._index.names.patterns
            if self._index.shallow or not set(known).issuperset(map(str.lower, patterns)):
                self._index = self._new_index([*known, *patterns], is_deep=True)
            self._refresh(at_once=True)
            return dict(self._index.found)

    def _new_index(self, patterns: Collection[str], is_deep: bool) -> Index:
        self._refreshed = -math.inf
        shallow = () if is_deep else self.places.packages
        return Index(self.root, patterns, shallow, self._skipped, self._is_watched, self._budget)

    def _refresh(self, at_once: bool) -> object:
        """Gives something that differs whenever the index does."""
        index, now = self._index, time.monotonic()
        may_wait = not at_once and self._is_watched and not index.is_watched
        if not may_wait or now - self._refreshed > _LINKS_SECONDS:
            index.refresh()
            self._refreshed = now
        return index, index.version


_in_use: WeakValueDictionary[object, Workspace] = WeakValueDictionary()
_recent: dict[object, Workspace] = {}
_registry_lock = threading.Lock()


def shared(
    root: str, places: Places, git: GitEnvironment = (), state_folder: str = ""
) -> Workspace:
    """The process's model of that folder. The last few are kept for the next session."""
    key = root, places.key, git, state_folder if is_within(state_folder, root) else ""
    if workspace := _recent.get(key):
        workspace.last_shared = time.monotonic()
        return workspace
    with _registry_lock:
        if (workspace := _in_use.get(key)) is None:
            workspace = _in_use[key] = Workspace(root, places, git, [key[-1]], Workspace.budget)
        workspace.last_shared = time.monotonic()
        _recent[key] = workspace
        if len(_recent) > _MOST_KEPT:
            del _recent[min(_recent, key=lambda each: _recent[each].last_shared)]
    return workspace


def forget_unused(seconds: float) -> None:
    """Gives back the memory and the watches of those that no session holds."""
    with _registry_lock:
        for key, workspace in list(_recent.items()):
            if time.monotonic() - workspace.last_shared > seconds:
                del _recent[key]
