"""Which installation of Ecluse the daemon started from, and whether that is still there.

The hook client imports this on every tool call, so it uses nothing but `os`.

    daemon.build    NUL-separated: 1, the process id, the version, then pairs of file and stamp
"""

import os

from ecluse import locations

_FORMAT = "1"


def _file() -> str:
    return os.path.join(locations.socket_folder(), "daemon.build")


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_mtime_ns}"


def record(version: str, metadata_file: str) -> None:
    """The daemon calls it as it starts. An installer replaces both files."""
    pairs = [word for path in (__file__, metadata_file) for word in (path, _stamp(path))]
    with open(_file(), "wb") as file:
        file.write(os.fsencode("\0".join([_FORMAT, str(os.getpid()), version, *pairs])))


class Build:
    """What the last daemon has recorded. All is empty for one that recorded nothing."""

    def __init__(self) -> None:
        try:
            with open(_file(), "rb") as file:
                words = os.fsdecode(file.read()).split("\0")
        except OSError:
            words = []
        _, pid, self.version, *pairs = words if len(words) > 3 else ["", "0", ""]
        self.pid = int(pid)
        self._stamps = dict(zip(pairs[::2], pairs[1::2], strict=False))

    @property
    def is_replaced(self) -> bool:
        """Whether its files have changed since, so that it cannot load the rest of its code."""
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())

    @property
    def is_ours(self) -> bool:
        """Whether it runs the very code that this process does."""
        return _stamp(__file__) in self._stamps.values() and not self.is_replaced


def forget() -> None:
    if os.path.exists(_file()):
        os.unlink(_file())
