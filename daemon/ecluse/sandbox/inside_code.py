"""The package `inside` as it was when the daemon started, for the processes that run it.

An upgrade replaces the installed files while the old daemon still serves, and the two must agree.
"""

import fcntl
import marshal
import os
import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from ecluse.sandbox import inside

#: Outside any virtual environment, so that a sandbox needs only its own folders.
INTERPRETER = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
_HEADER = MAGIC_NUMBER + bytes(12)  # of compiled code that has no source to be compared with


@cache
def archive() -> int:
    """A sealed file in memory, which each such process must inherit. The first call blocks."""
    made = os.memfd_create("ecluse-inside", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    with open(made, "wb", closefd=False) as file, ZipFile(file, "w") as modules:
        for path in Path(inside.__file__).parent.glob("*.py"):
            code = SourceFileLoader(path.stem, str(path)).get_code(path.stem)
            modules.writestr(ZipInfo(f"inside/{path.stem}.pyc"), _HEADER + marshal.dumps(code))
    fcntl.fcntl(
        made, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK
    )
    return made


def python_running(module: str, passes_on: bool = False) -> list[str]:
    """With `passes_on`, the archive stays open for a program that this one starts."""
    steps = [
        f"import os, sys; sys.path.append('/proc/self/fd/{archive()}')",
        f"from inside.{module} import main",
        "main()" if passes_on else f"os.close({archive()}); main()",
    ]
    return [INTERPRETER, "-I", "-S", "-X", "utf8", "-c", "; ".join(steps)]
