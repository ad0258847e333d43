"""The values that checkpoints take and give."""

from msgspec import Struct

from ecluse.api.changes import Change, WrittenSecret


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


class OperationFilter(Struct, frozen=True):
    """One operation, or all of a session's."""

    operation: str = ""
    session: str = ""


class OperationRecord(Struct, frozen=True):
    """Something that may write. `summary` is stored and shown as it is, so mask it first."""

    id: str
    session: str
    summary: str
    #: The sessions above a sub-agent's, whose diffs and undos take in its work.
    ancestors: tuple[str, ...] = ()
    #: Set if this operation is an undo.
    undoes: OperationFilter | None = None

    @property
    def sessions(self) -> tuple[str, ...]:
        return (self.session, *self.ancestors) if self.session else ()


class Report(Struct, frozen=True):
    changes: tuple[Change, ...] = ()
    secrets: tuple[WrittenSecret, ...] = ()
