"""What a program prints, as far as its entry's `prints` tells."""

import os.path
import re

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.accesses import kind_of, locate
from ecluse_classifiers.evaluate.roles import repository
from ecluse_classifiers.evaluate.roles.call_state import CallState
from ecluse_classifiers.files import Kind
from ecluse_classifiers.values import (
    NUMBER,
    UNKNOWN,
    WORD,
    Computed,
    FoundPaths,
    Selection,
    Shape,
    Value,
    is_uniform,
    text_of,
)

_TEMPORARY = "/tmp/tmp.XXXXXXXXXX"


def output(current: CallState) -> Value:
    ev, operands, prints = current.ev, current.call.operands, current.behaviour.prints
    if prints in ("input", "lines"):
        return _passed_on(current)
    if prints in ("basename", "dirname"):
        return _part_of_path(prints, operands) if not current.call.names else UNKNOWN
    if prints == "listing" or (prints == "names" and _are_files(ev, operands)):
        return Computed(listing=current.listing())
    if prints == "tracked" and (top := repository.work_tree(ev, ev.state.cwd or "")):
        return Computed(listing=FoundPaths(top, (".",), Selection(narrowed=True, ignored=False)))
    if prints == "operands":
        return Computed(guess="\n".join(filter(None, map(text_of, operands))) or None)
    if prints == "time":
        return _time(operands)
    if prints == "temporary":
        return _temporary(current)
    if prints == "workspace":
        return repository.work_tree(ev, ev.state.cwd or "") or UNKNOWN
    if prints == "cwd":
        return ev.state.cwd or UNKNOWN
    return {"number": NUMBER, "word": WORD}.get(prints, UNKNOWN)


def _are_files(ev: Evaluation, operands: list[Value]) -> bool:
    return all(kind_of(ev, operand) is Kind.FILE for operand in operands)


def _time(operands: list[Value]) -> Value:
    """Some moment, in a `+format` whose fields are all numbers."""
    if len(operands) != 1 or not isinstance(operands[0], str):
        return UNKNOWN
    form = operands[0][1:].replace("%F", "1-1-1").replace("%T", "1:1:1")
    return Computed(guess=re.sub(r"%\d?.", "1", form), shape=Shape.NUMBER)


def _temporary(current: CallState) -> Value:
    """A stand-in for a new name in /tmp."""
    template, *others = current.call.operands or [_TEMPORARY]
    plain = isinstance(template, str) and os.path.dirname(template) == "/tmp" and not others
    return template if plain and "TMPDIR" not in current.ev.state.variables else UNKNOWN


def _passed_on(current: CallState) -> Value:
    stdin, whole = current.ev.stdin, current.behaviour.prints == "input"
    files = [file for file in current.walked if file != "-"]
    if not files:
        return stdin if whole or is_uniform(stdin) else Computed(guess=text_of(stdin))
    if whole and len(current.walked) == 1 and isinstance(files[0], str):
        return current.ev.piped.get(files[0]) or Computed(source=locate(current.ev, files[0]) or "")
    return UNKNOWN


def _part_of_path(part: str, operands: list[Value]) -> Value:
    path, suffix = [*map(text_of, operands), None, ""][:2] if operands else (None, "")
    if path is None or len(operands) > 2 or (suffix is None and len(operands) == 2):
        return UNKNOWN
    folder, name = os.path.split(path.rstrip("/") or path[:1])
    name = name.removesuffix(suffix or "") or name or folder
    text = name if part == "basename" else folder or "."
    exact = all(isinstance(operand, str) for operand in operands)
    return text + "\n" if exact and (part == "basename" or not suffix) else Computed(guess=text)
