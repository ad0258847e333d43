"""Finds the programs that Ecluse itself runs."""

import os
import shutil
from functools import cache

_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"


@cache
def program(name: str) -> str | None:
    """The system's own copy comes first, since PATH may lead into a workspace."""
    found = shutil.which(name, path=_SYSTEM_PATH) or shutil.which(name)
    return found and os.path.realpath(found)
