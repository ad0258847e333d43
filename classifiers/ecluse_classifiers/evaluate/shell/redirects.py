"""Redirects."""

import re
from collections.abc import Sequence

from ecluse_classifiers.analysis import Access
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.words import expand, expand_whole
from ecluse_classifiers.evaluate.paths.accesses import touch
from ecluse_classifiers.evaluate.paths.losses import check_replacing
from ecluse_classifiers.evaluate.roles.network import reach
from ecluse_classifiers.evaluate.shell.streams import COPROCESS, Destination, contents_of
from ecluse_classifiers.evaluate.shell.variables import assign, store
from ecluse_classifiers.evaluate.state import State
from ecluse_classifiers.syntax.tree import Redirect
from ecluse_classifiers.values import (
    ANY_ELEMENTS,
    ENDLESS,
    NUMBER,
    UNKNOWN,
    Computed,
    Shape,
    Value,
    as_file,
    joined,
    prefix_of,
    text_of,
    trace_of,
)

_descriptor = re.compile(r"(\d*)-?").fullmatch
_socket = re.compile(r"/dev/(?:tcp|udp)/([^/]*)(?:/(\d+)$)?").match
_REPLACING = frozenset({">", ">|", "&>", ">&"})
_DEVICES: dict[str, Value] = {"/dev/null": "", "/dev/urandom": ENDLESS, "/dev/random": ENDLESS}
_ELSEWHERE = Destination()
_FIRST_FREE_DESCRIPTOR = 10


def apply_redirects(
    ev: Evaluation, redirects: Sequence[Redirect], silent: bool = False
) -> Destination | None:
    """Record each redirect's effects, and set `ev.stdin`. Returns where output goes instead.

    `silent` says that the command prints nothing.
    """
    span, destination = ev.span, None
    for redirect in redirects:
        if not ev.foreign:
            ev.span = (redirect.start, redirect.end)
        number = redirect.descriptor or ("0" if redirect.operator[0] == "<" else "1")
        stdin, output = _apply(ev, redirect, number, silent)
        if number == "0":
            ev.stdin = stdin
        elif number == "1":
            destination = output
        else:
            _keep_open(ev, number, stdin, output)
    ev.span = span
    return destination


def doubt_assignments(ev: Evaluation, before: State) -> None:
    """Redirects that a child process performs, such as `{x}>file`, set nothing in the shell."""
    for name, value in ev.state.variables.items():
        if name not in before.variables or before.variables[name] is not value:
            store(ev, name, ANY_ELEMENTS if isinstance(value, tuple) else UNKNOWN)


def _keep_open(ev: Evaluation, number: str, stdin: Value, output: Destination) -> None:
    """Remember what a further descriptor leads to."""
    if number[0] == "{":
        name = arithmetic.variable_name(ev, number[1:-1]) or "_"
        number = str(_FIRST_FREE_DESCRIPTOR + len(ev.piped) + len(ev.readers))
        held = ev.state.variables.get(name, NUMBER)  # which stays if the file cannot be opened
        was_number = isinstance(held, Computed) and held.shape is Shape.NUMBER
        assign(ev, name, Computed(guess=number, shape=Shape.NUMBER if was_number else Shape.ANY))
    if trace_of(stdin):
        ev.piped[f"/dev/fd/{number}"] = Computed(guess=text_of(stdin), made_from=trace_of(stdin))
    if output.path in ev.readers:
        ev.readers[f"/dev/fd/{number}"] = ev.readers[output.path]


def _apply(
    ev: Evaluation, redirect: Redirect, number: str, silent: bool
) -> tuple[Value, Destination]:
    operator = redirect.operator
    if operator[:2] == "<<":
        text = expand_whole(ev, redirect.target)
        return joined([text, "\n"]) if operator == "<<<" else text, _ELSEWHERE
    ends: tuple[Value, Destination] = UNKNOWN, _ELSEWHERE
    for target in map(as_file, expand(ev, redirect.target)):
        if operator[-1] == "&" and _duplicates(ev, target, number, operator):
            path = f"/dev/fd/{text_of(target)}"
            ends = ev.piped.get(path, UNKNOWN), Destination(path if path in ev.readers else None)
            continue
        if operator in _REPLACING and (type(target) is not str or ev.matches):
            check_replacing(ev, target, emptied=silent)
        ends = _open(ev, target, number, operator)
        if operator == ">&" and text_of(target) is None and COPROCESS in ev.readers:
            ends = UNKNOWN, Destination(COPROCESS)
    return ends


def _duplicates(ev: Evaluation, target: Value, number: str, operator: str) -> bool:
    found = _descriptor(target) if isinstance(target, str) else None
    if found and (found[1] == "0" or found[1] in ev.input_descriptors):
        ev.input_descriptors.add(number)
        _check_output_descriptor(ev, number)
    if target == NUMBER and (number, operator) == ("1", ">&"):
        ev.unknown("The number after `>&` is a file's name if it is negative.")
    numeric = isinstance(target, Computed) and target.shape is Shape.NUMBER
    if found or (numeric and (text_of(target) or "").isdigit()) or operator == "<&":
        return True
    # Bash expands the file name of `>&name` a second time.
    arithmetic.expand_again(ev, target)
    if isinstance(target, str) and re.search(r"""[~*?[{'"\\ ]|[<>]\(""", target):
        ev.unknown("Bash expands the target of `>&` a second time.")
    return False


def _check_output_descriptor(ev: Evaluation, number: str) -> None:
    if number in ("1", "2") or number[0] == "{":
        ev.unknown("Opens a file for reading on a descriptor through which it could be written.")


def _open(ev: Evaluation, target: Value, number: str, operator: str) -> tuple[Value, Destination]:
    if socket := _socket(prefix_of(target)):
        address = ":".join(filter(None, socket.groups()))
        reach(ev, address if isinstance(target, str) else UNKNOWN)
        return UNKNOWN, _ELSEWHERE
    if operator != "<":
        if operator == "<>":
            touch(ev, Access.READ, target)
        path = touch(ev, Access.WRITE, target) or (str(target) if target in ev.readers else None)
        return UNKNOWN, Destination(path, operator.endswith(">>"))
    path = touch(ev, Access.READ, target)
    if number != "0":
        ev.input_descriptors.add(number)
        _check_output_descriptor(ev, number)
    if isinstance(target, str) and (target in ev.piped or target in _DEVICES):
        return ev.piped.get(target, _DEVICES.get(target, "")), _ELSEWHERE
    return contents_of(ev, path or ""), _ELSEWHERE
