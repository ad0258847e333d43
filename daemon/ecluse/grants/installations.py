"""The folders that an installed program needs."""

import glob
import os
import re

from ecluse.grants.knowledge import system
from ecluse.grants.user import User, read_text


def installation(folder: str, user: User) -> list[str]:
    """What the programs in a folder need beside themselves."""
    prefix, name = os.path.split(folder)
    if packages := re.match(r".*?/node_modules(?=/)", folder):
        return [packages[0]]
    if name not in ("bin", "sbin") or not user.may_show(prefix):
        return []
    if any(glob.glob(mark, root_dir=prefix) for mark in system().toolchain_marks):
        return [prefix, *interpreter_of(os.path.join(prefix, "pyvenv.cfg"))]
    return [os.path.join(prefix, part) for part in ("lib", "lib64", "libexec", "share", "include")]


def interpreter_of(venv_settings: str) -> list[str]:
    """Sandboxed code can write a venv, so only what really is a Python installation counts."""
    homes = re.findall(r"^home\s*=\s*(/[^\0\n]*?)\s*$", read_text(venv_settings), re.MULTILINE)
    prefixes = [os.path.dirname(home) for home in homes[:1]]
    return [prefix for prefix in prefixes if glob.glob("lib*/py*/os.py", root_dir=prefix)]
