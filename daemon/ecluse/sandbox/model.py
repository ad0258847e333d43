"""The values that go into the sandbox and come out of it."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence, Set
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from ecluse.api.jobs import Blocked, Exec
from ecluse.grants.model import Grants
from ecluse.limits import Limits
from ecluse.workspace.model import Workspace
from ecluse.workspace.survey import Survey
from ecluse_classifiers.addresses import Address
from ecluse_classifiers.analysis import Access
from ecluse_classifiers.places import is_within

#: Settles a connection that was not granted. None lets it through. Otherwise the text, if there
#: is any, says why not.
AskAbout = Callable[[Address], Awaitable[str | None]]


class SandboxError(Exception):
    """The command was not started. The message is for the user."""


class TooManyCommandsError(SandboxError):
    """The session already runs as many commands as its limits allow."""


class NoOverlayError(SandboxError):
    """This machine cannot put a workspace on an overlay."""


class RefusedError(Exception):
    """The call fails with `code`. `blocked` says why, unless the program's own message will."""

    def __init__(self, code: int, blocked: Blocked | None = None) -> None:
        self.code, self.blocked = code, blocked


class NotKeptError(Exception):
    """A write must not go ahead, since it could not be undone."""


class Intent(Enum):
    """What is about to happen to a path."""

    WRITE = auto()  # it is made, written or replaced
    REMOVE = auto()
    MOVE = auto()  # its bytes live on under another name
    ATTRIBUTES = auto()
    TIMES = auto()


class Activity(Struct, frozen=True):
    """What a command may still be writing."""

    paths: Set[str]  # named by calls that may not have ended; a folder stands for all below it
    inodes: Set[int]  # open for writing, or mapped

    def includes(self, path: str, status: os.stat_result | None) -> bool:
        is_open = status is not None and status.st_ino in self.inodes
        return is_open or any(is_within(path, each) for each in self.paths)


class WriteRecorder(Protocol):
    """Is told of a command's writes, in the thread that holds them."""

    #: The sandbox sets it. None if it cannot tell.
    activity: Callable[[], Activity | None]

    @property
    def unsettled(self) -> Collection[str]: ...

    def before(self, path: str, status: os.stat_result | None, intent: Intent) -> None:
        """`status` is what is there now. Raises NotKeptError to refuse the write."""

    def expect(self, intent: Intent, path: str, source: str = "") -> None:
        """The command is about to open the path (WRITE), move `source` there, or set its times.

        WRITE with a `source`: that file, which may be open, gets there as its folder is moved.
        """

    def settle(self, is_urgent: Callable[[], bool] = ...) -> None:
        """A good moment to look at what has been written."""


PathBans = Callable[[Access, str], str | None]


class Bans(Protocol):
    """The bans in force for a session, now. A refusal is one sentence that names the rule."""

    def on_exec(self, program: Exec) -> str | None: ...

    def on_host(self, host: str) -> str | None: ...

    def on_path(self, access: Access, path: str) -> str | None: ...

    def any_host(self) -> bool:
        """Whether any host is banned, so that even a wide sandbox must use the proxy."""

    def on_writes(self) -> PathBans | None:
        """A quicker `on_path`, as the bans are now. None if no write is banned."""

    def paths(self, granted: Sequence[str] = ()) -> tuple[Sequence[str], Sequence[str]]:
        """The existing paths to hide, and those to keep from change.

        `granted` are the command's paths outside the workspace."""


class NoBans:
    def on_exec(self, program: Exec) -> str | None:
        return None

    def on_host(self, host: str) -> str | None:
        return None

    def on_path(self, access: Access, path: str) -> str | None:
        return None

    def any_host(self) -> bool:
        return False

    def on_writes(self) -> PathBans | None:
        return None

    def paths(self, granted: Sequence[str] = ()) -> tuple[Sequence[str], Sequence[str]]:
        return (), ()


class Beside(Struct, frozen=True):
    """A running job whose sandbox a command joins, to see and signal its processes."""

    tag: int
    has_other_grants: bool  # then the command must be proved to open no file and run no code


class Guarded(Struct):
    """A folder of the user's, with a command's grants as they are spelled there."""

    model: Workspace
    grants: Grants
    survey: Survey
    own: tuple[str, ...] = ()  # secrets that sandboxed code made itself


class Command(Struct, frozen=True):
    """One command to run with bash."""

    text: str
    cwd: str
    grants: Grants = Grants()
    limits: Limits = Limits()
    stdin: bytes = b""
    interactive: bool = False  # input stays open after `stdin`, for `Job.write`
    terminal: tuple[int, int] | None = None  # rows and columns of a pty
    recorder: WriteRecorder | None = None
    watched: tuple[str, ...] = ()  # further folders whose changes are recorded
    #: It may run on while the person works, so its reads are held too.
    is_server: bool = False
    masked: tuple[str, ...] = ()  # values that its output must not show
    beside: Beside | None = None
    ask: AskAbout | None = None
    #: An empty folder. The workspace is then an overlay whose changes go to `upper` in there.
    preview: str = ""
