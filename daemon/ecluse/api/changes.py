"""What an operation changed, as clients are told it."""

from enum import StrEnum

from msgspec import Struct


class Progress(Struct, frozen=True):
    """Checkpoints need no preparation, so a session is `ready` as soon as it opens."""

    done: int = 0
    total: int = 0
    ready: bool = False
    problem: str = ""


class Action(StrEnum):
    CREATED = "created"
    CHANGED = "changed"
    DELETED = "deleted"


class Change(Struct, frozen=True):
    #: Relative to the workspace, or absolute outside it, as `os.fsdecode` gives it.
    path: str
    action: Action
    is_folder: bool = False
    #: False if no copy of what was there before is kept.
    undoable: bool = True
    #: Another operation wrote it at the same time.
    shared: bool = False


class WrittenSecret(Struct, frozen=True):
    """Where a key or password seems to have been written. Never the value."""

    path: str
    line: int
    kind: str


class Preview(Struct, frozen=True):
    """What a command did on a throwaway copy of the workspace. All text is masked."""

    changes: tuple[Change, ...] = ()
    secrets: tuple[WrittenSecret, ...] = ()
    diff: str = ""
    programs: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    exit_status: int | None = None
    #: Why there is no preview, if there is none.
    unavailable: str = ""


class Secret(Struct, frozen=True):
    """Where a secret is. The value is left out, so that this can be shown and stored."""

    kind: str
    start: int
    end: int
    line: int


class Diff(Struct, frozen=True):
    """How one file changes. `text` is masked, and empty if nothing does."""

    path: str
    text: str = ""
    added: int = 0
    removed: int = 0
    secrets: tuple[Secret, ...] = ()  # those on added lines, placed in the new file
    binary: bool = False
    cut: bool = False  # `text` leaves changes out


class FileVersions(Struct, frozen=True):
    """A file's contents on both sides of a change. None stands for an absent file."""

    path: str
    before: bytes | None = None
    after: bytes | None = None
    #: Why the contents cannot be given, if so.
    unavailable: str = ""
