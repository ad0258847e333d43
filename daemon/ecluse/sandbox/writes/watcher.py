"""Judges one command's writes, in the listener's thread, and has those that go ahead recorded."""

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from msgspec import Struct

from ecluse.api.jobs import Blocked, Level, Obstacle
from ecluse.disk.nofollow import open_parent
from ecluse.disk.paths import between, descendants
from ecluse.sandbox.model import (
    Activity,
    Bans,
    Command,
    Guarded,
    Intent,
    NotKeptError,
    PathBans,
    RefusedError,
)
from ecluse.sandbox.mounts.mount import MountKind
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.process.notifications import CURRENT_FOLDER, Found, HeldCall
from ecluse.sandbox.writes.activity import Writers
from ecluse.sandbox.writes.calls import EXCHANGE, Verb, WriteCall, decode
from ecluse.sandbox.writes.links import HardLinks, separate
from ecluse.sandbox.writes.memory import WriteMemory
from ecluse.sandbox.writes.protection import Effect, Protection, Substitute
from ecluse.sandbox.writes.secrets import Secrets
from ecluse.sandbox.writes.space import Space
from ecluse.workspace.git import GitError
from ecluse.workspace.model import Workspace
from ecluse_classifiers.analysis import Access
from ecluse_classifiers.places import Names, Places, is_within

_FRESH_SECONDS = 0.25  # how long a change of the bans can take to reach a running command
_KINDS = {Verb.MAKE_FOLDER: stat.S_IFDIR, Verb.SYMLINK: stat.S_IFLNK}
_INTENTS = {
    **dict.fromkeys((Verb.MODE, Verb.OWNER, Verb.ATTRIBUTE), Intent.ATTRIBUTES),
    Verb.TIMES: Intent.TIMES,
    Verb.REMOVE: Intent.REMOVE,
}
_IN_PLACE = (Verb.OPEN, Verb.MODE, Verb.OWNER, Verb.ATTRIBUTE)
_LISTING = os.R_OK | os.X_OK
_ENDED = Activity(frozenset(), frozenset())


class Surroundings(Struct, frozen=True):
    """What a command's writes are judged against."""

    view: View
    model: Workspace
    guarded: Sequence[Guarded]
    bans: Bans
    memory: WriteMemory
    scratch: str
    #: The paths that are masked as secrets by now.
    masked: Callable[[], Collection[str]]
    pids: Callable[[], list[int]]
    #: Ends the command, from any thread.
    stop: Callable[[Blocked], object]


class _Folder(Struct, gc=False):
    """How the paths in one folder are treated."""

    is_writable: bool = False
    #: Writes reach the host at the same path.
    is_real: bool = False
    is_recorded: bool = False
    #: It is the session's own, as its /tmp is.
    is_private: bool = False
    protection: Protection | None = None
    secrets: Secrets | None = None
    #: Even a path with an ordinary name needs a closer look here.
    is_special: bool = False


