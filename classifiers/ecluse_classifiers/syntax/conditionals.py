"""Reads `[[ ]]`, which bash's grammar leaves to a parser of its own."""

import re

from ecluse_classifiers.syntax.lines import skip_newlines
from ecluse_classifiers.syntax.scanner import WORD_END, Scanner
from ecluse_classifiers.syntax.tree import Conditional, Part, Test, Text, Word
from ecluse_classifiers.syntax.words import quoting
from ecluse_classifiers.syntax.words.literals import make_word, operand_expands
from ecluse_classifiers.syntax.words.reader import read_group, read_parts, read_word

_TOKEN = re.compile(
    rf"&&|\|\||[()]|[<>](?![<>&|(])|(?:\]\]|=[=~]?|!=?|-[a-zA-Z]{{1,2}}){WORD_END}|"
)
_UNARY = frozenset(f"-{letter}" for letter in "abcdefghknoprstuvwxzGLNORS")
_MATCHING = frozenset({"=", "==", "!="})
_BINARY = _MATCHING | {
    "=~",
    "<",
    ">",
    "-nt",
    "-ot",
    "-ef",
    "-eq",
    "-ne",
    "-lt",
    "-le",
    "-gt",
    "-ge",
}


def read_conditional(scanner: Scanner, start: int) -> Conditional:
    """Reads from after `[[` to after `]]`."""
    outside = scanner.depth
    tests = []
    while True:
        skip_newlines(scanner)
        if opener := _take(scanner, {"!", "("}):
            if opener == "(":
                scanner.descend()
            continue
        tests.append(_read_test(scanner))
        while scanner.depth > outside and _take(scanner, {")"}):
            scanner.depth -= 1
            skip_newlines(scanner)
        if scanner.depth == outside and _take(scanner, {"]]"}):
            return Conditional(start, scanner.position, tests)
        if not _take(scanner, {"&&", "||"}):
            raise scanner.unexpected()


def _take(scanner: Scanner, wanted: set[str] | frozenset[str]) -> str:
    scanner.peek()
    token = _TOKEN.match(scanner.text, scanner.position)
    if token is None or token[0] not in wanted:
        return ""
    scanner.position = token.end()
    return token[0]


def _read_test(scanner: Scanner) -> Test:
    start = scanner.position
    operands: tuple[Word, ...]
    if operator := _take(scanner, _UNARY):
        operands = (_read_operand(scanner),)
    else:
        left = _read_operand(scanner)
        operator = _take(scanner, _BINARY)
        if not operator:
            return Test(start, left.end, "-n", (left,))
        operands = (left, _read_operand(scanner, operator))
    skip_newlines(scanner)
    return Test(start, operands[-1].end, operator, operands)


def _read_operand(scanner: Scanner, operator: str = "") -> Word:
    if _take(scanner, {"]]"}):
        raise scanner.unexpected(scanner.position - 2)
    if operator == "=~" and scanner.peek() != "#":
        return _read_regex(scanner)
    word = read_word(scanner, extglob=operator in _MATCHING)
    if (
        scanner.text.startswith(("<", ">"), word.end)
        and scanner.text[word.start : word.end].isdigit()
    ):
        raise scanner.unexpected(word.start)  # bash takes it for a descriptor
    return word


def _read_regex(scanner: Scanner) -> Word:
    start = scanner.position
    parts: list[Part] = []
    while True:
        read_parts(scanner, parts, quoting.WORD)
        if scanner.text.startswith("(", scanner.position):
            read_group(scanner, parts, quoting.GROUP)
        elif scanner.text.startswith("|", scanner.position):
            parts.append(Text("|", False))
            scanner.position += 1
        elif parts:
            return make_word(start, scanner.position, parts, operand_expands)
        else:
            raise scanner.unexpected()
