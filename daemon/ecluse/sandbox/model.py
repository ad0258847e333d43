"""The values that go into the sandbox and come out of it."""

import os
from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from ecluse.limits import Limits
from ecluse.sandbox.access.grants import Grants
from ecluse_classifiers.analysis import Access


class SandboxError(Exception):
    """The command was not started. The message is for the user."""


class TooManyCommandsError(SandboxError):
    """The session already runs as many commands as its limits allow."""


class NoOverlayError(SandboxError):
    """This machine cannot put a workspace on an overlay."""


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

    def spellings(self) -> list[tuple[str, ...]]:
        """The arguments under each name that the program goes by. Bans apply to all of them."""
        paths = (*self.argv[:1], self.real_path, self.path)
        by_name = {os.path.basename(path): path for path in paths if path}
        return [(path, *self.argv[1:]) for path in by_name.values()]


class Bans(Protocol):
    """The bans in force for a session, now. A refusal is one sentence that names the rule."""

    def on_exec(self, program: Exec) -> str | None: ...

    def on_host(self, host: str) -> str | None: ...

    def on_path(self, access: Access, path: str) -> str | None: ...

    def any_host(self) -> bool:
        """Whether any host is banned, so that even a wide sandbox must use the proxy."""

    def any_new_path(self) -> bool:
        """Whether writing any path is banned. No mount can cover one that does not exist yet."""

    def paths(self) -> tuple[Sequence[str], Sequence[str]]:
        """The existing paths to hide, and those to keep from change."""


class NoBans:
    def on_exec(self, program: Exec) -> str | None:
        return None

    def on_host(self, host: str) -> str | None:
        return None

    def on_path(self, access: Access, path: str) -> str | None:
        return None

    def any_host(self) -> bool:
        return False

    def any_new_path(self) -> bool:
        return False

    def paths(self) -> tuple[Sequence[str], Sequence[str]]:
        return (), ()


class Command(Struct, frozen=True):
    """One command to run with bash."""

    text: str
    cwd: str
    grants: Grants = Grants()
    limits: Limits = Limits()
    stdin: bytes = b""
    interactive: bool = False  # input stays open after `stdin`, for `Job.write`
    terminal: tuple[int, int] | None = None  # rows and columns of a pty
    read_only: tuple[str, ...] = ()  # more paths to keep from change, at the full level
    #: An empty folder. The workspace is then an overlay whose changes go to `upper` in there.
    preview: str = ""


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
