"""The checkpoints of all of a user's workspaces, and the sessions' scratch folders."""

import hashlib
import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Container, Iterable
from contextlib import ExitStack, suppress

from ecluse.checkpoints.database import Database, last_use, make_private_folder
from ecluse.checkpoints.history import NAME_FILE, History
from ecluse.checkpoints.model import Caps, CheckpointError
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.retention import SET_ASIDE, Copies, Holding, ScratchFolder, shrink
from ecluse.disk.paths import entries
from ecluse.disk.room import free_and_reserved, hold_spare
from ecluse.workspace.model import Workspace

_IDLE_SECONDS = 30 * 60
_MOST_OPEN = 16


class Store:
    def __init__(self, state_folder: str, caps: Caps | None = None) -> None:
        self._state_folder = os.path.realpath(state_folder)
        self._workspaces = os.path.join(self._state_folder, "checkpoints")
        self._sessions = os.path.join(self._state_folder, "sessions")
        self._caps = caps or Caps()
        self._histories: dict[str, History] = {}  # by folder
        self._open: OrderedDict[str, History] = OrderedDict()  # the last one asked for is last
        self._running: dict[Recorder, History] = {}
        self._lock = threading.Lock()

    def history(self, workspace: Workspace) -> History:
        folder = self._folder_of(workspace.root)
        with self._lock:
            if folder not in self._histories:
                self._histories[folder] = History(workspace.root, folder, self._caps, self._running)
            history = self._open[folder] = self._histories[folder]
            history.use(workspace)
            self._open.move_to_end(folder)
            if len(self._open) > _MOST_OPEN:
                threading.Thread(target=self._open.popitem(last=False)[1].close).start()
        return history

    def workspaces(self, likely: Iterable[str] = ()) -> list[str]:
        """Those that have checkpoints. Version 1 kept no names, so only a `likely` one is found."""
        found = {root for root in likely if os.path.isdir(self._folder_of(root))}
        for folder in entries(self._workspaces):
            with suppress(OSError), open(os.path.join(folder, NAME_FILE), "rb") as file:
                found.add(os.fsdecode(file.read()))
        return sorted(found)

    def scratch_folder(self, session: str) -> str:
        """A private folder that outlasts the session, for as long as there is room."""
        folder = os.path.join(self._sessions, session)
        try:
            make_private_folder(folder)
        except OSError as error:
            raise CheckpointError(f"Cannot make {folder}: {error.strerror}") from error
        return folder

    def set_aside(self) -> list[str]:
        """What the first release moved out of workspaces, and nobody has taken back."""
        holders = (f"{session}/{SET_ASIDE}" for session in entries(self._sessions))
        return [path for holder in holders for each in entries(holder) for path in entries(each)]

    def prune(self, live_sessions: Container[str], all_scratch: bool = False) -> None:
        """Applies the caps. Whatever cannot be pruned is reported after the rest has been.

        Scratch space gets only the room that history leaves, and none on a disk that is short.
        """
        cutoff, problems = time.time() - self._caps.age_seconds, []
        scratch: list[Holding] = []
        copies: list[Holding] = []
        with ExitStack() as stack:
            for folder in entries(self._sessions) + entries(self._workspaces):
                try:
                    if holding := self._holding(folder, live_sessions, stack):
                        is_scratch = isinstance(holding, ScratchFolder)
                        is_due = is_scratch and (all_scratch or self._is_short())
                        holding.drop_until(math.inf if is_due else cutoff, expired=True)
                        (scratch if is_scratch else copies).append(holding)
                except (CheckpointError, OSError) as error:
                    problems.append(str(error))
            shrink(scratch, self._caps.store_bytes - sum(each.size() for each in copies))
            shrink(copies, self._caps.store_bytes)
        hold_spare(self._state_folder)
        if problems:
            raise CheckpointError("; ".join(problems))

    def close(self) -> None:
        for history in list(self._histories.values()):
            history.close()

    def _folder_of(self, root: str) -> str:
        return os.path.join(self._workspaces, hashlib.sha256(os.fsencode(root)).hexdigest()[:32])

    def _is_short(self) -> bool:
        free, reserved = free_and_reserved(self._state_folder)
        return free < 2 * reserved

    def _holding(self, folder: str, live: Container[str], stack: ExitStack) -> Holding | None:
        parent, name = os.path.split(folder)
        if parent == self._sessions:
            if name not in live:
                return ScratchFolder(folder)
            os.utime(folder)
            return None
        history = self._histories.get(folder)
        in_use = history is not None and time.time() - last_use(folder) < _IDLE_SECONDS
        if history and not in_use:
            history.close()
        database = Database(folder)
        stack.callback(database.close)
        return Copies(database, in_use)
