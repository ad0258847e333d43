"""Puts paths back as they were. No symlink is followed, and nothing without a copy is replaced."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from ecluse.checkpoints.entry import PathState, Step, is_folder, is_kept, same
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.scan import Scan
from ecluse.checkpoints.tree import unlink
from ecluse.disk.atomic import replacing

EDITED = "edited since"


class Restorer:
    def __init__(self, recorder: Recorder, scan: Scan) -> None:
        self._tree = recorder.tree
        self._chunks = recorder.database.chunks
        self._scan = scan
        #: The reason for each step that was not taken.
        self.refused: dict[str, str] = {}

    def take(self, steps: Sequence[Step]) -> None:
        """The steps are in the order of their paths, so that a folder comes before its files."""
        for step in reversed(steps):
            if step.before and not _stays_in_place(step):
                self._attempt(step.path, step.before, partial(_remove, step.before))
        for step in steps:
            if step.after and step.path not in self.refused:
                expected = step.before if _stays_in_place(step) else None
                self._attempt(step.path, expected, partial(self._make, step.path, step.after))
        self._tree.take_back()

    def _attempt(
        self, path: str, expected: PathState | None, act: Callable[[int, str], None]
    ) -> None:
        try:
            now = self._scan.look(path)
            if not same(now, expected):
                self.refused[path] = EDITED
            elif now and now.kind == stat.S_IFREG and not is_kept(now):
                self.refused[path] = "cannot be read, so no copy can be kept"
            else:
                self._tree.at(path, act, write=True)
        except OSError as error:
            self.refused[path] = error.strerror or EDITED

    def _make(self, path: str, entry: PathState, folder: int, name: str) -> None:
        content, permissions = entry.content or b"", stat.S_IMODE(entry.mode)
        if entry.kind == stat.S_IFREG:
            with replacing(name, mode=permissions, dir_fd=folder, sync=False) as file:
                file.writelines(self._chunks(content))
        elif entry.kind == stat.S_IFLNK:
            os.symlink(content, name, dir_fd=folder)
        elif entry.kind == stat.S_IFIFO:
            os.mkfifo(name, 0o600, dir_fd=folder)
        else:
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
        self._tree.set_rights(path, entry.owner, entry.mode)


def _stays_in_place(step: Step) -> bool:
    """A file is replaced in one go, and a folder only gets other permissions."""
    kinds = {entry and entry.kind for entry in (step.before, step.after)}
    return kinds in ({stat.S_IFREG}, {stat.S_IFDIR})


def _remove(entry: PathState, folder: int, name: str) -> None:
    if is_folder(entry):
        os.rmdir(name, dir_fd=folder)
    else:
        unlink(folder, name)
