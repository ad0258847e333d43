"""The values that checkpoints take and give."""

from enum import StrEnum

from msgspec import Struct


class CheckpointError(Exception):
    """A checkpoint, a change list or an undo cannot be had. The message names the cause."""


class Caps(Struct, frozen=True):
    """What keeps the store bounded."""

    #: A larger file is listed when it changes, but no copy of it is kept.
    file_bytes: int = 100 * 2**20
    #: A workspace that holds more than this gets checkpoints of named files only.
    workspace_bytes: int = 5 * 2**30
    #: All workspaces together.
    store_bytes: int = 10 * 2**30
    age_seconds: float = 14 * 24 * 3600


class Progress(Struct, frozen=True):
    """How far the first copy of a workspace has come. `total` grows while files are counted."""

    done: int = 0
    total: int = 0
    ready: bool = False
    #: Why the whole workspace cannot be checkpointed.
    problem: str = ""


class Selection(Struct, frozen=True):
    """One operation, or all of a session's."""

    operation: str = ""
    session: str = ""


class Operation(Struct, frozen=True):
    """Something that may write. `summary` is stored and shown as it is, so mask it first."""

    id: str
    session: str
    summary: str
    #: The sessions above a sub-agent's, whose diffs and undos take in its work.
    ancestors: tuple[str, ...] = ()
    #: Set if this operation is an undo.
    undoes: Selection | None = None

    @property
    def sessions(self) -> tuple[str, ...]:
        return (self.session, *self.ancestors) if self.session else ()


class Action(StrEnum):
    CREATED = "created"
    CHANGED = "changed"
    DELETED = "deleted"


class Change(Struct, frozen=True):
    #: Relative to the workspace, as `os.fsdecode` gives it.
    path: str
    action: Action
    is_folder: bool = False
    #: False if no copy of what was there before is kept.
    undoable: bool = True
    #: Another operation was running too, and may be the author.
    shared: bool = False


class WrittenSecret(Struct, frozen=True):
    """Where a key or password seems to have been written. Never the value."""

    path: str
    line: int
    kind: str


class Report(Struct, frozen=True):
    changes: tuple[Change, ...] = ()
    secrets: tuple[WrittenSecret, ...] = ()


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
