"""A running command, as clients are told of it."""

import os
from collections.abc import Callable, Sequence
from enum import StrEnum

from msgspec import Struct


class Level(StrEnum):
    """What this machine can enforce."""

    FULL = "full"  # bubblewrap and seccomp
    LANDLOCK = "landlock"  # Landlock and seccomp
    NONE = "none"


class Exec(Struct, frozen=True):
    """A program that is about to start."""

    path: str  # as the caller spelled it
    real_path: str  # through symlinks
    argv: tuple[str, ...]
    cwd: str
    # These two are good only while the exec is held. Most bans need neither.
    environment: Callable[[], Sequence[str]] | None = None  # reads each `NAME=value`
    root: str = ""  # where to find the files that it sees

    def spellings(self) -> list[tuple[str, ...]]:
        """The arguments under each name that the program goes by. Bans apply to all of them."""
        paths = (*self.argv[:1], self.real_path, self.path)
        by_name = {os.path.basename(path): path for path in paths if path}
        return [(path, *self.argv[1:]) for path in by_name.values()]


class Stream(StrEnum):
    STDOUT = "stdout"  # all of a pty's output
    STDERR = "stderr"


class Chunk(Struct, frozen=True, gc=False):
    stream: Stream
    data: bytes
    skipped: int = 0  # bytes of output that were cut just before these


class Obstacle(StrEnum):
    PATH = "path"
    NETWORK = "network"
    LIMIT = "limit"
    BAN = "ban"
    SET_ASIDE = "set-aside"  # a new protected path, moved out of the workspace
    VARIABLE = "variable"  # one of the client's that was not passed on
    STOPPED = "stopped"  # processes that the sandbox ended for a reason other than a limit


class Blocked(Struct, frozen=True):
    """Something that the sandbox stopped."""

    obstacle: Obstacle
    target: str  # the path, the limit's name or the program; empty if there is none
    message: str  # what happened and what to do about it; may quote the command
    grant: str = ""  # the extra grant that would allow it


class Outcome(Struct, frozen=True):
    """How a command ended."""

    status: int  # as a shell gives it: 128 + N after signal N
    signal: int = 0
    limit: str = ""  # the field of `Limits` that was hit
    wall_time: float = 0
    cpu_time: float = 0
    peak_memory: int = 0
    cwd: str = ""  # where the shell was when it ended
    blocked: tuple[Blocked, ...] = ()
    left_running: bool = False  # it started processes that are still alive
    execs: tuple[Exec, ...] = ()  # in a preview, the programs that it started
