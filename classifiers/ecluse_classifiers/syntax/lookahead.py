"""Picks the places in a long text at which too much nesting can be seen without reading it all."""

import re
from collections.abc import Iterator

from ecluse_classifiers.syntax.errors import MAX_DEPTH

#: Below this, reading the whole text is quick enough.
LONG = 1 << 16
_WINDOW = 1 << 12
_OPENERS = re.compile(rf"[({{](?:[^(){{}}]{{0,40}}+[({{]){{{MAX_DEPTH}}}")
#: Matches as far as the text is sure to be outside quotes, comments and heredocs.
_UNQUOTED = re.compile(
    r"""(?>(?: [^'"\\\#`<$]++ | '[^']*+' | \\. | (?<![^\s;&|(])\#[^\n]*+\n | (?<=\w)\#
      | "(?>(?:[^"\\$`]++|\\.|\$\{\w++\}|\$(?![({\[]))*)" | \$\{\w++\} | \$(?!['{\[]) | <<< | <(?!<)
      | <<-?[ ]*+(['"]?)(\w++)\1[^\n'"\\`<$]*+\n(?:[^\n]*+\n)*?\t*+\2\n
    )*)""",
    re.S | re.X,
).fullmatch


def windows(text: str) -> Iterator[tuple[int, str]]:
    """Short pieces that start where a command does, each with its offset."""
    yield 0, text[:_WINDOW].rpartition(" ")[0]
    if found := _OPENERS.search(text):
        start = max(text.rfind(mark, 0, found.start()) for mark in (";", "\n", "&", "|")) + 1
        if start and found.start() - start < _WINDOW and _UNQUOTED(text, 0, start):
            yield start, text[start : found.end() + _WINDOW]
