"""Unified diffs for people to read: masked, bounded, and near-linear on large files."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

from msgspec import Struct

from ecluse.decoding import decode, split_lines
from ecluse.masking import Masker, Secret
from ecluse.terminal import one_line

MAX_COMPARED_BYTES = 16 << 20
MAX_DIFF_CHARACTERS = 1 << 20
_CONTEXT = 3
# difflib is quadratic or worse, so it only gets short stretches.
_MAX_DIFFLIB_LINES = 60
_MAX_DEPTH = 8

_Edit = tuple[range, range]


class Diff(Struct, frozen=True):
    """How one file changes. `text` is masked, and empty if nothing does."""

    path: str
    text: str = ""
    added: int = 0
    removed: int = 0
    secrets: tuple[Secret, ...] = ()  # those on added lines, placed in the new file
    binary: bool = False
    cut: bool = False  # `text` leaves changes out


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


def line_edits(old: list[str], new: list[str]) -> list[_Edit]:
    """Each stretch of old lines that changes, with the new lines that take its place."""
    return list(_edits(old, new, range(len(old)), range(len(new)), 0))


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
    text = header + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for hunk in _hunks(edits)
        for line in _hunk_lines(hunk, old_lines, new_lines)
    )
    added = {index + 1 for _, lines in edits for index in lines}
    secrets = tuple(
        secret
        for secret in masker.secrets
        if not added.isdisjoint(
            range(secret.line, secret.line + new.count("\n", secret.start, secret.end) + 1)
        )
    )
    cut = len(text) > MAX_DIFF_CHARACTERS
    if cut:
        text = f"{text[:MAX_DIFF_CHARACTERS]}\n\\ The rest of the diff is left out\n"
    return Diff(path, text, len(added), sum(len(lines) for lines, _ in edits), secrets, cut=cut)


def _edits(old: list[str], new: list[str], a: range, b: range, depth: int) -> Iterator[_Edit]:
    """Patience diff: lines that occur once on each side are matched, then the gaps between them."""
    a, b = _trimmed(old, new, a, b)
    if not a or not b:
        if a or b:
            yield a, b
    elif depth < _MAX_DEPTH and (anchors := _anchors(old, new, a, b)):
        i, j = a.start, b.start
        for next_i, next_j in [*anchors, (a.stop, b.stop)]:
            if i < next_i or j < next_j:
                yield from _edits(old, new, range(i, next_i), range(j, next_j), depth + 1)
            i, j = next_i + 1, next_j + 1
    else:
        yield from _edits_by_window(old, new, a, b)


def _trimmed(old: list[str], new: list[str], a: range, b: range) -> _Edit:
    """Without the lines that both sides start or end with."""
    i, j, i_end, j_end = a.start, b.start, a.stop, b.stop
    while i < i_end and j < j_end and old[i] == new[j]:
        i, j = i + 1, j + 1
    while i < i_end and j < j_end and old[i_end - 1] == new[j_end - 1]:
        i_end, j_end = i_end - 1, j_end - 1
    return range(i, i_end), range(j, j_end)


def _anchors(old: list[str], new: list[str], a: range, b: range) -> list[tuple[int, int]]:
    """The longest series of unique lines that both sides have in the same order."""
    in_old, in_new = Counter(old[a.start : a.stop]), Counter(new[b.start : b.stop])
    places = {new[j]: j for j in b if in_new[new[j]] == 1 == in_old.get(new[j])}
    pairs = [(i, places[old[i]]) for i in a if old[i] in places]
    ends: list[int] = []  # for each length of series, the lowest line that one can end on
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    series: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(series) - 1:
            series.append(pair)
    return series[::-1]


def _edits_by_window(old: list[str], new: list[str], a: range, b: range) -> Iterator[_Edit]:
    """For stretches without a unique line. Always right, though not always the shortest."""
    if set(old[a.start : a.stop]).isdisjoint(new[b.start : b.stop]):
        yield a, b
        return
    while a or b:
        x, y = a[:_MAX_DIFFLIB_LINES], b[:_MAX_DIFFLIB_LINES]
        matcher = SequenceMatcher(None, old[x.start : x.stop], new[y.start : y.stop])
        steps = matcher.get_opcodes()
        # An edit at the window's edge may only be the two sides having slipped: look again.
        if steps[-1][0] != "equal" and min(steps[-1][1], steps[-1][3]) > _MAX_DIFFLIB_LINES // 4:
            steps.pop()
        yield from ((x[i:i2], y[j:j2]) for tag, i, i2, j, j2 in steps if tag != "equal")
        a, b = _trimmed(old, new, a[steps[-1][2] :], b[steps[-1][4] :])


def _hunks(edits: list[_Edit]) -> list[list[_Edit]]:
    hunks: list[list[_Edit]] = []
    for edit in edits:
        if not hunks or edit[0].start - hunks[-1][-1][0].stop > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(edit)
    return hunks


def _hunk_lines(hunk: list[_Edit], old: list[str], new: list[str]) -> Iterator[str]:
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
