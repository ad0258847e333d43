"""Reads the scripts that stand inside words."""

import re

from ecluse_classifiers.syntax.actions import sequence
from ecluse_classifiers.syntax.scanner import Scanner
from ecluse_classifiers.syntax.tree import Command, CommandSubstitution, Part
from ecluse_classifiers.syntax.words import quoting

_BACKTICK_BODY = re.compile(r"[^`\\]*(?:\\.[^`\\]*)*", re.DOTALL)
_BACKTICK_ESCAPE = re.compile(r"(\\)[$`\\]")
_QUOTED_BACKTICK_ESCAPE = re.compile(r'(\\)[$`\\"]')


def read_parenthesised(scanner: Scanner) -> Command:
    """Reads `$( )`, `<( )` or `>( )`. Its newlines do not begin the heredocs that wait outside."""
    start = scanner.position
    scanner.descend()
    scanner.position += 2
    waiting, substituting = scanner.heredocs, scanner.substituting
    scanner.heredocs, scanner.substituting = [], True
    commands: list[Command] = []
    scanner.job.read_script(scanner, commands, True)
    body = sequence(commands, start + 2)
    scanner.close(")", scanner.text[start : start + 2], start)
    for heredoc in scanner.heredocs:
        heredoc.left_at = heredoc.left_at or scanner.position
        waiting.append(heredoc)
    scanner.heredocs, scanner.substituting = waiting, substituting
    scanner.depth -= 1
    return body


def read_backticks(scanner: Scanner, parts: list[Part], context: quoting.Quoting) -> None:
    start = scanner.position
    scanner.position += 1
    scanner.take(_BACKTICK_BODY)
    scanner.close("`", "`", start)
    escape = _QUOTED_BACKTICK_ESCAPE if context is quoting.DOUBLE_QUOTES else _BACKTICK_ESCAPE
    body = read_deferred_script(scanner, start + 1, scanner.position - 1, escape)
    parts.append(CommandSubstitution(start, scanner.position, body, context.quoted))


def read_deferred_script(
    scanner: Scanner, start: int, end: int, cut: re.Pattern[str] | None = None
) -> Command:
    def read(inner: Scanner, commands: list[Command]) -> None:
        inner.job.read_script(inner, commands, False)

    scanner.descend()
    commands, rest = scanner.read_deferred(read, start, end, cut)
    scanner.depth -= 1
    return sequence([*commands, rest] if rest else commands, start)
