"""Lets ripgrep, where it is installed, rule out the files in which a pattern cannot match.

The files that it names are then searched as without it, so the results are the same either way.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection

from ecluse.api.file_requests import Search
from ecluse.disk.programs import program

# The parts of a pattern that mean the same to RE2 and to ripgrep: in any text, and in ASCII text.
_CLASS = r"(?:\w-\w|[\w.,:;/=@ ]|\\[wds.-])+-?\]"
_PART = re.compile(
    rf"""(?P<anywhere>\(\?(?::|i\))|\((?!\?)|[\w !"\#%&',/:;<=>@`~|)?*+^$-]|\{{\d+(?:,\d*)?\}}
    |\\[wds.\\+*?()|\[\]{{}}^$]|\[{_CLASS})|\.|\\[bBWDS]|\[\^{_CLASS}|[^\x00-\x7f]""",
    re.ASCII | re.VERBOSE,
)
_RESPELLED = {"$": r"\r?$", r"\b": r"(?-u:\b)", r"\B": r"(?-u:\B)"}
#: Text in which the two may disagree: any that is not ASCII, and the vertical tab.
_DOUBTFUL = r"(?-u:[\x0b\x80-\xff])"
_OPTIONS = "--no-config --files-with-matches --null --hidden --no-ignore --glob=!.git/".split()


def candidates(request: Search, ignored: Collection[str], seconds: float) -> set[str] | None:
    """The real paths of all files that may match, in a folder. None if ripgrep cannot tell."""
    ripgrep, patterns = program("rg"), _patterns(request)
    if ripgrep is None or patterns is None:
        return None
    with tempfile.NamedTemporaryFile() as left_out:
        below = (path.removeprefix(request.path) for path in ignored if not re.search(r"\s", path))
        left_out.writelines(
            os.fsencode(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", p) + "\n") for p in below
        )
        left_out.flush()
        argv = [ripgrep, *_OPTIONS, f"--ignore-file={left_out.name}"]
        argv += ["--ignore-case"] * request.ignore_case + [f"--regexp={p}" for p in patterns]
        try:
            done = subprocess.run(
                [*argv, "."], capture_output=True, cwd=request.path, env={}, timeout=seconds
            )
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return None
    if done.returncode not in (0, 1) or done.stderr:
        return None
    names = os.fsdecode(done.stdout).split("\0")[:-1]
    return {os.path.join(request.path, name.removeprefix("./")) for name in names}


def _patterns(request: Search) -> list[str] | None:
    text = request.pattern
    if request.literal:
        text = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
    parts = list(_PART.finditer(text))
    if sum(len(part[0]) for part in parts) < len(text):
        return None
    pattern = "".join(_RESPELLED.get(part[0], part[0]) for part in parts)
    return [pattern] if all(part["anywhere"] for part in parts) else [pattern, _DOUBTFUL]
