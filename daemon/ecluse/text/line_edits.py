"""Which lines differ between two texts. Always right, though not always the shortest answer.

This is patience diff: lines that occur once on each side are matched, then the gaps between them.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

#: A stretch of old lines, and the new lines that take its place.
LineEdit = tuple[range, range]

_MAX_DEPTH = 8
# difflib is quadratic or worse, so it gets short stretches, and only so many pairs of lines in all.
_WINDOW = 60
_MAX_PAIRS = 2_000_000


def line_edits(old: list[str], new: list[str]) -> list[LineEdit]:
    return list(_Comparison(old, new).edits(range(len(old)), range(len(new))))


class _Comparison:
    def __init__(self, old: list[str], new: list[str]) -> None:
        self._old, self._new = old, new
        self._pairs_left = _MAX_PAIRS

    def edits(self, a: range, b: range, depth: int = 0) -> Iterator[LineEdit]:
        a, b = self._trimmed(a, b)
        old, new = self._old[a.start : a.stop], self._new[b.start : b.stop]
        if set(old).isdisjoint(new):
            if a or b:
                yield a, b
        elif depth < _MAX_DEPTH and (anchors := _anchors(old, new)):
            i = j = 0
            for next_i, next_j in [*anchors, (len(a), len(b))]:
                if i < next_i or j < next_j:
                    yield from self.edits(a[i:next_i], b[j:next_j], depth + 1)
                i, j = next_i + 1, next_j + 1
        else:
            yield from self._edits_by_window(a, b)

    def _trimmed(self, a: range, b: range) -> LineEdit:
        """Without the lines that both sides start or end with."""
        i, j, i_end, j_end = a.start, b.start, a.stop, b.stop
        while i < i_end and j < j_end and self._old[i] == self._new[j]:
            i, j = i + 1, j + 1
        while i < i_end and j < j_end and self._old[i_end - 1] == self._new[j_end - 1]:
            i_end, j_end = i_end - 1, j_end - 1
        return range(i, i_end), range(j, j_end)

    def _edits_by_window(self, a: range, b: range) -> Iterator[LineEdit]:
        while a and b and self._pairs_left > 0:
            x, y = a[:_WINDOW], b[:_WINDOW]
            self._pairs_left -= len(x) * len(y)
            old, new = self._old[x.start : x.stop], self._new[y.start : y.stop]
            steps = SequenceMatcher(None, old, new).get_opcodes()
            # An edit at the window's edge may only be the two sides having slipped: look again.
            if steps[-1][0] != "equal" and min(steps[-1][1], steps[-1][3]) > _WINDOW // 4:
                steps.pop()
            yield from ((x[i:i2], y[j:j2]) for tag, i, i2, j, j2 in steps if tag != "equal")
            a, b = self._trimmed(a[steps[-1][2] :], b[steps[-1][4] :])
        if a or b:
            yield a, b


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest series of unique lines that both sides have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old.get(line)}
    pairs = [(i, places[line]) for i, line in enumerate(old) if line in places]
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
