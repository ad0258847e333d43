"""Puts paths back as they were. No symlink is followed, and what is replaced is recorded first."""

import os
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ecluse.checkpoints.database import Database
from ecluse.checkpoints.entry import (
    PathState,
    Step,
    is_file,
    is_folder,
    is_kept,
    same,
    same_bytes,
    stamp,
)
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.tree import Tree, unlink
from ecluse.disk.atomic import replacing
from ecluse.disk.nofollow import open_parent
from ecluse.sandbox.model import Intent

EDITED = "edited since"


def is_as(tree: Tree, path: str, expected: PathState | None) -> bool:
    status = tree.status(path)
    if status and expected and stamp(status) == expected.stamp:
        return True
    return same(tree.look(path, expected.size if expected else 0), expected)


class Restorer:
    def __init__(self, recorder: Recorder, database: Database, tree: Tree) -> None:
        self._recorder, self._database, self._tree = recorder, database, tree
        #: A restored file for each version, so that two names of one file become that again.
        self._restored: dict[int, str] = {}
        #: The reason for each step that was not taken.
        self.refused: dict[str, str] = {}

    def take(self, steps: Sequence[Step], moves: Mapping[str, str]) -> None:
        """The steps are in the order of their paths, so that a folder comes before its files.

        `moves` says where the file now is that belongs at a path which is free.
        """
        now = {step.path: step.before for step in steps}
        for path, status in self._tree.statuses(now):
            if status and stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                self._recorder.before(path, status, Intent.ATTRIBUTES)  # any name can change it
        for step in steps:
            if step.after and step.before is None and is_folder(step.after) and moves:
                with suppress(OSError):  # its place may be free only later
                    self._change(step.path, Intent.WRITE, partial(self._make, step))
                    now[step.path] = step.after
            elif source := moves.get(step.path):
                self._attempt(step.path, None, Intent.WRITE, partial(self._move, source, step))
                now[step.path], now[source] = step.after, None
        if self.refused:
            return
        for step in reversed(steps):
            if (present := now[step.path]) and not _stays_in_place(present, step.after):
                self._attempt(step.path, present, Intent.REMOVE, partial(_remove, present))
                now[step.path] = None
        for step in steps:
            if step.after and step.path not in self.refused and now[step.path] is not step.after:
                present = now[step.path]
                is_intact = present is not None and _is_intact(present, step.after)
                if is_intact and is_file(present) and is_as(self._tree, step.path, step.after):
                    continue  # through another of its names
                intent = Intent.ATTRIBUTES if is_intact else Intent.WRITE
                self._attempt(step.path, present, intent, partial(self._make, step, is_intact))

    def _attempt(
        self, path: str, expected: PathState | None, intent: Intent, act: Callable[..., None]
    ) -> None:
        try:
            if is_as(self._tree, path, expected):
                self._change(path, intent, act)
            else:
                self.refused[path] = EDITED
        except OSError as error:
            self.refused[path] = error.strerror or EDITED

    def _change(self, path: str, intent: Intent, act: Callable[..., None]) -> None:
        self._recorder.before(path, self._tree.status(path), intent)
        self._tree.at(path, lambda folder, name: act(folder=folder, name=name), write=True)

    def _move(self, source: str, step: Step, folder: int, name: str) -> None:
        assert step.after is not None
        move = partial(_rename, to_folder=folder, to_name=name)
        self._change(source, Intent.MOVE, move)
        self._tree.set_rights(step.path, step.after.owner, step.after.mode)

    def _make(self, step: Step, is_intact: bool = False, *, folder: int, name: str) -> None:
        path, entry = step.path, step.after
        assert entry is not None
        if not is_intact:
            self._create(entry, folder, name)
        self._tree.set_rights(path, entry.owner, entry.mode)
        if is_file(entry) and not is_intact:
            self._recorder.restored(path, entry.content)
            self._restored[entry.version] = path

    def _create(self, entry: PathState, folder: int, name: str) -> None:
        content, permissions = entry.content or b"", stat.S_IMODE(entry.mode)
        if is_file(entry) and not (entry.version and self._link(entry, folder, name)):
            with replacing(name, mode=permissions, dir_fd=folder, sync=False) as file:
                file.writelines(self._database.chunks(content))
        elif entry.kind == stat.S_IFLNK:
            os.symlink(content, name, dir_fd=folder)
            # The sandbox would take a link that looks new for one that the user has made.
            earlier = time.time() - 1
            os.utime(name, (earlier, earlier), dir_fd=folder, follow_symlinks=False)
        elif entry.kind == stat.S_IFIFO:
            os.mkfifo(name, 0o600, dir_fd=folder)
        elif is_folder(entry):
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)

    def _link(self, entry: PathState, folder: int, name: str) -> bool:
        if entry.version not in self._restored:
            return False
        with suppress(OSError), open_parent(self._restored[entry.version]) as (source, other):
            with suppress(FileNotFoundError):
                unlink(folder, name)
            os.link(other, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
            return True
        return False


def _stays_in_place(now: PathState, wanted: PathState | None) -> bool:
    """A file is replaced in one go, and what has the right content only gets other permissions."""
    return wanted is not None and ((is_file(now) and is_file(wanted)) or same_bytes(now, wanted))


def _is_intact(now: PathState, wanted: PathState) -> bool:
    """Another file with the same bytes is replaced, since it may have other names."""
    is_other_file = is_file(wanted) and is_kept(wanted) and now.version != wanted.version
    return same_bytes(now, wanted) and not is_other_file


def _rename(folder: int, name: str, to_folder: int, to_name: str) -> None:
    os.rename(name, to_name, src_dir_fd=folder, dst_dir_fd=to_folder)


def _remove(entry: PathState, folder: int, name: str) -> None:
    if is_folder(entry):
        os.rmdir(name, dir_fd=folder)
    else:
        unlink(folder, name)
