"""Which files processes have open, by their inode numbers."""

import os
import re
import stat
from contextlib import suppress

_SHARED_MAPPING = re.compile(rb"^\S+ ...s \S+ \S+ (\d+)", re.MULTILINE)


def written_by(pid: int) -> set[int]:
    """What it can write through a descriptor or a mapping. Raises OSError if it cannot be seen."""
    found = set()
    for link in _descriptors(pid):
        with suppress(FileNotFoundError):
            if os.lstat(link).st_mode & stat.S_IWUSR:  # the link shows how the file was opened
                found.add(os.stat(link).st_ino)
    with open(f"/proc/{pid}/maps", "rb") as maps:
        return found.union(map(int, _SHARED_MAPPING.findall(maps.read())))


def holder_of(path: str) -> int:
    """Another process of the user's that has the file open, or zero."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if pid != os.getpid() and any(_is_open_as(link, path) for link in _descriptors(pid)):
                return pid
    return 0


def _is_open_as(link: str, path: str) -> bool:
    with suppress(OSError):  # by name first, since asking a dead network mount would hang
        same_name = os.path.basename(os.readlink(link)) == os.path.basename(path)
        return same_name and os.path.samefile(link, path)
    return False


def _descriptors(pid: int) -> list[str]:
    return [f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]