class WriteWatcher:
    def __init__(self, command: Command, around: Surroundings) -> None:
        self._command, self._around = command, around
        self._recorder = command.recorder
        self._writers = Writers(around.pids)
        self._notable = _notable(around.model.places)
        self._folders: dict[str, _Folder] = {}
        self._guards: dict[int, tuple[Protection, Secrets | None]] = {}
        self._bans: PathBans | None = None
        self._fresh_until = 0.0
        self._is_unchecked = False
        self._lock = threading.Lock()
        self.space = Space([around.model.root, around.scratch])
        #: When it last wrote.
        self.last_write = 0.0
        if self._recorder is not None:
            self._recorder.activity = self._writers.activity

    def catch_up(self, held: HeldCall) -> None:
        """Its thread's last call has ended. What that wrote is checked before anything uses it."""
        self._writers.calls.pop(held.pid, None)
        if self._is_unchecked:
            self._look_at_written(self._writers.activity())

    def judge(self, held: HeldCall) -> int | Substitute | None:
        """None lets the call go ahead, and a number is its error. Raises RefusedError."""
        self.catch_up(held)
        if (call := decode(held)) is None:
            return None
        path = call.target.path
        if call.verb is Verb.READ:
            if secrets := self._folder_of(path).secrets:
                secrets.check_read(path, call.target.status)
            return None
        if error := call.certain_error():
            return error
        if call.changes_nothing():
            return None
        if (now := time.monotonic()) > self._fresh_until:
            self._bans, self._fresh_until = self._around.bans.on_writes(), now + _FRESH_SECONDS
            self.space.left()
        self.last_write = now
        with self._lock:
            try:
                return self._judge_write(call)
            except RefusedError:
                call.raise_plainer_error()
                raise
            except NotKeptError as error:
                message = f"{path} was not changed, since {error}. A person can accept that loss."
                refusal = Blocked(Obstacle.PATH, path, message, f"write:{path}")
                raise RefusedError(errno.EPERM, refusal) from None
            except GitError as error:
                message = f"{path} was not changed, since it could not be checked: {error}"
                raise RefusedError(errno.EPERM, Blocked(Obstacle.PATH, path, message)) from None

    def settle(self, is_urgent: Callable[[], bool]) -> bool:
        """Says whether anything is left to look at later."""
        if self._has_open_files():
            self._look_at_written(self._writers.activity())
        if self._recorder is not None and self._recorder.unsettled:
            self._recorder.settle(is_urgent)
            return bool(self._recorder.unsettled) or self._has_open_files()
        return self._has_open_files()

    @property
    def needs_finishing(self) -> bool:
        return bool(self._guards) and bool(self.last_write)

    def finish(self) -> list[Blocked]:
        """Its processes are gone. Gives the protected paths that have appeared with no author."""
        self._look_at_written(_ENDED)
        found = []
        for protection, secrets in self._guards.values():
            if secrets:
                secrets.settle(None)
            found += protection.finish()
        return found

    def read_only(self) -> list[Blocked]:
        """The protected files that it has opened, and would fail to write to."""
        guards = self._guards.copy().values()
        return [each for protection, _ in guards for each in protection.read_only.copy().values()]

    def making(self) -> list[str]:
        """The files with a secret's name that it is making."""
        guards = self._guards.copy().values()
        return sorted(path for _, secrets in guards if secrets for path in secrets.making.copy())

    def _has_open_files(self) -> bool:
        return self._is_unchecked or any(s and s.making for _, s in self._guards.values())

    def _look_at_written(self, activity: Activity | None) -> None:
        with self._lock:
            for protection, secrets in self._guards.values() if activity else ():
                assert activity is not None
                for blocked in protection.verify(activity):
                    self._around.stop(blocked)
                if secrets:
                    secrets.settle(activity)
            self._is_unchecked = any(
                each.unchecked or each.drafts for each, _ in self._guards.values()
            )

    def _judge_write(self, call: WriteCall) -> int | Substitute | None:
        target, source, verb = call.target, call.source, call.verb
        if call.held.may_see_otherwise and any(map(self._is_alias, filter(None, (target, source)))):
            return errno.EROFS
        if not target.path:  # a pipe, or a deleted file that may have another name
            is_linked = (
                target.status and stat.S_ISREG(target.status.st_mode) and target.status.st_nlink
            )
            return errno.EPERM if is_linked and verb is Verb.OPEN else None
        folder = self._folder_of(target.path)
        if not folder.is_writable:
            return None  # the kernel refuses it
        if source and source.path and (error := self._crossing(call, source, folder)):
            return error
        if verb is Verb.OPEN and self.space.is_tight:
            self.space.before_open(call.held.pid, target.status)
        if folder.is_private and not (source and self._folder_of(source.path).is_real):
            return None
        effects = list(self._effects(call))
        is_shared = self._add_other_names(call, folder, effects)
        work = [each for effect, _ in effects if (each := self._check(call, effect))]
        if recorder := self._recorder:
            for effect, intent in effects:
                if self._folder_of(effect.path).is_recorded:
                    recorder.before(
                        effect.path, effect.status, Intent.WRITE if is_shared else intent
                    )
        if is_shared:
            separate(target.path)
        # A folder stands for all below it, but a file not for its other names.
        paths = (
            (target.path, source.path)
            if source and source.path
            else tuple(e.path for e, _ in effects)
        )
        self._writers.calls[call.held.pid] = paths
        return work[0] if work else None

    def _crossing(self, call: WriteCall, source: Found, destination: _Folder) -> int | None:
        """A second name outside the watched folders would let a file be written unseen."""
        origin = self._folder_of(source.path)
        if call.verb is not Verb.LINK or source.status is None:
            return None
        if origin.is_recorded != destination.is_recorded and not self._around.view.wide:
            return errno.EXDEV
        if destination.is_recorded:
            self._links.note(source.status, source.path, call.target.path)
            if origin.secrets:
                origin.secrets.check_read(source.path, source.status)
        return None

    def _effects(self, call: WriteCall) -> Iterator[tuple[Effect, Intent]]:
        target, source, verb = call.target, call.source, call.verb
        if source is None or source.status is None:
            old_kind = stat.S_IFMT(target.status.st_mode) if target.status else stat.S_IFREG
            removes = verb is Verb.REMOVE
            kind = 0 if removes else _KINDS.get(verb, old_kind)
            yield (
                Effect(target.path, target.status, removes, kind),
                _INTENTS.get(verb, Intent.WRITE),
            )
        elif verb is Verb.LINK:
            kind = stat.S_IFMT(source.status.st_mode)
            yield Effect(target.path, None, False, kind, source.path), Intent.WRITE
        elif call.flags & EXCHANGE:
            moves = [
                *self._moves(call.held, source, target),
                *self._moves(call.held, target, source),
            ]
            yield from sorted(moves, key=lambda move: move[1] is not Intent.MOVE)
        else:
            yield from self._moves(call.held, source, target)

    def _moves(self, held: HeldCall, old: Found, new: Found) -> Iterator[tuple[Effect, Intent]]:
        """A folder takes along all that is in it."""
        assert old.status is not None
        found = [("", old.status)]
        matters = self._bans or any(self._folder_of(f.path).is_real for f in (old, new))
        if stat.S_ISDIR(old.status.st_mode) and (matters or self._command.preview):
            top = held.seen(old.path)
            found += [(path[len(top) :], os.lstat(path)) for path in descendants(top)]
        for below, status in found:
            if stat.S_ISDIR(status.st_mode) and not os.access(
                held.seen(old.path + below), _LISTING
            ):
                raise RefusedError(errno.EACCES)  # nobody can tell what it holds
            kind, origin = stat.S_IFMT(status.st_mode), old.path + below
            yield Effect(origin, status, removes=True, is_moved=True), Intent.MOVE
            there = _status_below(held, new, below) if below else new.status
            yield Effect(new.path + below, there, False, kind, origin), Intent.WRITE

    def _add_other_names(
        self, call: WriteCall, folder: _Folder, effects: list[tuple[Effect, Intent]]
    ) -> bool:
        """A write in place reaches all of a file's names. Says whether one may lie outside."""
        target, status = call.target, call.target.status
        if not status or status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
            return False
        if call.verb not in _IN_PLACE or not (folder.is_real and folder.is_recorded):
            return False
        if (names := self._links.names(target.path, status)) is not None:
            intent = effects[0][1]
            others = (name for name in names if name != target.path)
            effects += [(Effect(name, status, False, stat.S_IFREG), intent) for name in others]
            return False
        if self._around.view.wide or (
            call.verb is Verb.OPEN and not os.access(target.path, os.W_OK)
        ):
            return False
        if target.is_descriptor:
            raise RefusedError(errno.EPERM)
        return True

    def _check(self, call: WriteCall, effect: Effect) -> Substitute | None:
        path = effect.path
        if self._bans and (
            rule := self._bans(Access.DELETE if effect.removes else Access.WRITE, path)
        ):
            action = "changed" if effect.status else "created"
            refusal = Blocked(Obstacle.BAN, path, f"{path} was not {action}. {rule}")
            raise RefusedError(errno.EPERM, refusal)
        folder = self._folder_of(path)
        is_notable = folder.is_special or self._stands_out(path)
        if not (folder.protection and is_notable) or call.verb is Verb.TIMES:
            return None
        if folder.secrets and folder.secrets.check(effect):
            return self._unmasked(call, effect) if folder.is_real else None
        work = folder.protection.check(call, effect)
        self._is_unchecked |= bool(folder.protection.unchecked or work)
        return work

    def _stands_out(self, path: str) -> bool:
        is_named = path[path.rfind("/") + 1 :] in self._notable
        return is_named or path in self._exact or path in self._around.masked()

    def _unmasked(self, call: WriteCall, effect: Effect) -> Substitute | None:
        """Only the host can remove a mount point. A call that replaces it then goes ahead."""
        replaces = call.verb is Verb.RENAME or (call.verb is Verb.OPEN and call.flags & os.O_TRUNC)
        if not (effect.removes or replaces):
            raise RefusedError(errno.EROFS)
        effect.status = os.lstat(effect.path)

        def remove() -> tuple[int | None, None]:
            with open_parent(effect.path) as (folder, name):
                os.unlink(name, dir_fd=folder)
            return (0 if effect.removes else None), None

        return remove

    def _is_alias(self, found: Found) -> bool:
        """Whether a mount of the command's own shows a watched file at another path."""
        status = found.status or found.folder_status
        if (
            not found.path
            or not status
            or status.st_dev not in self._devices
            or self._command.preview
        ):
            return False
        path = found.path if found.status else os.path.dirname(found.path)
        with suppress(OSError):
            if mount := self._around.view.mount_at(path):
                is_mounted = self._around.view.level is Level.FULL and not self._around.view.wide
                real = mount.source + path.removeprefix(mount.target) if is_mounted else path
                return not os.path.samestat(os.lstat(real), status)
        return True

    def _folder_of(self, path: str) -> _Folder:
        key = path if path in self._mount_points else path[: path.rfind("/")]
        if (known := self._folders.get(key)) is None:
            known = self._folders[key] = self._look_at(key or "/")
        return known

    def _look_at(self, folder: str) -> _Folder:
        view = self._around.view
        mount = view.mount_at(folder)
        if view.level is Level.LANDLOCK and not (mount and mount.source == mount.target):
            return _Folder(is_writable=True)
        if mount is None or mount.kind in (MountKind.READ, MountKind.LINK):
            found = _Folder()
        elif mount.target == view.required_layer:
            found = _Folder(is_writable=True, is_recorded=True)
        else:
            is_real = mount.kind is MountKind.WRITE and mount.source == mount.target
            is_recorded = is_real and any(is_within(folder, top) for top in self._watched)
            is_private = is_within(mount.source, self._around.scratch) and not mount.screened
            found = _Folder(True, is_real, is_recorded, is_private and not is_real)
        if found.is_recorded or (mount and not found.is_writable and mount.source == mount.target):
            self._add_guards(folder, found)
        return found

    def _add_guards(self, folder: str, found: _Folder) -> None:
        guarded = self._around.guarded
        holding = [i for i, each in enumerate(guarded) if is_within(folder, each.survey.root)]
        is_gits = any(is_within(folder, path) for path in self._git_folders)
        if not guarded or not (holding or is_gits):
            return
        index = max(holding, key=lambda i: len(guarded[i].survey.root), default=0)
        if index not in self._guards:
            around, one = self._around, guarded[index]
            repositories = [each for g in guarded for each in g.survey.repositories]
            is_full = around.view.level is Level.FULL
            self._guards[index] = (
                Protection(one, repositories, around.memory, self._is_system_program),
                Secrets(one, around.memory, around.masked) if is_full else None,
            )
        found.protection, found.secrets = self._guards[index]
        names = folder[len(guarded[index].survey.root) :].split("/") if holding else []
        is_within_one = any(is_within(folder, path) for path in self._exact_tops)
        found.is_special = is_within_one or bool(self._notable.among(names))

    def _is_system_program(self, path: str) -> bool:
        if self._around.view.wide:
            return True
        mount = self._around.view.mount_at(path)
        is_read_only = mount is not None and mount.kind is MountKind.READ
        return is_read_only and not is_within(path, self._around.model.root)

    @cached_property
    def _mount_points(self) -> set[str]:
        return {mount.target for mount in self._around.view.mounts}

    @cached_property
    def _git_folders(self) -> list[str]:
        model, guarded = self._around.model, self._around.guarded
        found = [each for one in guarded for each in one.survey.repositories]
        found += filter(None, [] if guarded else [model.classes().repository(model.root)])
        return [folder for each in found for folder in each.folders]

    @cached_property
    def _watched(self) -> list[str]:
        granted = [each.survey.root for each in self._around.guarded]
        return [self._around.model.root, *self._command.watched, *granted, *self._git_folders]

    @cached_property
    def _devices(self) -> set[int]:
        return {os.stat(folder).st_dev for folder in self._watched if os.path.exists(folder)}

    @cached_property
    def _exact_tops(self) -> list[str]:
        """What is protected, with all below it, for another reason than its name."""
        return [*self._git_folders, *(p for g in self._around.guarded for p in g.survey.reasons)]

    @cached_property
    def _exact(self) -> set[str]:
        return {each for path in self._exact_tops for each in (path, *between("/", path))}

    @cached_property
    def _links(self) -> HardLinks:
        return HardLinks(self._around.model.classes())


def _status_below(held: HeldCall, folder: Found, below: str) -> os.stat_result | None:
    """A folder that is in the way makes the rename fail, and keeps what it holds."""
    if folder.status is not None and stat.S_ISDIR(folder.status.st_mode):
        with suppress(OSError):
            found = held.find(CURRENT_FOLDER, folder.path + below, follow=False)
            return found.status if found.path == folder.path + below else None
    return None


@lru_cache(maxsize=16)
def _notable(places: Places) -> Names:
    return Names(pattern for pattern in places.notable if pattern not in places.packages)
