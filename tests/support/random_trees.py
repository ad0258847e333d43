"""Random folders, and random changes to them."""

import os
import stat
from contextlib import ExitStack

from ecluse.sandbox.mounts.scratch import remove_tree
from tests.support.checkpoints import opened_up, picture

NAMES = ["a", "b", "a.b", "A", "-rf", "with space", "line\nend", "é", "\udcff", "*", "x" * 255]
FILE_MODES = [0o644, 0o644, 0o755, 0o600, 0o444, 0o200, 0, 0o4755]
FOLDER_MODES = [0o755, 0o755, 0o700, 0o555, 0o400, 0o100, 0, 0o1777]


def scramble(root, random, times):
    """Makes that many changes below `root`, of every kind, whatever the permissions."""
    for _ in range(times):
        found = picture(root)
        folders = ["", *sorted(p for p, (mode, _) in found.items() if stat.S_ISDIR(mode))]
        path = os.path.join(random.choice(folders), random.choice(NAMES))
        if found and random.random() < 0.4:
            path = random.choice(sorted(found))
        with ExitStack() as stack:
            parent = str(root)
            for name in path.split("/")[:-1]:
                parent = os.path.join(parent, name)
                stack.enter_context(opened_up(parent, 0o700))
            (_alter if path in found else _create)(os.path.join(root, path), random)


def _create(path, random):
    kind = random.choices(["file", "folder", "link", "pipe"], [5, 4, 2, 1])[0]
    if kind == "link":
        os.symlink(random.choice([*NAMES, "..", "/nowhere"]), path)
    elif kind == "pipe":
        os.mkfifo(path)
    elif kind == "folder":
        os.mkdir(path)
        os.chmod(path, random.choice(FOLDER_MODES))
    else:
        with open(path, "wb") as file:
            file.write(random.randbytes(random.choices([0, 1, 40, 600_000], [3, 3, 9, 1])[0]))
        os.chmod(path, random.choice(FILE_MODES))


def _alter(path, random):
    status = os.lstat(path)
    is_folder, is_file = stat.S_ISDIR(status.st_mode), stat.S_ISREG(status.st_mode)
    action = random.choice(["mode", "rewrite", "rename", "remove", "replace"])
    sibling = os.path.join(os.path.dirname(path), random.choice(NAMES))
    if action == "mode" and (is_folder or is_file):
        os.chmod(path, random.choice(FOLDER_MODES if is_folder else FILE_MODES))
    elif action == "rewrite" and is_file:
        with opened_up(path, 0o200), open(path, "wb") as file:
            file.write(random.randbytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    elif action == "rename" and not os.path.lexists(sibling):
        os.rename(path, sibling)
    else:
        if is_folder:
            os.chmod(path, 0o700)
        (remove_tree if is_folder else os.unlink)(path)
        if action == "replace":
            _create(path, random)
