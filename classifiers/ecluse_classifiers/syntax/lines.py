"""Reads the ends of lines: comments, and the bodies of the heredocs that follow."""

import re

from ecluse_classifiers.syntax.errors import ParseError
from ecluse_classifiers.syntax.scanner import Heredoc, Scanner, unclear_heredoc
from ecluse_classifiers.syntax.tree import Redirect, Text, Word
from ecluse_classifiers.syntax.words import quoting
from ecluse_classifiers.syntax.words.literals import make_word
from ecluse_classifiers.syntax.words.reader import read_deferred_parts

_INDENT = re.compile(r"^(\t+)", re.MULTILINE)
#: Bash rewrites any other substitution in a delimiter before it compares lines with it.
_PLAIN_SUBSTITUTION = r"[\w$(){}`?!#@*-]+"


def expect_heredoc(scanner: Scanner, redirect: Redirect) -> None:
    """Takes the redirect's target as a delimiter. The body replaces it at the end of the line."""
    word = redirect.target
    pieces = [word.literal or ""]
    for part in word.parts:
        piece = part.value if isinstance(part, Text) else scanner.text[part.start : part.end]
        if not isinstance(part, Text) and not re.fullmatch(_PLAIN_SUBSTITUTION, piece):
            raise ParseError("it is unclear which line ends this heredoc", word.start)
        pieces.append(piece)
    expands = set(scanner.text[word.start : word.end]).isdisjoint("'\"\\")
    scanner.heredocs.append(Heredoc(redirect, "".join(pieces), expands))
    redirect.target = Word(word.end, word.end, "")


def skip_newlines(scanner: Scanner) -> bool:
    """Skips blank lines and comments, and says whether there were any."""
    found = False
    while scanner.peek() in ("\n", "#"):
        end_line(scanner)
        found = True
    return found


def end_line(scanner: Scanner) -> None:
    """Goes from a newline or a comment to the start of the next line of commands."""
    # Comments and quoted heredocs keep their line continuations, so this reads the text as written.
    joined = scanner.joined
    source = joined.source if joined else scanner.text
    line_end = scanner.position
    position = _line_end(source, joined.to_source(line_end) if joined else line_end) + 1
    if scanner.heredocs:
        _check_order(scanner)
        heredocs, scanner.heredocs = scanner.heredocs, []
        for heredoc in heredocs:
            position = _read_body(scanner, heredoc, source, min(position, len(source)))
    scanner.position = min(joined.from_source(position) if joined else position, len(scanner.text))


def _check_order(scanner: Scanner) -> None:
    """Refuses the heredocs for which bash takes other lines than the next ones."""
    first = scanner.heredocs[0]
    skips_lines = first.left_at and "\n" in scanner.verbatim(first.left_at, scanner.position)
    jumps_queue = not first.left_at and any(heredoc.left_at for heredoc in scanner.heredocs)
    if skips_lines or jumps_queue or scanner.position < scanner.tried:
        raise unclear_heredoc(first)


def _read_body(scanner: Scanner, heredoc: Heredoc, source: str, start: int) -> int:
    """Reads a body that starts at an offset into `source`, and returns the offset after it."""
    joined = scanner.joined
    indent = _INDENT if heredoc.redirect.operator == "<<-" else None
    if heredoc.expands:
        start = joined.from_source(start) if joined else start
        end, after = _find_end(scanner, heredoc, scanner.text, start)
        parts = read_deferred_parts(scanner, start, end, quoting.HEREDOC, indent)
        heredoc.redirect.target = make_word(start, end, parts)
        return joined.to_source(after - 1) + 1 if joined else after
    end, after = _find_end(scanner, heredoc, source, start)
    body = indent.sub("", source[start:end]) if indent else source[start:end]
    if joined:
        start, end = joined.from_source(start), joined.from_source(end)
    heredoc.redirect.target = Word(start, end, body)
    return after


def _find_end(scanner: Scanner, heredoc: Heredoc, text: str, position: int) -> tuple[int, int]:
    """Where the body ends, and where commands go on."""
    delimiter = heredoc.delimiter
    indent = "\t" if heredoc.redirect.operator == "<<-" else ""
    while "\n" not in delimiter and (found := text.find(delimiter, position)) >= 0:
        start = max(text.rfind("\n", position, found) + 1, position)
        end = _line_end(text, found)
        line = text[start:end]
        stripped = line.lstrip(indent)
        if delimiter in (line, stripped):
            return start, end + 1
        # Within `$( )`, the delimiter need only begin a line that has a closing parenthesis.
        rest = stripped[len(delimiter) :]
        if scanner.substituting and stripped.startswith(delimiter) and ")" in rest:
            return start, end - len(rest)
        position = end + 1
    return len(text), len(text)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
