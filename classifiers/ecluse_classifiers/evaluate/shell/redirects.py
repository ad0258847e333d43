"""Redirects."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ecluse_classifiers.analysis import Access
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.expansion import arithmetic
from ecluse_classifiers.evaluate.expansion.words import expand, expand_whole
from ecluse_classifiers.evaluate.paths.accesses import touch
from ecluse_classifiers.evaluate.roles.network import reach
from ecluse_classifiers.evaluate.shell.variables import assign
from ecluse_classifiers.syntax.tree import Redirect
from ecluse_classifiers.values import NUMBER, UNKNOWN, Computed, Value, joined, prefix_of

_descriptor = re.compile(r"(\d*)-?").fullmatch
_socket = re.compile(r"/dev/(?:tcp|udp)/([^/]*)(?:/(\d+)$)?").match


class RedirectTarget(Struct, frozen=True):
    """Where standard output goes instead. `path` is None unless that is a known file."""

    path: str | None = None
    append: bool = False


def apply_redirects(ev: Evaluation, redirects: Sequence[Redirect]) -> RedirectTarget | None:
    """Record each redirect's effects, and set `ev.stdin`."""
    span, destination = ev.span, None
    for redirect in redirects:
        if not ev.foreign:
            ev.span = (redirect.start, redirect.end)
        destination = _apply(ev, redirect) or destination
        if redirect.descriptor[:1] == "{":
            assign(ev, arithmetic.variable_name(ev, redirect.descriptor[1:-1]) or "_", NUMBER)
    ev.span = span
    return destination


def _apply(ev: Evaluation, redirect: Redirect) -> RedirectTarget | None:
    operator = redirect.operator
    number = redirect.descriptor or ("0" if operator[0] == "<" else "1")
    stdin: Value = UNKNOWN
    destination = RedirectTarget()
    if operator[:2] == "<<":
        text = expand_whole(ev, redirect.target)
        stdin = joined([text, "\n"]) if operator == "<<<" else text
    else:
        for target in expand(ev, redirect.target):
            if operator[-1] == "&" and _duplicates(ev, target, number, operator):
                continue
            stdin, destination = _open(ev, target, number, operator)
    if number == "0":
        ev.stdin = stdin
    return destination if number == "1" else None


def _duplicates(ev: Evaluation, target: Value, number: str, operator: str) -> bool:
    found = _descriptor(target) if isinstance(target, str) else None
    if found and (found[1] == "0" or found[1] in ev.input_descriptors):
        ev.input_descriptors.add(number)
        _check_output_descriptor(ev, number)
    if found or target is NUMBER or operator == "<&":
        return True
    # Bash expands the file name of `>&name` a second time.
    arithmetic.expand_again(ev, target)
    if isinstance(target, str) and re.search(r"""[~*?[{'"\\ ]|[<>]\(""", target):
        ev.unknown("Bash expands the target of `>&` a second time.")
    return False


def _check_output_descriptor(ev: Evaluation, number: str) -> None:
    if number in ("1", "2") or number[0] == "{":
        ev.unknown("Opens a file for reading on a descriptor through which it could be written.")


def _open(
    ev: Evaluation, target: Value, number: str, operator: str
) -> tuple[Value, RedirectTarget]:
    if socket := _socket(prefix_of(target)):
        address = ":".join(filter(None, socket.groups()))
        reach(ev, address if isinstance(target, str) else UNKNOWN)
        return UNKNOWN, RedirectTarget()
    if operator != "<":
        if operator == "<>":
            touch(ev, Access.READ, target)
        return UNKNOWN, RedirectTarget(touch(ev, Access.WRITE, target), operator.endswith(">>"))
    path = touch(ev, Access.READ, target)
    if number != "0":
        ev.input_descriptors.add(number)
        _check_output_descriptor(ev, number)
    if target == "/dev/null":
        return "", RedirectTarget()
    contents = Computed(source=path or "")
    return ev.piped.get(target, contents) if isinstance(target, str) else contents, RedirectTarget()
