"""Reads words: quotes, escapes and every kind of substitution, which nest in one another."""

import re
from collections.abc import Callable

from ecluse_classifiers.syntax.errors import ParseError
from ecluse_classifiers.syntax.scanner import NAME, Scanner
from ecluse_classifiers.syntax.tree import (
    Arithmetic,
    CommandSubstitution,
    Parameter,
    Part,
    ProcessSubstitution,
    Text,
    Word,
)
from ecluse_classifiers.syntax.words import ansi_c, doubts, quoting
from ecluse_classifiers.syntax.words.doubts import unreadable
from ecluse_classifiers.syntax.words.literals import make_word, operand_expands
from ecluse_classifiers.syntax.words.quoting import Quoting
from ecluse_classifiers.syntax.words.substitutions import (
    read_backticks,
    read_deferred_script,
    read_parenthesised,
)

_BARE_PARAMETER = re.compile(rf"\$({NAME}|[0-9@*#?$!-])")
_PARAMETER_NAME = re.compile(
    rf"([#!](?=\w|[@*#?!-]\}}|[@*#?][-:=+?%/^,@]))?({NAME}|[0-9]+|[@*#?!-]|\$(?![({{\['\"]))"
)
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|~~?|[:@]|\*(?=\})|(?=\})")
_PLAIN_BRACES = re.compile(r"\$\{[^][(){}'\"`\\]*+(?:\[[\w@*$]*\])?\}")
_ANSI_C_BODY = re.compile(r"[^'\\]*(?:\\.[^'\\]*)*", re.DOTALL)

#: Stands for text that was passed over in the search for an expression's end.
_SKIPPED = Text("", True)


def read_word(scanner: Scanner, extglob: bool = False) -> Word:
    """Reads the word that must come next."""
    comment = scanner.peek() == "#"
    start = scanner.position
    parts: list[Part] = []
    if not comment:
        read_word_parts(scanner, parts, extglob)
    if not parts:
        raise scanner.unexpected()
    return make_word(start, scanner.position, parts)


def read_word_parts(scanner: Scanner, parts: list[Part], extglob: bool = False) -> None:
    read_parts(scanner, parts, quoting.WORD)
    while (extglob or scanner.job.extglob) and parts and at_extended_glob(scanner):
        read_group(scanner, parts, quoting.GROUP)
        read_parts(scanner, parts, quoting.WORD)


def at_extended_glob(scanner: Scanner) -> bool:
    return scanner.text.startswith(("?(", "*(", "+(", "@(", "!("), scanner.position - 1)


