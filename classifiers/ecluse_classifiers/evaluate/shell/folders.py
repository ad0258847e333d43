"""`cd`, `pushd` and `popd`."""

import os.path
from collections.abc import Sequence

from msgspec import structs

from ecluse_classifiers.analysis import Access
from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.accesses import locate, locate_beforehand, touch
from ecluse_classifiers.evaluate.shell.assignments import split_options
from ecluse_classifiers.evaluate.shell.variables import lookup, scalar
from ecluse_classifiers.evaluate.state import Outcome, State, merged
from ecluse_classifiers.files import Kind
from ecluse_classifiers.values import UNKNOWN, Value, text_of

_MAX_STACK = 64
_MAX_FOLDER_NAME = 1024


def enter(ev: Evaluation, folder: Value) -> str | None:
    """Record a change of folder, and return the real one, or its guess."""
    text = text_of(folder)
    if text is None or text.rstrip("/") != "/tmp" or not ev.context.sandboxed:
        touch(ev, Access.LIST, folder)
    if not isinstance(folder, str):
        ev.unknown("Changes to a folder that is computed when it runs.")
    real = None if text is None else locate(ev, text)
    if ev.relinked and text and real and real != locate_beforehand(ev, text):
        ev.unknown("Changes to a folder through a link that it may or may not have made.")
    return real if real and len(real) <= _MAX_FOLDER_NAME else None


def cd(ev: Evaluation, argv: Sequence[Value]) -> Outcome:
    letters, operands = split_options(argv)
    if len(operands) > 1 and all(isinstance(operand, str) for operand in operands):
        return [], [ev.state]
    name = "HOME" if not operands else "OLDPWD" if operands[0] == "-" else None
    target = scalar(lookup(ev, name)) if name else operands[0]
    physical = letters.rfind("P") > letters.rfind("L") or "physical" in ev.state.settings
    arrived, failed = _change(ev, target, physical)
    return arrived, [ev.state] if set(letters) - set("-LPe") or len(operands) > 1 else failed


def _change(ev: Evaluation, target: Value, physical: bool) -> Outcome:
    state = ev.state
    if len(state.pwd or "") > _MAX_FOLDER_NAME:
        state = ev.state = _moved(state, None, None)
    if "CDPATH" in state.variables and (text_of(target) or "")[:1] not in ("/", "."):
        target = UNKNOWN
    if not isinstance(target, str) or physical or (state.pwd is None and target[:1] != "/"):
        real = enter(ev, target)
        return [_moved(state, real, real)], [state]
    # Bash takes `..` from the path as it was typed, and only if that fails, from the real one.
    typed = "/" + os.path.normpath(os.path.join(state.pwd or "/", target)).lstrip("/")
    real = enter(ev, typed)
    arrived = [_moved(state, real, typed)]
    direct = locate(ev, target or ".")
    certain = _is_there(ev, real or "") and (".." not in target or _is_passable(ev, target))
    if direct != real and not certain:
        arrived = merged(arrived, [_moved(state, enter(ev, target), direct)])
    return arrived, [] if certain else [state]


def _is_there(ev: Evaluation, folder: str) -> bool:
    exists = ev.context.files.kind(folder) is Kind.FOLDER or f"made:{folder}" in ev.state.settings
    return exists and not ev.files.is_endangered(folder)


def _is_passable(ev: Evaluation, target: str) -> bool:
    """`cd absent/..` fails, although its end exists."""
    names = target.split("/")
    before = ("/".join(names[:index]) for index, name in enumerate(names) if name == ".." and index)
    return all(_is_there(ev, locate(ev, path or "/") or "") for path in before)


def _moved(state: State, cwd: str | None, pwd: str | None) -> State:
    variables = {**state.variables, "OLDPWD": state.variables.get("PWD", state.pwd or UNKNOWN)}
    variables.pop("PWD", None)
    return structs.replace(state, cwd=cwd, pwd=cwd and pwd, variables=variables)


def pushd(ev: Evaluation, argv: Sequence[Value]) -> Outcome:
    """`pushd` and `popd`, as far as they only add or remove the top of the stack."""
    letters, operands = split_options(argv)
    state = ev.state
    pushing = argv[0] == "pushd"
    if letters or len(operands) != pushing or operands == ["-"] or len(state.folders) > _MAX_STACK:
        return [structs.replace(_moved(state, None, None), folders=(None,))], [state]
    if not pushing and not state.folders:
        return [], [state]
    target = operands[0] if pushing else state.folders[-1] or UNKNOWN
    stack = (*state.folders, state.pwd) if pushing else state.folders[:-1]
    if not pushing and target is UNKNOWN:
        stack = (None,)
    arrived, failed = _change(ev, target, "physical" in state.settings)
    return [structs.replace(moved, folders=stack) for moved in arrived], failed
