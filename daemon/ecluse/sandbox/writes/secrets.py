"""Keeps a running command from a secret that has no mask yet, and notes those that it makes."""

import errno
import os
import stat
from collections.abc import Callable, Collection

from ecluse.disk.paths import between
from ecluse.sandbox.model import Activity, Guarded, RefusedError
from ecluse.sandbox.obstacles import hidden_path, secret_path
from ecluse.sandbox.writes.effects import Effect
from ecluse.sandbox.writes.memory import WriteMemory
from ecluse_classifiers.places import is_within


class Secrets:
    """For one command in one folder, at the full level."""

    def __init__(
        self, guarded: Guarded, memory: WriteMemory, masked: Callable[[], Collection[str]]
    ) -> None:
        self._guarded, self._memory, self._masked = guarded, memory, masked
        self._classes = guarded.model.classes()
        grants = guarded.grants
        # What is made with a login or another secret at hand may be a copy of it.
        lent = grants.secrets, grants.credentials, grants.variables, grants.remotes, grants.paths
        # So may what git makes, as when it brings a secret back from a stash.
        self._is_innocent = not any(lent) and not grants.change_git
        self.making: set[str] = set()

    def check_read(self, path: str, status: os.stat_result | None) -> None:
        """An absent one is answered here too, or it could appear before the kernel looks."""
        if not self._classes.places.may_be_secret(path, self._classes.root):
            return
        if status is None:
            raise RefusedError(errno.ENOENT)
        if stat.S_ISLNK(status.st_mode) and path in self._masked():
            raise RefusedError(errno.ENOENT, hidden_path(path))
        if self._is_withheld(path):
            is_tracked = bool(self._classes.tracked([path]))
            raise RefusedError(errno.EACCES if is_tracked else errno.ENOENT, hidden_path(path))

    def check(self, effect: Effect) -> bool:
        """Raises RefusedError. True for a masked copy in build output, which a build may remove."""
        path, classes = effect.path, self._classes
        is_masked = path in self._masked()
        if not is_masked and not classes.places.may_be_secret(path, classes.root):
            return False
        if is_masked and classes.is_in_rebuildable(path) and not effect.is_moved:
            return True
        is_file = effect.status is not None and stat.S_ISREG(effect.status.st_mode)
        if is_masked or (is_file and self._is_withheld(path)):
            raise RefusedError(errno.EROFS, secret_path(path))
        is_own = effect.status is None or self._is_own(path)
        if is_own and not effect.removes and effect.kind != stat.S_IFLNK:
            self.making.add(path)
            self._memory.making.update([path] if self._is_innocent else [])
        return False

    def settle(self, activity: Activity | None) -> None:
        """None: the command has ended. A folder stays its own until then."""
        done = {path for path in self.making if activity is None or _is_closed(path, activity)}
        if done and self._is_innocent:
            self._memory.keep_own(done)
        if self._is_innocent or activity is None:
            self.making -= done
            self._memory.making -= done

    def _is_own(self, path: str) -> bool:
        return path in self.making or self._memory.is_own(path)

    def _is_withheld(self, path: str) -> bool:
        if any(is_within(path, each) for each in self._guarded.grants.secrets):
            return False
        is_own = any(map(self._is_own, (path, *between(self._classes.root, path))))
        # Git's settings are replaced by a copy without the login, and never withheld.
        return not is_own and "/.git/" not in path and self._guarded.model.classes().is_secret(path)


def _is_closed(path: str, activity: Activity) -> bool:
    status = os.lstat(path) if os.path.lexists(path) else None
    return not (os.path.isdir(path) or activity.includes(path, status))
