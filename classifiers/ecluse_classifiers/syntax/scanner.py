"""The state of one reading of one text, which all the readers advance."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from ecluse_classifiers.syntax.errors import MAX_DEPTH, NestingError, ParseError, ParseLimitError
from ecluse_classifiers.syntax.excerpts import Excerpt
from ecluse_classifiers.syntax.tree import Command, Redirect, Unreadable

#: Looks ahead for the end of a word. `<(` and `>(` would continue it.
WORD_END = r"(?![^ \t\n;&|()<>]|[<>]\()"
NAME = r"[A-Za-z_][A-Za-z0-9_]*+"

_CONTINUATION = re.compile(r"\\\\|(\\\n)")
_BLANKS = re.compile(r"[ \t]*")
_NEXT_TOKEN = re.compile(r"[;&|<>]{1,3}|[()]|[^\s;&|<>()]{1,30}|.")

_Item = TypeVar("_Item")


class Heredoc(Struct, gc=False):
    """A heredoc whose body has yet to be read."""

    redirect: Redirect
    delimiter: str
    expands: bool
    left_at: int | None = None  # the end of the `$( )` that closed before its body began


def unclear_heredoc(heredoc: Heredoc) -> ParseError:
    return ParseError("it is unclear where this heredoc's body begins", heredoc.redirect.start)


class SharedScan(Struct, gc=False):
    """What the scanners of one text and of its excerpts share."""

    #: Appends a script's commands to the list, up to the end or, if told so, a closing `)`.
    read_script: Callable[[Scanner, list[Command], bool], None]
    #: How many more characters may be read twice. Nested ambiguities would take exponential time.
    allowance: int
    extglob: bool = False


class Scanner:
    """`text` has its line continuations removed; where it had any, `joined` leads back."""

    __slots__ = ("depth", "heredocs", "job", "joined", "position", "substituting", "text", "tried")

    def __init__(self, text: str, depth: int, job: SharedScan) -> None:
        self.joined = Excerpt(text, 0, len(text), _CONTINUATION) if "\\\n" in text else None
        self.text = self.joined.text if self.joined else text
        self.position = 0
        self.depth = depth
        self.job = job
        self.heredocs: list[Heredoc] = []
        self.substituting = False  # inside `$( )`
        self.tried = 0  # the end of the last `((` that proved to be two subshells

    def read_all(self, read: Callable[[Scanner, list[_Item]], None], items: list[_Item]) -> None:
        """Calls `read`, and gives its items or its error the offsets of the text as written."""
        try:
            read(self, items)
        except ParseError as error:
            if self.joined:
                error.position = self.joined.to_source(error.position)
            raise
        finally:
            if self.joined:
                self.joined.relocate(items)

    def read_deferred(
        self,
        read: Callable[[Scanner, list[_Item]], None],
        start: int,
        end: int,
        cut: re.Pattern[str] | None = None,
    ) -> tuple[list[_Item], Unreadable | None]:
        """Reads text that bash parses only as it runs: what precedes an error still counts."""
        self._spend(start, end)
        if self.heredocs and self.heredocs[-1].redirect.start >= start:
            raise unclear_heredoc(self.heredocs[-1])
        excerpt = Excerpt(self.text, start, end, cut)
        items: list[_Item] = []
        rest = None
        try:
            Scanner(excerpt.text, self.depth, self.job).read_all(read, items)
        except ParseLimitError as error:
            raise ParseLimitError(error.cause, excerpt.to_source(error.position)) from None
        except ParseError as error:
            rest = Unreadable(start, end, error.cause)
        excerpt.relocate(items)
        return items, rest

    def rewind(self, position: int) -> None:
        """Goes back, to read the same text in another way."""
        self._spend(position, self.position)
        self.position = position
        while self.heredocs and self.heredocs[-1].redirect.start >= position:
            self.heredocs.pop()

    def _spend(self, start: int, end: int) -> None:
        self.job.allowance -= end - start
        if self.job.allowance < 0:
            raise ParseLimitError("too much nested text that has to be read twice", start)

    def descend(self) -> None:
        self.depth += 1
        self.check_depth()

    def check_depth(self, extra: int = 0) -> None:
        if self.depth + extra > MAX_DEPTH:
            raise NestingError(self.position)

    def verbatim(self, start: int, end: int) -> str:
        """The text between two quotes as written, with its line continuations."""
        if joined := self.joined:
            return joined.source[joined.to_source(start - 1) + 1 : joined.to_source(end)]
        return self.text[start:end]

    def peek(self) -> str:
        """Skips blanks, and returns the next character, or nothing at the end."""
        self.take(_BLANKS)
        return self.text[self.position : self.position + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def close(self, closer: str, opener: str, start: int) -> None:
        if not self.text.startswith(closer, self.position):
            raise ParseError(f"the opening {opener} is never closed", start)
        self.position += len(closer)

    def unexpected(self, position: int | None = None) -> ParseError:
        position = self.position if position is None else position
        if token := _NEXT_TOKEN.match(self.text, position):
            return ParseError(f"unexpected `{token[0]}`", position)
        ending = "line" if position < len(self.text) else "text"
        return ParseError(f"unexpected end of {ending}", position)
