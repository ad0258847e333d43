"""Parameter expansion: `$name` and `${name...}`."""

import re

from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.patterns import escaped, has_wildcard, is_exotic, matches
from ecluse_classifiers.evaluate.shell.variables import INHERITED, assign, lookup, reveal, scalar
from ecluse_classifiers.evaluate.shell.zsh import differs
from ecluse_classifiers.evaluate.state import ZSH, Binding
from ecluse_classifiers.syntax.tree import Parameter, Word
from ecluse_classifiers.values import (
    ANY_ELEMENTS,
    ANY_WORDS,
    NUMBER,
    UNKNOWN,
    Computed,
    Piece,
    Treatment,
    Value,
    joined,
    text_of,
)

_DEFAULTS = frozenset({":-", "-", ":=", "=", ":+", "+", ":?", "?"})
_MAX_MATCHED = 512  # trimming by a pattern takes quadratic time
_SLICE = re.compile(r"\s*(-?[1-9]\d*|0)\s*(?::\s*(-?[1-9]\d*|0)\s*)?").fullmatch


def expand_parameter(ev: Evaluation, part: Parameter) -> list[Piece]:
    treatment = Treatment.QUOTED if part.quoted else Treatment.SPLIT
    index = _index(ev, part)
    value = _selected(_held(ev, part, index), index)
    if part.prefix == "#":
        return [(NUMBER, treatment)]
    if part.name not in ev.state.variables and part.operator not in (":+", "+"):
        reveal(ev, part.name if part.name != "*" else "")
    if ZSH in ev.state.settings and not part.quoted and _is_split(value):
        differs(ev, "a variable's value as one word, with no patterns in it")
    if part.operator in _DEFAULTS and not isinstance(value, tuple):
        return _with_default(ev, part, value, treatment)
    if part.operator:
        value = _operated(ev, part, value)
    if not isinstance(value, tuple):
        return [(scalar(value), treatment)]
    if part.quoted and "*" in (part.name, index):
        return [(UNKNOWN if "IFS" in ev.state.variables else joined([*value], " "), treatment)]
    if not part.quoted and "IFS" in ev.state.variables and len(value) > 1:
        return [(ANY_WORDS, treatment)]  # the elements are joined by a separator, then split
    gap: Piece = ("", Treatment.BREAK)
    return [piece for element in value for piece in (gap, (element, treatment))][1:]


def _is_split(value: Binding) -> bool:
    return isinstance(value, str) and re.search(r"[\s*?[]", value) is not None


def _index(ev: Evaluation, part: Parameter) -> Value | None:
    """The subscript: `@` for every element, and None if there is none."""
    if part.index is None:
        return "@" if part.name in ("@", "*") else None
    index = joined([value for value, _ in ev.pieces(part.index)])
    if index not in ("@", "*") and f"table:{part.name}" not in ev.state.settings:
        arithmetic.evaluate(ev, index)
    return index


def _is_bad(part: Parameter) -> bool:
    """Bash reads these without complaint, and fails when it comes to expand them."""
    if not part.name or (part.index is not None and part.index.start == part.index.end):
        return True
    if part.prefix == "#":
        return bool(part.operator)
    if part.operator == ":":
        return part.argument is None or part.argument.start == part.argument.end
    return part.operator == "*" and part.prefix != "!"


def _held(ev: Evaluation, part: Parameter, index: Value | None) -> Binding:
    if _is_bad(part):
        ev.unknown("A bad substitution makes bash abandon the rest of the line.")
        _operand(ev, part.argument)
        return UNKNOWN
    held = lookup(ev, part.name)
    if part.prefix != "!":
        return held
    if index in ("@", "*") or (part.operator in ("@", "*") and part.argument is None):
        return NUMBER if isinstance(held, tuple) else UNKNOWN
    reference = scalar(_selected(held, index))
    name = arithmetic.variable_name(ev, reference)
    if name is not None and not re.fullmatch(r"[A-Za-z_]\w*|\d+", name):
        ev.unknown(f"Uses {shown(name)} as a variable's name.")
    elif name and name not in ev.state.variables:
        reveal(ev, name)
    return lookup(ev, name) if name == reference and name and index is None else UNKNOWN


def _selected(held: Binding, index: Value | None) -> Binding:
    if index in ("@", "*"):
        if isinstance(held, Computed):
            return (Computed(guess=held.guess, shape=held.shape, many=True),)
        return held if isinstance(held, tuple) else () if held is None else (held,)
    if index is None or index == "0":
        return (scalar(held) if held else None) if isinstance(held, tuple) else held
    if not isinstance(held, tuple) or any(isinstance(v, Computed) and v.many for v in held):
        return NUMBER if held is NUMBER else UNKNOWN
    if isinstance(index, str) and re.fullmatch(r"-?[1-9]\d{0,8}", index):
        return held[int(index)] if -len(held) <= int(index) < len(held) else None
    return UNKNOWN


