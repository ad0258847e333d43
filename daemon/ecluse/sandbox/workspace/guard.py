"""Keeps a folder's survey current, and sets aside protected paths that commands create."""

import asyncio
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from ecluse.atomic import write_atomically
from ecluse.nofollow import open_parent
from ecluse.sandbox.access.grants import Grants
from ecluse.sandbox.model import Blocked, Obstacle, SandboxError
from ecluse.sandbox.workspace.index import Index
from ecluse.sandbox.workspace.paths import Identity, around, unlocked
from ecluse.sandbox.workspace.repository import Repository, harmful_parts
from ecluse.sandbox.workspace.survey import Survey, take_survey
from ecluse_classifiers.places import Places, is_within

_APPROVAL_SECONDS = 5
_YOUNG_SECONDS = 1
_CLOCK_SLACK = 0.05  # file times come from a coarser clock


class _Record(Struct, frozen=True):
    version: int
    hidden: list[bytes]


class Writer(Struct, eq=False):
    """A command that may change the folder, for as long as any of its processes lives."""

    grants: Grants
    keep_in: str  # where things are set aside
    report: Callable[[Blocked], None]
    since: float = 0
    #: What was next to each approved path, in the protected folder that holds it.
    neighbours: dict[str, set[str]] = {}


class Guard:
    """One for each folder, whichever sessions work in it."""

    def __init__(
        self,
        root: str,
        places: Places,
        record: str = "",
        skipped: Collection[str] = (),
        budget: float = math.inf,
    ) -> None:
        self.survey = Survey(root)
        self._root = root
        self._record = record
        self._index = Index(root, places, skipped, budget)
        self._once_hidden = _load(record)
        self._writers: list[Writer] = []
        self._approved: dict[str, float] = {}
        self._known: set[Identity] = set()
        self._absent: set[str] = set()
        self._settled: Survey | None = None  # the last survey with nothing unknown in it
        self._swept: Survey | None = None  # the last with nothing harmful in it
        self._is_stale = True  # stays so if a survey fails
        self._lock = asyncio.Lock()

    async def refresh(self, thorough: bool = False, patient: bool = False) -> None:
        """Brings the survey up to date, with nothing harmful and new left in it.

        A patient look spares what is so young that git may still be checking it out.
        """
        async with self._lock:
            self._is_stale |= thorough or self._index.is_stale() or self.survey.is_stale()
            if self._is_stale:
                await asyncio.to_thread(self._resurvey)
            if self._settled is self.survey or (patient and self._swept is self.survey):
                return
            if not (writers := list(self._writers)):
                self._accept_all()
                return
            for blocked in await asyncio.to_thread(self._sweep, writers, patient):
                for writer in writers:
                    writer.report(blocked)

    @contextmanager
    def watching(self, writer: Writer) -> Iterator[None]:
        """Enter it straight after `refresh`. New paths are the writer's doing until it is left."""
        writer.since = time.time() - _CLOCK_SLACK
        approved = writer.grants.protected
        for folder in (*self.survey.named, *self.survey.controls) if approved else ():
            if os.path.basename(folder) != ".git" and any(is_within(p, folder) for p in approved):
                writer.neighbours[folder] = set(around(folder, approved))
        self._writers.append(writer)
        try:
            yield
        finally:
            self._writers.remove(writer)

    def approve(self, path: str) -> None:
        """A file request is about to create this path."""
        if self._writers and is_within(path, self._root):
            # A new dictionary, since a sweep may be reading the old one in its thread.
            self._approved = {**self._approved, path: time.monotonic() + _APPROVAL_SECONDS}

    def close(self) -> None:
        self._index.close()

    def _resurvey(self) -> None:
        self._is_stale = True
        self.survey = take_survey(self._root, self._index, self._once_hidden)
        hidden = {path for path in self._once_hidden if os.path.isdir(path)} | {*self.survey.hidden}
        if self._record and hidden != self._once_hidden:
            os.makedirs(os.path.dirname(self._record), 0o700, exist_ok=True)
            record = _Record(1, sorted(map(os.fsencode, hidden)))
            write_atomically(self._record, msgspec.msgpack.encode(record))
        self._once_hidden, self._is_stale = hidden, False

    def _accept_all(self) -> None:
        survey = self._settled = self.survey
        self._approved = {}
        self._known = {*survey.named.values(), *survey.controls.values()}
        self._absent = {path for path, key in survey.referenced.items() if key is None}

    def _sweep(self, writers: list[Writer], patient: bool) -> list[Blocked]:
        approved = [path for path, until in self._approved.items() if until > time.monotonic()]
        approved += [path for writer in writers for path in writer.grants.protected]
        harmful = list(dict.fromkeys(self._harmful(writers, approved)))
        if not self._index.complete:  # then a path may be new only to the index
            since = min(writer.since for writer in writers)
            harmful = [path for path in harmful if _changed_at(path) >= since]
        if patient and any(abs(time.time() - _changed_at(p)) < _YOUNG_SECONDS for p in harmful):
            return []
        blocked = [self._set_aside(path, writers[-1].keep_in) for path in harmful]
        if blocked:
            self._resurvey()  # what has appeared meanwhile is for the next sweep
            return blocked
        self._swept = self.survey
        if self._known.issuperset([*self.survey.named.values(), *self.survey.controls.values()]):
            self._settled = self.survey
        return []

    def _harmful(self, writers: list[Writer], approved: list[str]) -> Iterator[str]:
        survey = self.survey
        for path, key in survey.named.items():
            if key in self._known:
                continue
            if os.path.basename(path) == ".git":
                yield from self._harmful_repository(path, approved)
            elif (parts := around(path, approved)) and not self._came_by_git(path, writers):
                yield from parts
            else:
                self._known.add(key)
        # Approving `git init` approves a repository, not whatever other code puts in it.
        inner = [path for path in approved if os.path.basename(path) != ".git"]
        for path, key in survey.controls.items():
            if key not in self._known and self._was_writable(path, writers):
                yield from (part for p in harmful_parts(path) for part in around(p, inner))
            else:
                self._known.add(key)
        for path in filter(survey.referenced.get, self._absent):
            if not self._came_by_git(path, writers):
                yield from around(path, approved)
        for writer in writers:
            for folder, before in writer.neighbours.items():
                yield from (path for path in around(folder, approved) if path not in before)

    def _harmful_repository(self, dot_git: str, approved: list[str]) -> list[str]:
        """A new repository keeps its history. It may not lead to somebody else's."""
        repository = Repository.at(os.path.dirname(dot_git))
        if is_within(repository.git_folder, self._root):
            leads_out = not is_within(repository.common_folder, self._root)
            return [f"{repository.git_folder}/commondir"] if leads_out else []
        vouched_for = repository.is_linked or repository.worktree != self._root
        trusted = vouched_for and repository in self.survey.repositories
        return [] if trusted or dot_git in approved else [dot_git]

    def _came_by_git(self, path: str, writers: list[Writer]) -> bool:
        """Whether a checkout brought it, from a commit that no unknown code can have made."""
        repository = self.survey.repository_of(path)
        if repository is None:
            return False
        if repository.worktree == self._root:
            shared = any(each.grants.change_git and each.grants.shared_with for each in writers)
            if shared or not self._is_known(f"{self._root}/.git"):
                return False
        return repository.is_committed(path)

    def _was_writable(self, control: str, writers: list[Writer]) -> bool:
        if any(each.grants.change_git or each.grants.protected for each in writers):
            return True
        return not any(
            self._is_known(f"{each.worktree}/.git")
            and self._is_known(f"{each.common_folder}/config")
            and is_within(control, each.common_folder)
            for each in self.survey.repositories
        )

    def _is_known(self, path: str) -> bool:
        key = self.survey.named.get(path) or self.survey.controls.get(path)
        return key is None or key in self._known

    def _set_aside(self, path: str, keep_in: str) -> Blocked:
        try:
            with unlocked(self._root, path), open_parent(path) as (parent, name):
                fate = (
                    f"it was moved to {_move_away(f'/proc/self/fd/{parent}/{name}', path, keep_in)}"
                )
        except OSError as error:
            fate = f"it could not be moved away ({error.strerror}), so check it"
        message = (
            f"{path} appeared while a command could write there. It decides what runs outside "
            f"the sandbox, so {fate}. To keep it, move it back once no command is running, or ask "
            f"with the grant write:{path}."
        )
        return Blocked(Obstacle.SET_ASIDE, path, message, f"write:{path}")


def _move_away(handle: str, path: str, keep_in: str) -> str:
    try:
        os.makedirs(keep_in, 0o700, exist_ok=True)
        place = os.path.join(tempfile.mkdtemp(prefix="", dir=keep_in), os.path.basename(path))
        shutil.move(handle, place)
    except OSError:  # as with a full disk; under another name it is harmless too
        suffix = f".set-aside-{os.urandom(4).hex()}.sample"
        os.rename(handle, handle + suffix)
        return path + suffix
    return place


def _changed_at(path: str) -> float:
    with suppress(OSError):
        return os.lstat(path).st_ctime
    return 0


def _load(record: str) -> set[str]:
    """The paths that earlier sandboxes hid."""
    try:
        with open(record, "rb") as file:
            stored = msgspec.msgpack.decode(file.read(), type=_Record)
    except FileNotFoundError:
        return set()
    except msgspec.DecodeError as error:
        raise SandboxError(f"{record} is damaged ({error}); delete it") from error
    if stored.version != 1:
        raise SandboxError(f"{record} has version {stored.version}, which this Ecluse cannot read")
    return set(map(os.fsdecode, stored.hidden))
