"""Keeps a registry open for an unasked install, and closes it before the project's code starts."""

from collections.abc import Sequence
from contextlib import suppress

import psutil

from ecluse.grants.model import Installing


class InstallWatch:
    """Each start of a program is held until this has seen it, so no code starts ahead of it."""

    def __init__(self, installing: Installing) -> None:
        self.is_open = True
        self._installing = installing
        self._known: set[int] = set()

    def note_exec(self, pid: int, argv: Sequence[str]) -> None:
        if not self.is_open or self._descends_from_known(pid):
            return
        if tuple(argv) in self._installing.commands or tuple(argv[:1]) in self._installing.programs:
            self._known.add(pid)
        else:
            self.is_open = False

    def _descends_from_known(self, pid: int) -> bool:
        with suppress(psutil.Error):
            parents = (parent.pid for parent in psutil.Process(pid).parents())
            return not self._known.isdisjoint([pid, *parents])
        return False
