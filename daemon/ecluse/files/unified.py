"""Reading a unified diff of one file, and applying it to text with plain line ends."""

import re
from collections import deque

from msgspec import Struct

from ecluse.api.file_results import FileError, Problem
from ecluse.text.decoding import split_lines

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_SIGNATURE = "-- \n"  # ends the output of `git format-patch`


class Hunk(Struct, frozen=True):
    index: int  # of the first old line, from 0
    old: list[str]
    new: list[str]


def parse(diff: str, file_exists: bool) -> list[Hunk]:
    """The names in the diff's header are not used: the request names the file."""
    lines = deque(split_lines(diff.removeprefix("\ufeff").removesuffix("\n") + "\n"))
    header = []
    while lines and not lines[0].startswith("@@"):
        header.append(lines.popleft())
    _check_header(header, file_exists)
    hunks: list[Hunk] = []
    while lines and lines[0] != _SIGNATURE:
        line = lines.popleft()
        if line.startswith("@@"):
            hunks.append(_hunk(line, lines, len(hunks) + 1))
        elif line.startswith(("diff ", "Index: ", "--- ")):
            raise _invalid("the diff covers several files; send one patch for each")
        elif line.strip():
            raise _invalid(f"hunk {len(hunks)} has more lines than its @@ line says")
    if not hunks:
        raise _invalid("the diff has no hunk that starts with @@")
    return hunks


def apply(hunks: list[Hunk], text: str) -> str:
    """A hunk goes where it says, or else at the one place where all its old lines fit."""
    lines = split_lines(text)
    result: list[str] = []
    position = shift = 0
    for number, hunk in enumerate(hunks, 1):
        index = hunk.index + shift
        if not position <= index <= len(lines) or lines[index : index + len(hunk.old)] != hunk.old:
            index = _only_place(hunk, text, number)
        if index < position:
            raise _invalid(f"hunk {number} overlaps the one before, or is out of order")
        result += lines[position:index] + hunk.new
        position, shift = index + len(hunk.old), index - hunk.index
    result += lines[position:]
    if not all(line.endswith("\n") for line in result[:-1]):
        raise FileError(Problem.MISMATCH, "the diff and the file differ on the last line's end")
    return "".join(result)


def _check_header(header: list[str], file_exists: bool) -> None:
    if any(line.startswith(("+++ /dev/null", "rename from ")) for line in header):
        raise _invalid("the diff deletes or renames the file; ask for a delete or a move instead")
    if sum(line.startswith("diff ") for line in header) > 1:
        raise _invalid("the diff covers several files; send one patch for each")
    creates = any(line.startswith("--- /dev/null") for line in header)
    if creates and file_exists:
        raise FileError(Problem.EXISTS, "the diff creates the file, but it exists")
    if not creates and not file_exists:
        raise FileError(Problem.NOT_FOUND, "No such file or directory")


def _hunk(first: str, lines: deque[str], number: int) -> Hunk:
    if not (match := _HUNK.match(first)):
        raise _invalid(f"hunk {number} does not start with @@ -line,count +line,count @@")
    start, old_count, new_count = (int(group or 1) for group in match.groups())
    old: list[str] = []
    new: list[str] = []
    sides = {" ": (old, new), "\n": (old, new), "-": (old,), "+": (new,)}
    while lines and lines[0][0] in sides and (len(old) < old_count or len(new) < new_count):
        line = lines.popleft()
        content = line[1:] or "\n"  # editors strip the space from an empty line of context
        if lines and lines[0].startswith("\\"):
            lines.popleft()
            content = content[:-1]
        for side in sides[line[0]]:
            side.append(content)
    if (len(old), len(new)) != (old_count, new_count):
        counts = f"{len(old)} old and {len(new)} new lines, not {old_count} and {new_count}"
        raise _invalid(f"hunk {number} has {counts} as its @@ line says")
    return Hunk(start - 1 if old else start, old, new)


def _only_place(hunk: Hunk, text: str, number: int) -> int:
    # With a line end in front and a mark behind, only whole lines can match.
    text, old = f"\n{text}\0", "\n" + "".join(hunk.old)
    old += "" if old.endswith("\n") else "\0"
    offset = text.find(old)
    if offset < 0 or not hunk.old:
        raise FileError(Problem.MISMATCH, f"hunk {number} does not fit the file")
    if text.find(old, offset + 1) >= 0:
        message = f"hunk {number} does not fit at its line, and fits several other places"
        raise FileError(Problem.MISMATCH, message)
    return text.count("\n", 0, offset)


def _invalid(message: str) -> FileError:
    return FileError(Problem.INVALID, message)
