"""The contexts in which a word's text is read, and what is special in each."""

import re

from msgspec import Struct


class Quoting(Struct, frozen=True):
    plain: re.Pattern[str]  # a run of characters that stand for themselves
    special: frozenset[str]  # those that begin something; any other ends the reading
    quoted: bool
    escapable: str  # what a backslash escapes, where the text is quoted
    brackets: str  # a pair that nests; the reading ends at a closer that has no opener


def _quoting(special: str, ends: str = "", escapable: str = "", brackets: str = "") -> Quoting:
    special += "$`\\"
    plain = re.compile(f"[^{re.escape(special + ends + brackets)}]+")
    return Quoting(plain, frozenset(special), bool(escapable), escapable, brackets)


_UNQUOTED = "'\"<>"
_ESCAPABLE = '$`\\"'

WORD = _quoting(_UNQUOTED, ends=" \t\n;&|()")
#: A group of an extended glob or of a regex.
GROUP = _quoting(_UNQUOTED, brackets="()")
#: After a name at the start of a command, blanks between brackets do not end the word.
BRACKETS = _quoting(_UNQUOTED, brackets="[]")
#: After an operator of `${ }`. Patterns are read like this even within double quotes.
OPERAND = _quoting(_UNQUOTED, ends="}")
SEARCH_PATTERN = _quoting(_UNQUOTED, ends="/}")

DOUBLE_QUOTES = _quoting("", ends='"', escapable=_ESCAPABLE)
HEREDOC = _quoting("", escapable="$`\\")

# In these, single quotes count while bash looks for the end, but then protect nothing.
QUOTED_OPERAND = _quoting(_UNQUOTED, ends="}", escapable=_ESCAPABLE + "}")
ARITHMETIC = _quoting("'\"", escapable=_ESCAPABLE, brackets="()")
OLD_ARITHMETIC = _quoting("'\"", escapable=_ESCAPABLE, brackets="[]")
SUBSCRIPT = _quoting(_UNQUOTED, escapable=_ESCAPABLE, brackets="[]")
PARAMETER_SUBSCRIPT = _quoting(_UNQUOTED, ends="}", escapable=_ESCAPABLE, brackets="[]")
#: The second reading of those, once their end is known.
EXPRESSION = _quoting('"', escapable=_ESCAPABLE + "}")
