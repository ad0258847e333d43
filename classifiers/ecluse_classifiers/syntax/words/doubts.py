"""Spots the corners where bash delimits text in one way and then expands it in another.

No sensible script has them, so they are marked as unreadable instead of being imitated. The
patterns are compiled when first needed.
"""

import re

from ecluse_classifiers.syntax.tree import CommandSubstitution, Parameter, Part, Text, Unreadable

_BRACKET_OR_QUOTED = r"""(?s)[][()]|\\.|'[^']*'?|"[^"\\]*(?:\\.[^"\\]*)*"?"""
_SPLIT_EXPANSION = r'\$"|\$\w++"++\w'
_ELABORATE_ANSI_C = r"\$'(?!(?:\\[ntr]|[\w ])*')"


def unreadable(start: int, end: int, cause: str) -> Part:
    """A part of a word that may run anything."""
    return CommandSubstitution(start, end, Unreadable(start, end, cause), True)


def is_unreadable(part: Part) -> bool:
    return type(part) is CommandSubstitution and type(part.body) is Unreadable


def pairs_up(written: str, brackets: str) -> bool:
    """Whether the unquoted brackets balance when, as bash at times does, all of them count."""
    if brackets[0] not in written and brackets[1] not in written:
        return True
    unclosed = 0
    for piece in re.findall(_BRACKET_OR_QUOTED, written):
        unclosed += (piece == brackets[0]) - (piece == brackets[1])
        if unclosed < 0:
            return False
    return unclosed == 0


def has_comment(written: str) -> bool:
    return " #" in written or "\t#" in written or "\n#" in written


def inner_quotes_matter(written: str, parts: list[Part]) -> bool:
    """Bash drops a quoted operand's double quotes before it expands: `"${x:-"$"(a)}"` runs `a`."""
    if '"' not in written:
        return False
    return (
        _has_text(parts, "$\\")
        or ("`" in written and '\\"' in written)
        or re.search(_SPLIT_EXPANSION, written) is not None
    )


def ansi_c_matters(written: str) -> bool:
    """Within a quoted `${ }`, bash may decode `$'..'` and read the result as unquoted text."""
    return "$'" in written and re.search(_ELABORATE_ANSI_C, written) is not None


def key_expands_again(parts: list[Part]) -> bool:
    """Bash expands the key in `a=([key]=value)` as a word, and the result again as arithmetic."""
    return _has_text(parts, "$`") or any(
        type(part) is Parameter and part.operator for part in parts
    )


def _has_text(parts: list[Part], characters: str) -> bool:
    texts = [part.value for part in parts if type(part) is Text]
    return not set(characters).isdisjoint("".join(texts))