def read_group(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    """Reads a pair of brackets, and all between them, as part of a word."""
    start = scanner.position
    opener, closer = context.brackets[0], context.brackets[1]
    scanner.position += 1
    parts.append(Text(opener, False))
    read_parts(scanner, parts, context)
    scanner.close(closer, opener, start)
    parts.append(Text(closer, False))
    inside = scanner.text[start + 1 : scanner.position - 1]
    if context is quoting.GROUP and not doubts.pairs_up(inside, "()"):
        raise ParseError("it is unclear where this group ends", start)


def read_parts(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    """Appends parts until a character that ends the context, or the end of the text."""
    text = scanner.text
    open_brackets = 0
    while True:
        if run := context.plain.match(text, scanner.position):
            parts.append(Text(run[0], context.quoted))
            scanner.position = run.end()
        position = scanner.position
        char = text[position : position + 1]
        if char in context.special:
            if char in "<>" and not text.startswith("(", position + 1):
                if context is quoting.WORD:
                    return
                _read_character(scanner, parts, context)
            else:
                _READERS[char](scanner, parts, context)
        elif char and char in context.brackets:
            open_brackets += 1 if char == context.brackets[0] else -1
            if open_brackets < 0:
                return
            scanner.check_depth(open_brackets)
            _read_character(scanner, parts, context)
        else:
            return


def read_expression(scanner: Scanner, context: Quoting) -> Word:
    """Reads text that bash first delimits, minding single quotes, and then expands without."""
    start = scanner.position
    parts: list[Part] = []
    read_parts(scanner, parts, context)
    end = scanner.position
    if any(part is _SKIPPED for part in parts):
        marks = [part for part in parts if doubts.is_unreadable(part)]
        parts = read_deferred_parts(scanner, start, end, quoting.EXPRESSION) + marks
    written = scanner.text[start:end]
    if context is quoting.QUOTED_OPERAND and doubts.inner_quotes_matter(written, parts):
        parts.append(unreadable(start, end, "bash expands this without its quotes"))
    elif context is quoting.OLD_ARITHMETIC and not doubts.pairs_up(written, "[]"):
        parts.append(unreadable(start, end, "it is unclear where this `$[` ends"))
    return make_word(start, scanner.position, parts)


def read_deferred_parts(
    scanner: Scanner, start: int, end: int, context: Quoting, cut: re.Pattern[str] | None = None
) -> list[Part]:
    def read(inner: Scanner, parts: list[Part]) -> None:
        read_parts(inner, parts, context)

    parts, rest = scanner.read_deferred(read, start, end, cut)
    return [*parts, unreadable(start, end, rest.cause)] if rest else parts


def _read_character(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    parts.append(Text(scanner.text[scanner.position], context.quoted))
    scanner.position += 1


def _read_escape(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    pair = scanner.text[scanner.position : scanner.position + 2]
    escapes = not context.quoted or pair[-1] in context.escapable
    parts.append(Text(pair[-1] if escapes else pair, True))
    scanner.position += len(pair)


def _read_single_quotes(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    start = scanner.position
    end = scanner.text.find("'", start + 1)
    scanner.position = end if end >= 0 else len(scanner.text)
    scanner.close("'", "'", start)
    parts.append(_SKIPPED if context.quoted else Text(scanner.verbatim(start + 1, end), True))
    if context is quoting.QUOTED_OPERAND and "}" in scanner.text[start:end]:
        parts.append(unreadable(start, end + 1, "in POSIX mode, these quotes hide no brace"))


def _read_double_quotes(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    start, count = scanner.position, len(parts)
    scanner.position += 1
    if context is quoting.EXPRESSION:
        return
    read_parts(scanner, parts, quoting.DOUBLE_QUOTES)
    scanner.close('"', '"', start)
    if len(parts) == count:
        parts.append(Text("", True))


def _read_ansi_c_quotes(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    start = scanner.position
    scanner.position += 2
    scanner.take(_ANSI_C_BODY)
    scanner.close("'", "$'", start)
    parts.append(Text(ansi_c.decode(scanner.verbatim(start + 2, scanner.position - 1)), True))
    if context.quoted:
        _doubt_ansi_c(scanner, parts, start)


def _doubt_ansi_c(scanner: Scanner, parts: list[Part], start: int) -> None:
    if doubts.ansi_c_matters(scanner.text[start : scanner.position]):
        parts.append(unreadable(start, scanner.position, "bash may expand the value of `$'..'`"))


def _read_process_substitution(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    start = scanner.position
    if scanner.text.startswith("((", start + 1):
        _read_doubled(scanner, parts)
        body = read_deferred_script(scanner, start + 2, scanner.position - 1)
    else:
        body = read_parenthesised(scanner)
    parts.append(ProcessSubstitution(start, scanner.position, body, scanner.text[start] == ">"))
    if context.quoted:
        parts.append(unreadable(start, scanner.position, "bash may expand this as plain text"))


def _read_dollar(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    text, start = scanner.text, scanner.position
    follower = text[start + 1 : start + 2]
    if bare := scanner.take(_BARE_PARAMETER):
        parts.append(Parameter(start, scanner.position, bare[1], context.quoted))
    elif text.startswith("((", start + 1):
        _read_arithmetic(scanner, parts, context)
    elif follower == "(":
        body = read_parenthesised(scanner)
        parts.append(CommandSubstitution(start, scanner.position, body, context.quoted))
    elif follower in ("{", "["):
        _read_bracketed(scanner, parts, context)
    elif follower == "'" and "'" in context.special:
        _read_ansi_c_quotes(scanner, parts, context)
    elif follower == '"' and "'" in context.special:
        scanner.position += 1  # a translated string is otherwise a double-quoted one
    else:
        _read_character(scanner, parts, context)


def _read_arithmetic(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    """Reads `$((`, which may prove to be a command substitution that starts with a subshell."""
    start = scanner.position
    expression = _read_doubled(scanner, parts)
    end = scanner.position
    if end == expression.end + 2 and doubts.pairs_up(scanner.text[start + 3 : end - 2], "()"):
        parts.append(Arithmetic(start, end, expression))
    else:
        body = read_deferred_script(scanner, start + 2, scanner.position - 1)
        parts.append(CommandSubstitution(start, end, body, context.quoted))


def _read_doubled(scanner: Scanner, parts: list[Part]) -> Word:
    """Finds the end of `$((` or `<((` by pairing parentheses. Returns the inner pair's text."""
    start = scanner.position
    opener = scanner.text[start : start + 3]
    scanner.descend()
    scanner.position += 3
    expression = read_expression(scanner, quoting.ARITHMETIC)
    scanner.close(")", opener, start)
    read_parts(scanner, [], quoting.ARITHMETIC)
    scanner.close(")", opener, start)
    scanner.depth -= 1
    if doubts.has_comment(scanner.text[start : scanner.position]):
        parts.append(unreadable(start, scanner.position, f"a comment may hide the end of {opener}"))
    return expression


def _read_bracketed(scanner: Scanner, parts: list[Part], context: Quoting) -> None:
    """Reads `${` or `$[`."""
    start = scanner.position
    opener = scanner.text[start : start + 2]
    ignored = context in (quoting.ARITHMETIC, quoting.OLD_ARITHMETIC)
    if ignored and not _PLAIN_BRACES.match(scanner.text, start):
        parts.append(_SKIPPED)  # bash does not pair these while it looks for the end
        scanner.position += 1
        return
    scanner.descend()
    scanner.position += 2
    if opener == "$[":
        expression = read_expression(scanner, quoting.OLD_ARITHMETIC)
        scanner.close("]", opener, start)
        parts.append(Arithmetic(start, scanner.position, expression))
    else:
        parameter = Parameter(start, start, "", context.quoted)
        _read_parameter(scanner, parameter)
        scanner.close("}", opener, start)
        parameter.end = scanner.position
        parts.append(parameter)
        nests = scanner.text.find("${", start + 2, scanner.position) >= 0
        if context.quoted and (nests or parameter.operator.endswith("?")):
            _doubt_ansi_c(scanner, parts, start)
    scanner.depth -= 1


def _read_parameter(scanner: Scanner, parameter: Parameter) -> None:
    start = scanner.position
    name = scanner.take(_PARAMETER_NAME)
    closed = True
    if name and scanner.text.startswith("[", scanner.position):
        scanner.position += 1
        parameter.index = read_expression(scanner, quoting.PARAMETER_SUBSCRIPT)
        closed = scanner.text.startswith("]", scanner.position)
        scanner.position += closed
    operator = scanner.take(_OPERATOR) if name and closed else None
    if name and operator:
        parameter.prefix, parameter.name, parameter.operator = name[1] or "", name[2], operator[0]
        if operator[0] not in ("", "*"):
            _read_operands(scanner, parameter)
        return
    scanner.rewind(start)
    parts: list[Part] = []
    read_parts(scanner, parts, quoting.OPERAND)
    parts.append(unreadable(parameter.start, scanner.position, "bad substitution"))
    parameter.index, parameter.argument = None, make_word(start, scanner.position, parts)


def _read_operands(scanner: Scanner, parameter: Parameter) -> None:
    operator = parameter.operator
    if operator == ":" or (parameter.quoted and operator[-1] in "-=+"):
        parameter.argument = read_expression(scanner, quoting.QUOTED_OPERAND)
    elif operator[0] == "/":
        leading_slash = operator == "//" and scanner.text.startswith("/", scanner.position)
        parameter.argument = _read_operand(scanner, quoting.SEARCH_PATTERN, leading_slash)
        if scanner.text.startswith("/", scanner.position):
            scanner.position += 1
            parameter.replacement = _read_operand(scanner, quoting.OPERAND)
    else:
        parameter.argument = _read_operand(scanner, quoting.OPERAND)


def _read_operand(scanner: Scanner, context: Quoting, leading_slash: bool = False) -> Word:
    start = scanner.position
    parts: list[Part] = []
    if leading_slash:
        _read_character(scanner, parts, context)
    read_parts(scanner, parts, context)
    return make_word(start, scanner.position, parts, operand_expands)


_READERS: dict[str, Callable[[Scanner, list[Part], Quoting], None]] = {
    "\\": _read_escape,
    "'": _read_single_quotes,
    '"': _read_double_quotes,
    "`": read_backticks,
    "$": _read_dollar,
    "<": _read_process_substitution,
    ">": _read_process_substitution,
}
