"""The file requests in an `apply_patch` text, which Codex, Copilot and VS Code use for edits."""

import re
from collections.abc import Iterator

from ecluse import files

# The agents trim a line before they look for a header in it.
_HEADER = re.compile(r"^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)", re.M)


def read_patch(text: str) -> Iterator[files.Edit]:
    """The paths are exact. The contents serve only for the diff that a person is shown."""
    _, *parts = _HEADER.split(text)
    previous = ""
    for verb, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        path = name.strip()
        if verb == "Add File":
            yield files.Write(path, _side(body, "+"))
        elif verb == "Delete File":
            yield files.Delete(path)
        elif verb == "Move to":
            yield files.Move(previous, path, overwrite=True)
        else:
            hunks = [hunk for hunk in re.split(r"\n@@.*", body) if _side(hunk, " -+")]
            changes = (files.Replacement(_side(hunk, " -"), _side(hunk, " +")) for hunk in hunks)
            yield files.Patch(path, tuple(changes))
        previous = path


def _side(hunk: str, marks: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk.split("\n") if line and line[0] in marks)
