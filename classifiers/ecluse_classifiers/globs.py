"""Globs on paths, in time that no pattern can blow up: agents and workspaces write them.

One regular expression for a whole path, as glob libraries make, could backtrack without end.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def alternatives(glob: str, limit: int) -> list[str] | None:
    """A glob for each choice in braces. None if there are more than `limit`."""
    if "{" not in glob:
        return [glob]
    import bracex  # most globs have no braces

    try:
        return bracex.expand(glob, limit=limit)
    except (bracex.ExpansionLimitException, RecursionError):
        return None


def matched_lengths(parts: Sequence[str], names: Sequence[str]) -> list[int]:
    """How many of a path's first names a glob can match, rising. Both are split at slashes."""
    ends = [0]
    for part in parts:
        if part == "**":
            ends = list(range(ends[0], len(names) + 1))
        else:
            ends = [end + 1 for end in ends if end < len(names) and fnmatchcase(names[end], part)]
        if not ends:
            break
    return ends
