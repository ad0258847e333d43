"""Moves a path out of a user's folder, to where they can get it back."""

import os
import shutil
import tempfile

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.disk.nofollow import open_parent
from ecluse.workspace.paths import unlocked


def set_aside(path: str, root: str, keep_in: str) -> Blocked:
    try:
        with unlocked(root, path), open_parent(path) as (parent, name):
            place = _move(f"/proc/self/fd/{parent}/{name}", path, keep_in)
        fate = f"it was moved to {place}"
    except OSError as error:
        fate = f"it could not be moved away ({error.strerror}), so check it"
    message = (
        f"{path} appeared while a command could write there. It decides what runs outside "
        f"the sandbox, so {fate}. To keep it, move it back once no command is running, or ask "
        f"with the grant write:{path}."
    )
    return Blocked(Obstacle.SET_ASIDE, path, message, f"write:{path}")


def _move(handle: str, path: str, keep_in: str) -> str:
    try:
        os.makedirs(keep_in, 0o700, exist_ok=True)
        place = os.path.join(tempfile.mkdtemp(prefix="", dir=keep_in), os.path.basename(path))
        shutil.move(handle, place)
    except OSError:  # as with a full disk; under another name it is harmless too
        suffix = f".set-aside-{os.urandom(4).hex()}.sample"
        os.rename(handle, handle + suffix)
        return path + suffix
    return place
