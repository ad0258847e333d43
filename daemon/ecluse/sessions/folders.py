"""Which further folders a session may have."""

import os
from collections.abc import Sequence

from ecluse.api.errors import InvalidError, NotPermittedError
from ecluse.api.verdict import Folder
from ecluse.grants.user import User
from ecluse.policy.model import Policy
from ecluse.workspace.root import MAX_PATH, objection_to
from ecluse_classifiers.places import is_within

MAX_FOLDERS = 50


def resolved(folders: Sequence[Folder], workspace: str, policy: Policy) -> tuple[Folder, ...]:
    """With real paths, less those that do not exist or that the workspace holds anyway."""
    if len(folders) > MAX_FOLDERS:
        raise InvalidError(f"a session has at most {MAX_FOLDERS} further folders")
    writable: dict[str, bool] = {}
    for folder in folders:
        if not os.path.isabs(folder.path) or len(folder.path) > MAX_PATH or "\0" in folder.path:
            raise InvalidError(f"a folder must be an absolute path, not {folder.path[:200]!r}")
        real = os.path.realpath(folder.path)
        # Code in the workspace can make a link there lead anywhere.
        if os.path.isdir(real) and not any(
            is_within(path, workspace) for path in (real, os.path.normpath(folder.path))
        ):
            if objection := _objection(Folder(real, folder.writable), policy):
                raise NotPermittedError(f"{real} cannot be added to a session: it is {objection}")
            writable[real] = writable.get(real, False) or folder.writable
    return tuple(Folder(*each) for each in writable.items())


def usable(folder: Folder, policy: Policy) -> bool:
    """Whether a session would take it. An agent's settings may name folders that none would."""
    return not _objection(Folder(os.path.realpath(folder.path), folder.writable), policy)


def _objection(folder: Folder, policy: Policy) -> str:
    places = policy.places
    if objection := objection_to(folder.path):
        return objection
    if User(policy.root, {}, places).is_too_wide(folder.path):
        return "shared by many programs"
    if places.is_secret(folder.path):
        return "secret"
    return "protected" if folder.writable and places.is_protected(folder.path) else ""
