"""What `echo` and `printf` print."""

import re
from collections.abc import Sequence

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.shell.variables import assign
from ecluse_classifiers.evaluate.state import ZSH
from ecluse_classifiers.languages.encodings import ESCAPE, PLAIN_ESCAPES, unescaped
from ecluse_classifiers.syntax import MAX_BYTES
from ecluse_classifiers.values import (
    UNKNOWN,
    Computed,
    Value,
    after,
    blurred,
    is_stored,
    joined,
    prefix_of,
)

_is_echo_option = re.compile(r"-[neE]+").fullmatch
_assigning_format = re.compile(r"%[-+ #0-9.*'hlLjzt]*n").search


def _unescaped(text: str) -> Value:
    """The text with its escapes decoded. Shells agree only on the commonest."""
    exact = all(escape in PLAIN_ESCAPES for escape in ESCAPE.findall(text))
    return unescaped(text) if exact else blurred(unescaped(text))


def echo(ev: Evaluation, argv: Sequence[Value]) -> Value:
    if ev.printed is None:
        return UNKNOWN
    start = 1
    while start < len(argv) and isinstance(argv[start], str) and _is_echo_option(str(argv[start])):
        start += 1
    letters = "".join(map(str, argv[1:start]))
    text = joined([*argv[start:]], " ")
    if isinstance(text, Computed) and (text.listing or is_stored(text)):
        return text
    if isinstance(text, str) and letters.rfind("e") > letters.rfind("E"):
        text = _unescaped(text)
    elif isinstance(text, str) and "\\" in text and (ev.foreign or ZSH in ev.state.settings):
        text = blurred(_unescaped(text))  # dash's and zsh's echo always decode escapes
    return joined([text, "" if "n" in letters else "\n"])


def printf(ev: Evaluation, argv: Sequence[Value]) -> Value:
    words, variable = list(argv[1:]), None
    while words and prefix_of(words[0]).startswith("-v"):
        option = words.pop(0)
        reference = words.pop(0) if option == "-v" and words else after(option, 2)
        variable = arithmetic.variable_name(ev, reference)
    if words[:1] == ["--"]:
        words.pop(0)
    if not words:
        return ""
    form, *arguments = words
    if not isinstance(form, str) and (arguments or form.many):
        ev.unknown("A computed format can set variables, which can run commands.")
    elif isinstance(form, str) and _assigning_format(form.replace("%%", "")):
        ev.unknown("The format `%n` sets a variable.")
    wanted = isinstance(form, str) and (variable or ev.printed is not None)
    text = _formatted(str(form), arguments) if wanted else UNKNOWN
    if variable is None:
        return text
    assign(ev, variable, text)
    return ""


def _formatted(form: str, arguments: list[Value]) -> Value:
    parts = re.split(r"(%[-+ #0-9.]{0,12}.?)", form)
    slots = len(parts[1::2]) - parts[1::2].count("%%")
    if len(form) * len(arguments) > MAX_BYTES:
        return UNKNOWN
    if any(isinstance(argument, Computed) and argument.many for argument in arguments):
        return UNKNOWN
    remaining = arguments[::-1]
    output: list[Value] = []
    while not output or (slots and remaining):
        for index, part in enumerate(parts):
            if index % 2 == 0:
                output.append(_unescaped(part))
            else:
                output.append("%" if part == "%%" else _converted(part, remaining))
    return joined(output)


def _converted(conversion: str, remaining: list[Value]) -> Value:
    argument = remaining.pop() if remaining else ""
    if conversion == "%s":
        return argument
    if conversion == "%b" and isinstance(argument, str):
        return _unescaped(argument)
    return blurred(argument) if conversion[-1] in "sbc" else UNKNOWN
