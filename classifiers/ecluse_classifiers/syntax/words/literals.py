"""Turns a word's parts into a `Word`, which is literal where nothing in it can expand."""

import re
from collections.abc import Callable
from itertools import groupby

from ecluse_classifiers.syntax.scanner import NAME
from ecluse_classifiers.syntax.tree import Part, Text, Word

_SUSPECT = re.compile(r"[*?(\[{~]")
_ASSIGNMENT = re.compile(NAME + r"\+?=")


def word_expands(unquoted: str) -> bool:
    """Whether there is a glob, a brace list or a tilde. A `"` stands for each quoted piece."""
    if not _SUSPECT.search(unquoted):
        return False
    braced = unquoted.partition("{")[2].rpartition("}")[0]
    return (
        any(sign in unquoted for sign in "*?(")
        or "]" in unquoted.partition("[")[2]
        or "," in braced
        or ".." in braced
        or unquoted[0] == "~"
        or (("=~" in unquoted or ":~" in unquoted) and _ASSIGNMENT.match(unquoted) is not None)
    )


def value_expands(unquoted: str) -> bool:
    return ":~" in unquoted or word_expands(unquoted)


def operand_expands(unquoted: str) -> bool:
    """In a regex or after an operator of `${ }`, any unquoted character may have a meaning.

    An absent operand has no parts, so that `${x+}` is told from `${x+""}`, which makes a word.
    """
    return set(unquoted) != {'"'}


def make_word(
    start: int, end: int, parts: list[Part], expands: Callable[[str], bool] = word_expands
) -> Word:
    texts = [part for part in parts if type(part) is Text]
    if len(texts) == len(parts):
        unquoted = "".join(['"' if text.quoted else text.value for text in texts])
        if not expands(unquoted):
            return Word(start, end, "".join([text.value for text in texts]))
    return Word(start, end, None, tuple(_merge_texts(parts) if len(texts) > 1 else parts))


def _merge_texts(parts: list[Part]) -> list[Part]:
    merged: list[Part] = []
    for quoted, run in groupby(parts, lambda part: part.quoted if type(part) is Text else None):
        if quoted is None:
            merged += run
        else:
            merged.append(Text("".join([part.value for part in run if type(part) is Text]), quoted))
    return merged