def _operand(ev: Evaluation, word: Word | None) -> list[Piece]:
    return [] if word is None else ev.pieces(word)


def _with_default(
    ev: Evaluation, part: Parameter, value: Value | None, treatment: Treatment
) -> list[Piece]:
    before = ev.state
    operand = _operand(ev, part.argument)
    if ev.state != before:
        ev.unknown("Assigns a variable in an expansion that may not take place.")
    action = part.operator[-1]
    text = joined([piece for piece, _ in operand])
    if isinstance(value, Computed):
        if action != "?":
            value = Computed(guess=text_of(text) or None, source=value.source * (text == ""))
        if action == "=":
            assign(ev, part.name, value)
        return [(INHERITED if value == INHERITED else value, treatment)]
    absent = value is None or (value == "" and part.operator[0] == ":")
    if action == "?" or absent == (action == "+"):
        return [("" if action == "+" else value or "", treatment)]
    if action == "=":
        assign(ev, part.name, UNKNOWN if part.index else text)
        return [(text, treatment)]
    # Unquoted text in the operand is split, as the result of an expansion is.
    return [("", treatment), *((v, treatment if t is Treatment.GLOB else t) for v, t in operand)]


def _operated(ev: Evaluation, part: Parameter, value: Binding) -> Binding:
    argument, replacement = _operand(ev, part.argument), _operand(ev, part.replacement)
    text = joined([piece for piece, _ in argument])
    if part.operator == ":":
        arithmetic.evaluate(ev, text)
    elif part.operator == "@" and text == "P":
        for element in value if isinstance(value, tuple) else (scalar(value),):
            # A prompt's octal escapes can spell a substitution.
            arithmetic.expand_again(ev, UNKNOWN if "\\" in (text_of(element) or "") else element)
    if isinstance(value, tuple):
        if part.operator in (":", "@", "*") or part.operator in _DEFAULTS:
            return ANY_ELEMENTS
        return tuple(_changed(ev, part.operator, item, argument, replacement) for item in value)
    return None if value is None else _changed(ev, part.operator, value, argument, replacement)


def _changed(
    ev: Evaluation, operator: str, value: Value, argument: list[Piece], replacement: list[Piece]
) -> Value:
    text, operand = text_of(value), joined([piece for piece, _ in argument])
    new = joined([piece for piece, _ in replacement])
    unknown = Computed(many=isinstance(value, Computed) and value.many)
    if text is None or not isinstance(operand, str) or not isinstance(new, str):
        return unknown
    if is_exotic(operand) or "&" in new or "\\" in new or "nocasematch" in ev.state.settings:
        return unknown
    pattern = "".join(escaped(str(v)) if t is Treatment.QUOTED else str(v) for v, t in argument)
    result = _applied(operator, text, operand, pattern, new)
    if result is None:
        return unknown
    return result if isinstance(value, str) else Computed(guess=result, many=value.many)


def _applied(operator: str, text: str, operand: str, pattern: str, new: str) -> str | None:
    if operator == ":":
        return _sliced(text, operand)
    if operator in ("^^", ",,", "^", ",") and not operand and text.isascii():
        end = len(text) if len(operator) == 2 else 1
        return (text[:end].upper() if operator[0] == "^" else text[:end].lower()) + text[end:]
    if operator in ("/", "//") and operand and not has_wildcard(pattern):
        grows = text.count(operand) * len(new) > 100 * _MAX_MATCHED
        return None if grows else text.replace(operand, new, 1 if operator == "/" else -1)
    if operator in ("#", "##", "%", "%%", "/#", "/%") and len(text) + len(pattern) <= _MAX_MATCHED:
        return _trimmed(text, pattern, "#" in operator, len(operator) == 2, new)
    return None


def _trimmed(text: str, pattern: str, from_start: bool, longest: bool, new: str) -> str:
    lengths = range(len(text), -1, -1) if longest else range(len(text) + 1)
    for length in lengths:
        if from_start and matches(text[:length], pattern):
            return new + text[length:]
        if not from_start and matches(text[len(text) - length :], pattern):
            return text[: len(text) - length] + new
    return text


def _sliced(text: str, bounds: str) -> str | None:
    found = _SLICE(bounds) if text.isascii() and len(bounds) < 30 else None
    if not found:
        return None
    start = int(found[1])
    rest = text[start:] if -start <= len(text) else ""
    return rest if found[2] is None else rest[: int(found[2])]
