"""How much of a disk commands and copies may use."""

import os
from contextlib import suppress

_MOST_RESERVED = 256 << 20
_SPARE, _SPARE_BYTES = "spare-space", 4 << 20


def free_and_reserved(path: str) -> tuple[int, int]:
    """The free bytes, and how many should stay free for the person's own work and for an undo."""
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize, min(_MOST_RESERVED, disk.f_blocks * disk.f_frsize // 20)


def room(path: str) -> int:
    """On a disk that is nearly full already, half of what is left."""
    free, reserved = free_and_reserved(path)
    return max(free - reserved, free // 2)


def hold_spare(folder: str) -> None:
    """Sets a little space aside there, if there is enough."""
    with suppress(OSError):
        if free_and_reserved(folder)[0] > 4 * _SPARE_BYTES:
            with open(f"{folder}/{_SPARE}", "xb") as file:
                os.posix_fallocate(file.fileno(), 0, _SPARE_BYTES)


def release_spare(folder: str) -> None:
    """Gives that space up if the disk is full, whichever program has filled it."""
    with suppress(OSError):
        if free_and_reserved(folder)[0] < _SPARE_BYTES:
            os.unlink(f"{folder}/{_SPARE}")
