"""Unified diffs for people to read: masked, bounded, and near-linear on large files."""

from bisect import bisect_right
from collections.abc import Iterator

from ecluse.api.changes import Diff, Secret
from ecluse.text.decoding import decode, split_lines
from ecluse.text.line_edits import LineEdit, line_edits
from ecluse.text.masking import Masker
from ecluse.text.terminal import one_line

MAX_COMPARED_BYTES = 16 << 20
MAX_DIFF_CHARACTERS = 1 << 20
#: By a line's first character.
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan", "\\": "yellow"}
_CONTEXT = 3


def diff_file(path: str, old: bytes | None, new: bytes | None) -> Diff:
    """None stands for an absent file. `path` is only a label."""
    if old == new:
        return Diff(path)
    header = _header(path, old is not None, new is not None)
    old, new = old or b"", new or b""
    sizes = f"{len(old)} bytes before, {len(new)} after\n"
    if max(len(old), len(new)) > MAX_COMPARED_BYTES:
        return Diff(path, f"{header}Too large to compare: {sizes}", cut=True)
    before, after = decode(old), decode(new)
    if before is None or after is None:
        return Diff(path, f"{header}Binary file: {sizes}", binary=True)
    if before.text == after.text and old != new:
        return Diff(path, f"{header}Only the encoding changes: {sizes}")
    return _diff_text(path, header, before.text, after.text)


def _header(path: str, existed: bool, exists: bool) -> str:
    # A line end in a name would pass for further lines of the diff.
    name = one_line(path)
    old, new = (name, name) if name.startswith("/") else (f"a/{name}", f"b/{name}")
    return f"--- {old if existed else '/dev/null'}\n+++ {new if exists else '/dev/null'}\n"


def _diff_text(path: str, header: str, old: str, new: str) -> Diff:
    # Whole files are masked, since a hunk can show part of a key without the line that names it.
    # The real lines are compared, so that a changed secret still shows as a changed line.
    old_lines, new_lines = split_lines(old), split_lines(new)
    edits = line_edits(old_lines, new_lines)
    masker = Masker(new)
    old_lines, new_lines = split_lines(Masker(old).masked), split_lines(masker.masked)
    lines, room = [header], MAX_DIFF_CHARACTERS
    for line in (
        line for hunk in _hunks(edits) for line in _hunk_lines(hunk, old_lines, new_lines)
    ):
        if len(line) > room:
            lines.append(f"{line[:room]}\n\\ The rest of the diff is left out\n")
            room = -1
            break
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
        room -= len(line)
    return Diff(
        path,
        "".join(lines),
        added=sum(len(added) for _, added in edits),
        removed=sum(len(removed) for removed, _ in edits),
        secrets=tuple(secret for secret in masker.secrets if _is_added(secret, new, edits)),
        cut=room < 0,
    )


def _is_added(secret: Secret, text: str, edits: list[LineEdit]) -> bool:
    first = secret.line - 1
    last = first + text.count("\n", secret.start, secret.end)
    index = bisect_right(edits, first, key=lambda edit: edit[1].stop)
    return index < len(edits) and edits[index][1].start <= last


def _hunks(edits: list[LineEdit]) -> list[list[LineEdit]]:
    hunks: list[list[LineEdit]] = []
    for edit in edits:
        if not hunks or edit[0].start - hunks[-1][-1][0].stop > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(edit)
    return hunks


def _hunk_lines(hunk: list[LineEdit], old: list[str], new: list[str]) -> Iterator[str]:
    (first_a, first_b), (last_a, last_b) = hunk[0], hunk[-1]
    lead, tail = min(_CONTEXT, first_a.start), min(_CONTEXT, len(old) - last_a.stop)
    shown_a = range(first_a.start - lead, last_a.stop + tail)
    shown_b = range(first_b.start - lead, last_b.stop + tail)
    yield f"@@ -{_position(shown_a)} +{_position(shown_b)} @@\n"
    position = shown_a.start
    for a, b in hunk:
        yield from (f" {line}" for line in old[position : a.start])
        yield from (f"-{old[i]}" for i in a)
        yield from (f"+{new[j]}" for j in b)
        position = a.stop
    yield from (f" {line}" for line in old[position : shown_a.stop])


def _position(lines: range) -> str:
    if len(lines) == 1:
        return str(lines.stop)
    return f"{lines.start + 1 if lines else lines.start},{len(lines)}"
