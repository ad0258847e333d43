"""Bash text in, typed tree out. Nothing is shared between calls, so threads may parse at once."""

from collections.abc import Callable
from typing import TypeVar

from ecluse_classifiers.syntax.actions import sequence
from ecluse_classifiers.syntax.errors import MAX_BYTES, MAX_DEPTH, ParseError, ParseLimitError
from ecluse_classifiers.syntax.parser import read_script
from ecluse_classifiers.syntax.scanner import Scanner, SharedScan
from ecluse_classifiers.syntax.tree import Command, Part, Word
from ecluse_classifiers.syntax.words import quoting
from ecluse_classifiers.syntax.words.literals import make_word
from ecluse_classifiers.syntax.words.reader import read_deferred_parts

__all__ = ["MAX_BYTES", "MAX_DEPTH", "ParseError", "ParseLimitError", "parse", "parse_expansions"]

#: Lets a short script nest heredocs or subshells to the full depth.
_SPARE_ALLOWANCE = 40_000

_Item = TypeVar("_Item")


def parse(text: str, depth: int = 0) -> Command:
    """The tree of a script. `depth` is the nesting already used, as by `eval` or `sh -c`."""
    return sequence(_read(text, depth, read_script), 0)


def parse_expansions(text: str, depth: int = 0) -> Word:
    """Reads a value that bash expands again, as it would a heredoc's body.

    Invalid text ends in an `Unreadable` substitution; only a limit raises `ParseError`.
    """
    return make_word(0, len(text), _read(text, depth, _read_expansions))


def _read_expansions(scanner: Scanner, parts: list[Part]) -> None:
    parts += read_deferred_parts(scanner, 0, len(scanner.text), quoting.HEREDOC)


def _read(text: str, depth: int, read: Callable[[Scanner, list[_Item]], None]) -> list[_Item]:
    if len(text) > MAX_BYTES or len(text.encode(errors="surrogatepass")) > MAX_BYTES:
        raise ParseLimitError("more than 1 MiB of text", 0)
    if "\0" in text:
        raise ParseLimitError("a NUL byte", text.index("\0"))
    scanner = Scanner(
        text, depth, SharedScan(read_script, allowance=4 * len(text) + _SPARE_ALLOWANCE)
    )
    scanner.check_depth()
    items: list[_Item] = []
    scanner.read_all(read, items)
    return items
