"""The values that checkpoints take and give."""

import os

from msgspec import Struct

from ecluse.api.changes import Change, WrittenSecret


class CheckpointError(Exception):
    """A checkpoint, a change list or an undo cannot be had. The message names the cause."""


class UnknownOperationError(CheckpointError):
    """The operation or session has no changes on record."""


class UnchangedPathError(CheckpointError):
    """None of the chosen paths has a change on record."""


class Caps(Struct, frozen=True):
    """What keeps the store bounded."""

    #: No copy of a larger file is kept.
    file_bytes: int = 2 * 2**30
    #: The most that one operation keeps of a workspace.
    workspace_bytes: int = 5 * 2**30
    #: All workspaces together.
    store_bytes: int = 10 * 2**30
    age_seconds: float = 14 * 24 * 3600


class OperationFilter(Struct, frozen=True):
    """One operation, or all of a session's. Ids may be abbreviated."""

    operation: str = ""
    session: str = ""
    #: This operation and all later ones; with `session`, only that session's.
    since: str = ""
    #: Only these paths and what is below them, absolute or relative to the workspace.
    paths: tuple[str, ...] = ()


class OperationRecord(Struct, frozen=True):
    """Something that may write. `summary` is stored and shown as it is, so mask it first."""

    id: str
    session: str
    summary: str
    #: The sessions above a sub-agent's, whose diffs and undos take in its work.
    ancestors: tuple[str, ...] = ()
    #: Set if this operation is an undo.
    undoes: OperationFilter | None = None
    #: The operations that `undoes` chose at the time.
    takes_back: tuple[str, ...] = ()
    #: It runs code that writes files of its own choosing, as a build does.
    runs_code: bool = False

    @property
    def sessions(self) -> tuple[str, ...]:
        return (self.session, *self.ancestors) if self.session else ()


class Report(Struct, frozen=True):
    changes: tuple[Change, ...] = ()
    secrets: tuple[WrittenSecret, ...] = ()
    #: Why the list may be incomplete.
    problem: str = ""


def new_id() -> str:
    return os.urandom(6).hex()
