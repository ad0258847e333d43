"""Reads a simple command: its assignments, words and redirects."""

import re

from ecluse_classifiers.syntax.errors import ParseError
from ecluse_classifiers.syntax.lines import expect_heredoc, skip_newlines
from ecluse_classifiers.syntax.scanner import NAME, Scanner, unclear_heredoc
from ecluse_classifiers.syntax.tree import (
    ArrayLiteral,
    Assignment,
    Part,
    Redirect,
    Simple,
    Text,
    Word,
)
from ecluse_classifiers.syntax.words import quoting
from ecluse_classifiers.syntax.words.doubts import key_expands_again, unreadable
from ecluse_classifiers.syntax.words.literals import make_word, value_expands
from ecluse_classifiers.syntax.words.reader import (
    read_expression,
    read_group,
    read_word,
    read_word_parts,
)

_END = r"(?![^ \t\n;&|)])"
_DESCRIPTOR = rf"[0-9]{{1,10}}+(?=[<>])|\{{{NAME}\}}(?=[<>])"
#: Most words are read by this alone. The last group that matches tells what comes next.
_ELEMENT = re.compile(
    rf"""[ \t]*+(?:
        (?!\#)([^ \t\n;&|()<>'"`$\\*?\[{{~]++){_END}
        | "([^"`$\\]*+)"{_END}
        | '([^']*+)'{_END}
        | ({_DESCRIPTOR})?(&>>?|<<[<-]?|<[&>]|>[>&|]|[<>](?!\())
        | (?=[^\n;&|()\#])()
    )""",
    re.VERBOSE,
)
_SINGLE_QUOTED, _DESCRIPTOR_GROUP, _REDIRECT = 3, 4, 5
_MAX_DESCRIPTOR = 2**31 - 1

_ASSIGNMENT_START = re.compile(rf"[ \t]*+({NAME})(?=\[|\+?=)")
_ASSIGNMENT_SIGN = re.compile(r"\+?=")
_ARRAY_ARGUMENT = re.compile(rf"{NAME}(?:\[.*\])?\+?=", re.DOTALL)
#: The commands whose arguments may be array assignments.
_DECLARERS = frozenset(
    {"alias", "declare", "eval", "export", "let", "local", "readonly", "typeset"}
)


def read_simple(scanner: Scanner) -> Simple:
    command = Simple(scanner.position, 0, [], [], [])
    text, words = scanner.text, command.words
    while True:
        if not words and (name := _ASSIGNMENT_START.match(text, scanner.position)):
            _read_assignment(scanner, command, name)
            continue
        element = _ELEMENT.match(text, scanner.position)
        if element is None:
            command.end = scanner.position
            return command
        kind = element.lastindex or 0
        if kind == 1:
            scanner.position = end = element.end()
            words.append(Word(element.start(1), end, element[1]))
        elif kind <= _SINGLE_QUOTED:
            start, end = element.span(kind)
            value = scanner.verbatim(start, end) if kind == _SINGLE_QUOTED else element[kind]
            words.append(Word(start - 1, end + 1, value))
            scanner.position = end + 1
        elif kind == _REDIRECT:
            _read_redirect(scanner, command, element)
        else:
            scanner.position = element.end()
            words.append(_read_argument(scanner, command))


def at_word(scanner: Scanner) -> bool:
    """Whether a command that starts here does so with neither a redirect nor an assignment."""
    element = _ELEMENT.match(scanner.text, scanner.position)
    redirect = element and element[_REDIRECT]
    return not redirect and not _ASSIGNMENT_START.match(scanner.text, scanner.position)


def at_subscript(scanner: Scanner) -> bool:
    name = _ASSIGNMENT_START.match(scanner.text, scanner.position)
    return name is not None and scanner.text[name.end()] == "["


def _read_argument(scanner: Scanner, command: Simple) -> Word:
    text, start = scanner.text, scanner.position
    parts: list[Part] = []
    read_word_parts(scanner, parts)
    end = scanner.position
    if text.startswith("(", end):
        if _takes_arrays(text, command) and _ARRAY_ARGUMENT.fullmatch(text, start, end):
            _read_array(scanner, parts)
    elif text[start] == "{" and text.startswith(("]}<", "]}>"), end - 2):
        parts.append(unreadable(start, end, "a descriptor is kept in an array"))
    word = make_word(start, scanner.position, parts)
    if scanner.job.extglob and not command.words and "(" in text[start:end] and _is_group(word):
        raise ParseError("it is unclear whether this is a pattern or a function", start)
    return word


def _is_group(word: Word) -> bool:
    return any(type(part) is Text and not part.quoted and "(" in part.value for part in word.parts)


def _takes_arrays(text: str, command: Simple) -> bool:
    if not command.words:
        return False
    name = command.words[0]
    interrupted = command.redirects and command.redirects[-1].start > name.start
    return text[name.start : name.end] in _DECLARERS and not interrupted


