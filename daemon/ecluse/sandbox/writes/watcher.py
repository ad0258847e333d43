"""Judges one command's writes, in the listener's thread, and has those that go ahead recorded."""

import errno
import os
import stat
import threading
import time
from collections.abc import Callable
from functools import cached_property

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.disk.nofollow import open_parent
from ecluse.sandbox.model import (
    Activity,
    Command,
    Intent,
    NotKeptError,
    PathBans,
    RefusedError,
    WriteRecorder,
)
from ecluse.sandbox.process.notifications import Found, HeldCall
from ecluse.sandbox.writes.activity import Writers
from ecluse.sandbox.writes.calls import EXCHANGE, Verb, WriteCall, decode
from ecluse.sandbox.writes.effects import Effect, effects_of
from ecluse.sandbox.writes.folders import FolderRules, Folders, Surroundings
from ecluse.sandbox.writes.links import HardLinks, separate
from ecluse.sandbox.writes.protection import Substitute
from ecluse.sandbox.writes.space import Space
from ecluse.workspace.git import GitError
from ecluse_classifiers.analysis import Access

_FRESH_SECONDS = 0.25  # how long a change of the bans can take to reach a running command
_IN_PLACE = (Verb.OPEN, Verb.MODE, Verb.OWNER, Verb.ATTRIBUTE)
_ENDED = Activity(frozenset(), frozenset())


class WriteWatcher:
    def __init__(self, command: Command, around: Surroundings) -> None:
        self._command, self._around = command, around
        self._recorder = command.recorder
        self._writers = Writers(around.pids)
        self._folders = Folders(command, around)
        self._guards = self._folders.guards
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
        if (call := decode(held, self._is_in_system)) is None:
            return None
        path = call.target.path
        if call.verb is Verb.READ:
            if secrets := self._folders.of(path).secrets:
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
        if call.held.may_see_otherwise and any(
            map(self._folders.is_alias, filter(None, (target, source)))
        ):
            return errno.EROFS
        if not target.path:  # a pipe, or a deleted file that may have another name
            is_linked = (
                target.status and stat.S_ISREG(target.status.st_mode) and target.status.st_nlink
            )
            return errno.EPERM if is_linked and verb is Verb.OPEN else None
        folder = self._folders.of(target.path)
        if not folder.is_writable:
            return None  # the kernel refuses it
        if source and source.path and (error := self._crossing(call, source, folder)):
            return error
        if verb is Verb.OPEN and self.space.is_tight:
            self.space.before_open(call.held.pid, target.status)
        if folder.is_private and not (source and self._folders.of(source.path).is_real):
            return None
        effects = list(effects_of(call, self._matters))
        is_shared = self._add_other_names(call, folder, effects)
        work = [each for effect, _ in effects if (each := self._check(call, effect))]
        if recorder := self._recorder:
            for effect, intent in effects:
                if self._folders.of(effect.path).is_recorded:
                    recorder.before(
                        effect.path, effect.status, Intent.WRITE if is_shared else intent
                    )
            if folder.is_recorded and folder.is_real:
                _announce(recorder, call, [effect for effect, _ in effects], is_shared)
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

    def _crossing(self, call: WriteCall, source: Found, destination: FolderRules) -> int | None:
        """A second name outside the watched folders would let a file be written unseen."""
        origin = self._folders.of(source.path)
        if call.verb is not Verb.LINK or source.status is None:
            return None
        if origin.is_recorded != destination.is_recorded and not self._around.view.wide:
            return errno.EXDEV
        if destination.is_recorded:
            self._links.note(source.status, source.path, call.target.path)
            if origin.secrets:
                origin.secrets.check_read(source.path, source.status)
        return None

    def _matters(self, folder: str) -> bool:
        return bool(self._bans or self._command.preview or self._folders.of(folder).is_real)

    def _is_in_system(self, path: str) -> bool:
        return path[:1] == "/" and "/.." not in path and self._folders.of(path).is_system

    def _add_other_names(
        self, call: WriteCall, folder: FolderRules, effects: list[tuple[Effect, Intent]]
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
        folder = self._folders.of(path)
        is_notable = folder.is_special or self._folders.stands_out(path)
        if not (folder.protection and is_notable) or call.verb is Verb.TIMES:
            return None
        if folder.secrets and folder.secrets.check(effect):
            return self._unmasked(call, effect) if folder.is_real else None
        work = folder.protection.check(call, effect)
        self._is_unchecked |= bool(folder.protection.unchecked or work)
        return work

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

    @cached_property
    def _links(self) -> HardLinks:
        return HardLinks(self._around.model.classes())


def _announce(
    recorder: WriteRecorder, call: WriteCall, effects: list[Effect], is_separated: bool
) -> None:
    """Says what the kernel will report of the call, which is then not taken for another's write."""
    path, source = call.target.path, call.source
    if is_separated:
        recorder.expect(Intent.MOVE, path)
    if call.verb is Verb.OPEN:
        recorder.expect(Intent.WRITE, path)
    elif call.verb is Verb.TIMES:
        recorder.expect(Intent.TIMES, path)
    elif call.verb is Verb.RENAME and source:
        recorder.expect(Intent.MOVE, path, source.path)
        if call.flags & EXCHANGE:
            recorder.expect(Intent.MOVE, source.path, path)
        for each in effects:
            if each.kind == stat.S_IFREG and each.source not in ("", path, source.path):
                recorder.expect(Intent.WRITE, each.path, each.source)
