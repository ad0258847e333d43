"""The status of all that is in a folder. This is where a scan spends its time."""

import os
import time
from collections.abc import Callable, Iterable

from ecluse.checkpoints.entry import is_settled, stamp


def list_folder(
    path: str, parent: int | None = None, names: Callable[[int], list[str]] = os.listdir
) -> dict[str, os.stat_result]:
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    found = {}
    try:
        for name in names(folder):
            try:  # noqa: SIM105 (`suppress` is slow)
                found[name] = os.lstat(name, dir_fd=folder)
            except FileNotFoundError:
                pass
    finally:
        os.close(folder)
    return found


class Listings:
    """Reads a folder's names again only if its stamp has changed, which saves a quarter of a scan.

    Only local file systems can be trusted to change that stamp.
    """

    def __init__(self, local: bool) -> None:
        self._local = local
        self._known: dict[str, tuple[int, str]] = {}  # one string takes the least memory

    def of(self, path: str) -> dict[str, os.stat_result]:
        return list_folder(path, None, lambda folder: self._names(path, folder))

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._known.pop(path, None)

    def _names(self, path: str, folder: int) -> list[str]:
        now, status = time.time_ns(), os.fstat(folder)
        proof, joined = self._known.get(path, (None, ""))
        if proof == stamp(status):
            return joined.split("/") if joined else []
        names = os.listdir(folder)
        if self._local and is_settled(status, now):
            self._known[path] = stamp(status), "/".join(names)
        return names