def _read_redirect(scanner: Scanner, command: Simple, element: re.Match[str]) -> None:
    descriptor, operator = element[_DESCRIPTOR_GROUP] or "", element[_REDIRECT]
    start = element.start(_REDIRECT) - len(descriptor)
    if descriptor.isdigit() and int(descriptor) > _MAX_DESCRIPTOR:
        command.words.append(Word(start, start + len(descriptor), descriptor))
        start, descriptor = element.start(_REDIRECT), ""
    scanner.position = element.end()
    target = _read_target(scanner, duplicates=operator[-1] == "&")
    redirect = Redirect(start, target.end, operator, target, descriptor)
    if operator in ("<<", "<<-"):
        expect_heredoc(scanner, redirect)
    command.redirects.append(redirect)


def _read_target(scanner: Scanner, duplicates: bool) -> Word:
    element = _ELEMENT.match(scanner.text, scanner.position)
    if element and element[1] and not (duplicates and element[1][0] == "-"):
        scanner.position = element.end()
        return Word(element.start(1), element.end(), element[1])
    if scanner.peek() == "-" and duplicates:
        scanner.position += 1
        return Word(scanner.position - 1, scanner.position, "-")
    descriptor = element and element[_DESCRIPTOR_GROUP]
    if descriptor and not (duplicates and descriptor.isdigit()):
        raise scanner.unexpected()
    return read_word(scanner)


def _read_assignment(scanner: Scanner, command: Simple, name: re.Match[str]) -> None:
    """Reads what starts as an assignment. Without a `=` after its subscript, it is a word."""
    start, scanner.position = name.span(1)
    # A redirect after an assignment ends bash's special reading of subscripts and arrays.
    special = not (
        command.assignments
        and command.redirects
        and command.redirects[-1].start > command.assignments[0].start
    )
    index = None
    if scanner.text[scanner.position] == "[":
        index = _read_subscript(scanner) if special else _read_unbroken_subscript(scanner, start)
    sign = scanner.take(_ASSIGNMENT_SIGN)
    parts: list[Part] = []
    if sign is None:
        scanner.rewind(name.end())
        parts.append(Text(name[1], False))
        if special:
            read_group(scanner, parts, quoting.BRACKETS)
        read_word_parts(scanner, parts)
        command.words.append(make_word(start, scanner.position, parts))
        return
    if special and scanner.text.startswith("(", scanner.position):
        _read_array(scanner, parts)
    else:
        read_word_parts(scanner, parts)
    value = make_word(sign.end(), scanner.position, parts, value_expands)
    command.assignments.append(Assignment(start, value.end, name[1], value, index, sign[0] == "+="))


def _read_subscript(scanner: Scanner) -> Word:
    start = scanner.position
    scanner.position += 1
    index = read_expression(scanner, quoting.SUBSCRIPT)
    scanner.close("]", "[", start)
    return index


def _read_unbroken_subscript(scanner: Scanner, start: int) -> Word | None:
    """Reads a subscript only if it lies within one ordinary word, followed by `=`."""
    bracket = scanner.position
    read_word_parts(scanner, [])
    end = scanner.position
    scanner.rewind(bracket)
    if not _ARRAY_ARGUMENT.match(scanner.text, start, end):
        return None
    index = _read_subscript(scanner)
    if scanner.position > end:
        raise ParseError("it is unclear where this subscript ends", bracket)
    return index


def _read_array(scanner: Scanner, parts: list[Part]) -> None:
    """Reads `( elements )` and the rest of its word."""
    start = scanner.position
    scanner.descend()
    scanner.position += 1
    elements = []
    waiting, scanner.heredocs = scanner.heredocs, []
    while True:
        if skip_newlines(scanner) and waiting:
            raise unclear_heredoc(waiting[0])
        if scanner.peek() in (")", ""):
            break
        elements.append(_read_keyed(scanner) if scanner.peek() == "[" else read_word(scanner))
    scanner.close(")", "(", start)
    waiting += scanner.heredocs
    scanner.heredocs = waiting
    scanner.depth -= 1
    parts.append(ArrayLiteral(start, scanner.position, tuple(elements)))
    read_word_parts(scanner, parts)


def _read_keyed(scanner: Scanner) -> Word:
    """Reads an element that starts with a bracket: `[key]=value`, or else a glob."""
    start = scanner.position
    parts: list[Part] = []
    read_group(scanner, parts, quoting.BRACKETS)
    if key_expands_again(parts) and _ASSIGNMENT_SIGN.match(scanner.text, scanner.position):
        parts.insert(-1, unreadable(start, scanner.position, "bash expands this key twice"))
    read_word_parts(scanner, parts)
    return make_word(start, scanner.position, parts)
