"""Which folders may be a workspace."""

import os

from ecluse import locations
from ecluse.workspace.repository import Repository
from ecluse_classifiers.places import is_within

#: The kernel takes no longer path, and resolving one would take quadratic time.
MAX_PATH = 4096

# Nothing below these is a project, except in the folders that are meant for source code.
_SYSTEM_TREES = (
    *("/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/proc", "/sbin"),
    *("/sys", "/usr", "/System", "/Library"),
)
_SOURCE_TREES = ("/usr/src/", "/usr/local/src/", "/dev/shm/")
SYSTEM_FOLDERS = frozenset(
    {
        *_SYSTEM_TREES,
        *("/", "/home", "/media", "/mnt", "/nix", "/opt", "/root", "/run", "/snap", "/srv", "/var"),
        *("/Applications", "/Users", "/Volumes", "/private"),
    }
)
_SHARED_FOLDERS = frozenset(
    {"/tmp", "/run/user", "/var/cache", "/var/lib", "/var/log", "/var/spool", "/var/tmp"}
)


class WorkspaceError(ValueError):
    """The workspace or the working folder cannot be used; the message says why."""


def resolve_workspace(workspace: str | None = None, cwd: str | None = None) -> tuple[str, str]:
    """The workspace and the working folder, absolute and with symlinks resolved.

    The workspace defaults to the git root above the working folder, else to that folder. The
    working folder defaults to the workspace, and is relative to it.
    """
    if not workspace:
        cwd = _existing_folder(cwd or ".", "working folder")
        workspace = _git_root(cwd) or cwd
    root = _existing_folder(workspace, "workspace")
    if objection := objection_to(root):
        raise WorkspaceError(f"{root} cannot be a workspace: it is {objection}")
    folder = _existing_folder(os.path.join(root, cwd), "working folder") if cwd else root
    if not is_within(folder, root):
        raise WorkspaceError(f"the working folder {folder} is outside the workspace {root}")
    return root, folder


def _existing_folder(path: str, role: str) -> str:
    if len(path) > MAX_PATH:
        raise WorkspaceError(f"the path of the {role} is longer than {MAX_PATH} characters")
    try:
        real = os.path.realpath(path, strict=True)
    except FileNotFoundError:
        raise WorkspaceError(f"the {role} {path} does not exist") from None
    except (OSError, ValueError) as error:
        raise WorkspaceError(f"the {role} {path!r} cannot be used: {error}") from None
    if not os.path.isdir(real):
        raise WorkspaceError(f"the {role} {path} is not a folder")
    return real


def _git_root(folder: str) -> str | None:
    """The nearest root that may be a workspace, which a home folder kept in git may not."""
    found = Repository.around(folder)
    return found.worktree if found and not objection_to(found.worktree) else None


def objection_to(folder: str) -> str | None:
    """What the real path is, if it is no folder to work in."""
    home = os.path.realpath(os.path.expanduser("~"))
    if folder == home:
        return "the home folder"
    in_system_tree = any(is_within(folder, tree) for tree in _SYSTEM_TREES)
    if folder in SYSTEM_FOLDERS or folder in _SHARED_FOLDERS:
        return "a system folder"
    if is_within(home, folder):
        return "above the home folder"
    if in_system_tree and not folder.startswith(_SOURCE_TREES) and not is_within(folder, home):
        return "a system folder"
    own = (locations.config_folder(), locations.state_folder(), locations.socket_folder())
    if any(is_within(folder, os.path.realpath(path)) for path in own):
        return "one of Ecluse's own folders"
    return None
