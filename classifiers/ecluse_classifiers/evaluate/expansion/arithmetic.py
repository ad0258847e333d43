"""Arithmetic. Its result is not worked out, but what it assigns and what it can run are.

Bash evaluates a variable's value as a further expression, and expands subscripts in it, so
`$((x))` runs a command when x holds `a[$(command)]`.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.shell.nested import foreign_text
from ecluse_classifiers.evaluate.shell.variables import INHERITED, assign, lookup
from ecluse_classifiers.syntax import ParseError, parse_expansions
from ecluse_classifiers.syntax.tree import Word
from ecluse_classifiers.values import ANY_ELEMENTS, NUMBER, UNKNOWN, Shape, Value, joined, text_of

_NAME = re.compile(
    r"""(?P<stepped>(?:\+\+|--)\s{0,9})?(?<![\w#])(?P<name>[A-Za-z_]\w*+)\s*+
    (?:(?P<element>\[)|(?P<replaced>=(?!=))|(?P<changed>\+\+|--|(?:[-+*/%&|^]|<<|>>)=))?""",
    re.X,
)
_TERM = r"[\s(!~+-]*+(?:[1-9]\d*+|0|[A-Za-z_]\w*+(?:\+\+|--)?)[\s)]*+"
_OPERATOR = r"(?:(?:[/%]|\*\*)(?=\s*[1-9])|<<|>>|&&|\|\||[<>=!]=|[-+*&|^<>])"
_is_plain = re.compile(
    rf"\s*+(?:(?:[A-Za-z_]\w*+\s*+[-+*]?=(?!=))?{_TERM}(?>(?:{_OPERATOR}{_TERM})*))?"
).fullmatch
_SETS_ELEMENT = re.compile(r"\]\s*+([-+*/%&|^<>]{0,2}=(?!=)|\+\+|--)").search


def evaluate_word(ev: Evaluation, word: Word) -> Value:
    """Returns the expression that the word expands to."""
    values = [NUMBER if value is INHERITED else value for value, _ in ev.pieces(word)]
    evaluate(ev, expression := joined(values))
    return expression


def evaluate(ev: Evaluation, expression: Value) -> None:
    pending, seen = [expression], set()
    while pending:
        value = pending.pop()
        if value is INHERITED:
            continue
        if not isinstance(value, str) and value.shape is not Shape.NUMBER:
            ev.unknown("Evaluates computed text as arithmetic, which can run commands.")
        text = text_of(value) or ""
        if (ev.has_lines or ev.foreign) and _may_fail(text, isinstance(value, str)):
            ev.unknown("If this arithmetic fails, bash skips the rest of the line and goes on.")
        if "$" in text or "`" in text:
            _expand_again(ev, text)
        certain = value is expression and not re.search("[?&|]", text)
        sets_element = _SETS_ELEMENT(text)
        for step in _steps(text):
            names = [*_NAME.finditer(step)]
            for found in names:  # all are read first, since `y=y` evaluates what y held
                if (name := found["name"]) not in seen and not found["replaced"]:
                    seen.add(name)
                    held = lookup(ev, name)
                    pending += held if isinstance(held, tuple) else [held] if held else []
            for found in names:
                if found["element"] and (sets_element or found["stepped"]):
                    assign(ev, found["name"], ANY_ELEMENTS)
                elif found["stepped"] or found["replaced"] or found["changed"]:
                    _assign_number(ev, found["name"], certain)


def _steps(text: str) -> Iterator[str]:
    """The expressions that are evaluated one after another."""
    depth = start = 0
    for mark in re.finditer(r"[][(),;]", text):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if not depth and mark[0] in ",;":
            yield text[start : mark.start()]
            start = mark.end()
    yield text[start:]


def _may_fail(text: str, exact: bool) -> bool:
    """Anything may, but plain terms and operators that divide only by a constant."""
    depths = [0, *accumulate(1 if mark == "(" else -1 for mark in re.findall("[()]", text))]
    plain = all(map(_is_plain, text.split(";"))) and min(depths) == 0 == depths[-1]
    return not plain or (not exact and re.search(r"[/%]\s*1\b", text) is not None)


def _assign_number(ev: Evaluation, name: str, certain: bool) -> None:
    held = ev.state.variables.get(name, NUMBER)
    was_number = held is NUMBER or (isinstance(held, str) and held.isdigit())
    if f"integer:{name}" not in ev.state.settings or held is not NUMBER:
        assign(ev, name, NUMBER if certain or was_number else UNKNOWN)


def _expand_again(ev: Evaluation, text: str) -> None:
    """Text that bash expands a second time."""
    ev.unknown("Expands text a second time, which can run commands.")
    if ev.exhausted():
        return
    ev.steps -= len(text)
    with foreign_text(ev):
        try:
            ev.pieces(parse_expansions(text, ev.depth))
        except ParseError:
            return


def expand_again(ev: Evaluation, value: Value) -> None:
    text = text_of(value)
    if not isinstance(value, str) or "$" in value or "`" in value:
        _expand_again(ev, text or "")


def variable_name(ev: Evaluation, reference: Value) -> str | None:
    """The variable that text such as `a[i]` names. Its subscript is evaluated."""
    if not isinstance(reference, str):
        ev.unknown("Uses a variable whose name is computed, which can run commands.")
        evaluate(ev, reference)
        return None
    name, bracket, subscript = reference.partition("[")
    if bracket:
        evaluate(ev, subscript)
    return name
