"""The values that go into the sandbox and come out of it."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from msgspec import Struct

from ecluse.api.jobs import Exec
from ecluse.grants.model import Grants
from ecluse.limits import Limits
from ecluse_classifiers.addresses import Address
from ecluse_classifiers.analysis import Access

#: Settles a connection that was not granted. None lets it through. Otherwise the text, if there
#: is any, says why not.
AskAbout = Callable[[Address], Awaitable[str | None]]


class SandboxError(Exception):
    """The command was not started. The message is for the user."""


class TooManyCommandsError(SandboxError):
    """The session already runs as many commands as its limits allow."""


class NoOverlayError(SandboxError):
    """This machine cannot put a workspace on an overlay."""


class Bans(Protocol):
    """The bans in force for a session, now. A refusal is one sentence that names the rule."""

    def on_exec(self, program: Exec) -> str | None: ...

    def on_host(self, host: str) -> str | None: ...

    def on_path(self, access: Access, path: str) -> str | None: ...

    def any_host(self) -> bool:
        """Whether any host is banned, so that even a wide sandbox must use the proxy."""

    def any_new_path(self) -> bool:
        """Whether writing any path is banned. No mount can mask one that does not exist yet."""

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


class Beside(Struct, frozen=True):
    """A running job whose sandbox a command joins, to see and signal its processes."""

    tag: int
    has_other_grants: bool  # then the command must be proved to open no file and run no code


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
    masked: tuple[str, ...] = ()  # values that its output must not show
    beside: Beside | None = None
    ask: AskAbout | None = None
    #: An empty folder. The workspace is then an overlay whose changes go to `upper` in there.
    preview: str = ""
