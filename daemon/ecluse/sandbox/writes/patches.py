"""Keeps `git apply` and `git am` from stopping halfway when one of their writes is refused.

Git first removes every file that a patch names, and then writes each anew. If it stopped at a
protected one, the others would be gone.
"""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

from ecluse.disk.atomic import write_atomically
from ecluse.disk.nofollow import open_parent
from ecluse.sandbox.model import Command, Intent, NotKeptError, RefusedError
from ecluse.sandbox.mounts.mount import MountKind
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.process.notifications import HeldCall
from ecluse.sandbox.writes.calls import Verb, WriteCall, decode
from ecluse.sandbox.writes.git_versions import LARGEST

PATCHING = frozenset({"apply", "am"})
_WITH_VALUE = frozenset({"-c", "-C", "--git-dir", "--work-tree", "--namespace"})

Answer = TypeVar("Answer")


def applies_patches(argv: Sequence[str]) -> bool:
    plain = (w for before, w in pairwise(argv) if w[:1] != "-" and before not in _WITH_VALUE)
    return bool(argv) and os.path.basename(argv[0]) == "git" and next(plain, "") in PATCHING


def put_back(path: str, old: tuple[bytes, int] | None) -> None:
    """`old` is a file's bytes or a link's target, with its mode."""
    with suppress(FileNotFoundError), open_parent(path, create=bool(old)) as (folder, name):
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        if old and stat.S_ISLNK(old[1]):
            os.symlink(old[0], name, dir_fd=folder)
        elif old:
            write_atomically(name, old[0], mode=stat.S_IMODE(old[1]), dir_fd=folder)


class PatchInProgress:
    """For one such process, in the listener's thread."""

    def __init__(self, command: Command, view: View) -> None:
        self._recorder, self._view = command.recorder, view
        #: The bytes and mode that each file had before the patch. None if there was no file.
        self._before: dict[str, tuple[bytes, int] | None] = {}
        self._has_failed = False

    def judge(self, held: HeldCall, usual: Callable[[HeldCall], Answer]) -> Answer:
        """After a refusal the files are as they were, and stay so."""
        call = decode(held)
        if call is None or call.verb is Verb.READ or not self._is_systems(held.pid):
            return usual(held)
        path = call.target.path
        if "/.git/" in path:
            if call.verb is Verb.RENAME and path.endswith("/index"):  # one of a series is done
                self._before.clear()
            return usual(held)
        if self._has_failed:
            raise RefusedError(errno.EROFS)
        try:
            answer = usual(held)
        except RefusedError as refusal:
            if refusal.blocked is not None:
                self._has_failed = True
                self._take_back()
            raise
        if answer is None and path not in self._before and self._is_hosts(path):
            self._keep(call)
        return answer

    def _is_systems(self, pid: int) -> bool:
        """Code that only calls itself git gets no help from the daemon."""
        program = os.readlink(f"/proc/{pid}/exe")
        mount = self._view.mount_at(program)
        return bool(mount and mount.kind is MountKind.READ) and program.endswith("/git")

    def _is_hosts(self, path: str) -> bool:
        mount = self._view.mount_at(path)
        return mount is not None and mount.kind is MountKind.WRITE and mount.source == mount.target

    def _keep(self, call: WriteCall) -> None:
        path, status = call.target.path, call.target.status
        with suppress(OSError):
            if status is None and call.verb is not Verb.MAKE_FOLDER:
                self._before[path] = None
            elif status and stat.S_ISLNK(status.st_mode):
                self._before[path] = os.fsencode(os.readlink(call.held.seen(path))), status.st_mode
            elif status and stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST:
                with open(call.open_for_reading(), "rb") as file:
                    self._before[path] = file.read(), status.st_mode

    def _take_back(self) -> None:
        for path, old in self._before.items():
            with suppress(OSError, NotKeptError):
                if self._recorder is not None:
                    status = os.lstat(path) if os.path.lexists(path) else None
                    self._recorder.before(path, status, Intent.WRITE)
                    self._recorder.expect(Intent.MOVE, path)
                put_back(path, old)
        self._before.clear()
