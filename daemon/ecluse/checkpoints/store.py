"""The checkpoints of all of a user's workspaces, and the sessions' scratch folders."""

import glob
import hashlib
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Collection
from contextlib import ExitStack

from ecluse.checkpoints.database import Database, last_use, make_private_folder
from ecluse.checkpoints.history import History
from ecluse.checkpoints.model import Caps, CheckpointError
from ecluse.checkpoints.rebuildable import Rebuildable
from ecluse.checkpoints.recorder import Recorder
from ecluse.checkpoints.retention import Copies, Holding, ScratchFolder, shrink
from ecluse_classifiers.places import Places

_IDLE_SECONDS = 30 * 60
# Each holds an inotify instance, of which a user has only 128 for all programs.
_MOST_OPEN = 16


class Store:
    def __init__(self, state_folder: str, caps: Caps | None = None) -> None:
        self._state_folder = os.path.realpath(state_folder)
        self._workspaces = os.path.join(self._state_folder, "checkpoints")
        self._sessions = os.path.join(self._state_folder, "sessions")
        self._caps = caps or Caps()
        self._histories: dict[str, History] = {}  # by folder
        self._open: OrderedDict[str, History] = OrderedDict()  # the last one asked for is last
        self._lock = threading.Lock()

    def history(self, workspace: str, places: Places) -> History:
        """`workspace` is absolute, with symlinks resolved."""
        name = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:32]
        folder = os.path.join(self._workspaces, name)
        with self._lock:
            if folder not in self._histories:
                rebuildable = Rebuildable(places, self._state_folder)
                recorder = Recorder(workspace, folder, rebuildable, self._caps)
                self._histories[folder] = History(recorder, places, self._caps)
            history = self._open[folder] = self._histories[folder]
            self._open.move_to_end(folder)
            if len(self._open) > _MOST_OPEN:
                threading.Thread(target=self._open.popitem(last=False)[1].release).start()
        history.places = places
        return history

    def scratch_folder(self, session: str) -> str:
        """A private folder that outlasts the session by as long as its checkpoints do."""
        folder = os.path.join(self._sessions, session)
        try:
            make_private_folder(folder)
        except OSError as error:
            raise CheckpointError(f"Cannot make {folder}: {error.strerror}") from error
        return folder

    def prune(self, live_sessions: Collection[str]) -> None:
        """Applies the caps. Whatever cannot be pruned is reported after the rest has been."""
        now = time.time()
        holdings: list[Holding] = []
        problems = []
        with ExitStack() as stack:
            for folder in _folders(self._workspaces) + _folders(self._sessions):
                try:
                    if holding := self._holding(folder, live_sessions, stack):
                        holding.drop_until(now - self._caps.age_seconds, expired=True)
                        holdings.append(holding)
                except (CheckpointError, OSError) as error:
                    problems.append(str(error))
            shrink(holdings, self._caps.store_bytes)
        if problems:
            raise CheckpointError("; ".join(problems))

    def close(self) -> None:
        for history in list(self._histories.values()):
            history.close()

    def _holding(self, folder: str, live: Collection[str], stack: ExitStack) -> Holding | None:
        parent, name = os.path.split(folder)
        if parent == self._sessions:
            if name not in live:
                return ScratchFolder(folder)
            os.utime(folder)
            return None
        history = self._histories.get(folder)
        in_use = history is not None and time.time() - last_use(folder) < _IDLE_SECONDS
        if history and not in_use:
            history.release()
        database = Database(folder)
        stack.callback(database.close)
        return Copies(database, in_use)


def _folders(parent: str) -> list[str]:
    return glob.glob(os.path.join(glob.escape(parent), "*"))
