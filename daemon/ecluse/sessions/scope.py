"""Which sessions an approver's call is about."""

import os
from collections.abc import Sequence

from msgspec import Struct

from ecluse.api.errors import InvalidError
from ecluse.workspace.root import MAX_PATH
from ecluse_classifiers.places import is_within

MAX_WORKSPACES = 100


class SessionScope(Struct, frozen=True):
    """With neither part, it covers every session."""

    session_id: str = ""  # with its sub-agents
    workspaces: tuple[str, ...] = ()

    def covers(self, lineage: Sequence[str], workspace: str) -> bool:
        """An agent works in a folder if its workspace is that folder, lies in it or holds it."""
        if self.session_id and self.session_id not in lineage:
            return False
        return not self.workspaces or any(
            is_within(workspace, each) or is_within(each, workspace)
            for each in self.workspaces
            if workspace
        )


def scope_of(session_id: str, workspaces: Sequence[str]) -> SessionScope:
    if len(workspaces) > MAX_WORKSPACES:
        raise InvalidError(f"a call names at most {MAX_WORKSPACES} workspaces")
    return SessionScope(session_id, tuple(map(real_folder, workspaces)))


def real_folder(path: str) -> str:
    """A folder as sessions name it. It need not exist any more."""
    if not os.path.isabs(path) or len(path) > MAX_PATH or "\0" in path:
        raise InvalidError(f"a workspace must be an absolute path, not {path[:200]!r}")
    return os.path.realpath(path)
