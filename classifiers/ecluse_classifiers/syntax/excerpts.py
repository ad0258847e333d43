"""Text with pieces cut out, such as line continuations, and the way back to its offsets."""

import re
from bisect import bisect_left, bisect_right

from ecluse_classifiers.syntax.tree import Node


class Excerpt:
    """`source[start:end]` without what the first group of `cut` matches."""

    def __init__(self, source: str, start: int, end: int, cut: re.Pattern[str] | None) -> None:
        self.source = source
        self._cuts: list[int] = []  # where each cut lies in `text`
        self._resumes: list[int] = []  # where `source` goes on after it
        self._shifts = [start]  # how far `source` is ahead, before any cut and after each
        whole = source[start:end]
        pieces, kept = [], 0
        for match in cut.finditer(whole) if cut else ():
            if match.lastindex:
                pieces.append(whole[kept : match.start(1)])
                kept = match.end(1)
                self._shifts.append(self._shifts[-1] + len(match[1]))
                self._resumes.append(start + kept)
                self._cuts.append(start + kept - self._shifts[-1])
        self.text = "".join(pieces) + whole[kept:]

    def to_source(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._cuts, position)]

    def from_source(self, position: int) -> int:
        return position - self._shifts[bisect_right(self._resumes, position)]

    def relocate(self, tree: object) -> None:
        """Turns every span in `tree` from offsets into `text` to offsets into `source`."""
        pending = [tree]
        for item in pending:
            if isinstance(item, Node):
                end = item.end + self._shifts[bisect_left(self._cuts, item.end)]
                item.start = self.to_source(item.start)
                item.end = max(item.start, end)
                pending += [getattr(item, field) for field in item.__struct_fields__[2:]]
            elif isinstance(item, list | tuple):
                pending += item
