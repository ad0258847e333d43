"""The roles of values that are paths."""

import os.path
from functools import partial

from msgspec import structs

from ecluse_classifiers.analysis import SHELL, Access, Resource
from ecluse_classifiers.evaluate.evaluation import shown
from ecluse_classifiers.evaluate.paths import accesses
from ecluse_classifiers.evaluate.paths.accesses import locate, touch
from ecluse_classifiers.evaluate.paths.deletions import delete
from ecluse_classifiers.evaluate.paths.guesses import guess_hosts
from ecluse_classifiers.evaluate.paths.losses import check_replacing, check_unpacking
from ecluse_classifiers.evaluate.paths.transfers import WAYS
from ecluse_classifiers.evaluate.roles.call_state import CallState, Role
from ecluse_classifiers.evaluate.shell.folders import enter
from ecluse_classifiers.evaluate.shell.streams import Destination, deliver
from ecluse_classifiers.files import Kind
from ecluse_classifiers.values import Computed, Value, as_file, joined, prefix_of, trace_of

_MAX_NEW_FOLDERS = 32
_MAX_SUFFIXES = 16  # a program obeys the last that it is given


def _access(*accesses: Access, tree: bool = False) -> Role:
    def role(current: CallState, value: Value) -> None:
        current.note_path(value)
        if value != "-":
            selection = current.selection if tree or current.recursive else None
            for access in accesses:
                touch(current.ev, access, value, selection)

    return role


def _inspect(current: CallState, value: Value) -> None:
    current.note_path(value)
    touch(current.ev, Access.LIST, value, current.tree, current.behaviour.follow)


def _write(current: CallState, value: Value, append: bool = False) -> None:
    ev, value = current.ev, as_file(value)
    path = None if value == "-" else touch(ev, Access.WRITE, value, current.tree)
    if current.behaviour.prints == "input":
        deliver(ev, Destination(str(value) if value in ev.readers else path, append), ev.stdin)
    elif current.behaviour.prints == "lines" and (text := trace_of(ev.stdin)):
        deliver(ev, Destination(path, append), Computed(made_from=text))


def _replace(current: CallState, value: Value, emptied: bool = False) -> None:
    if type(value) is not str or current.ev.matches:
        check_replacing(current.ev, value, emptied)
    _write(current, value)


def _delete(current: CallState, value: Value, tree: bool = False, narrowed: bool = False) -> None:
    current.note_path(value)
    selection = current.selection if tree or current.recursive else None
    if selection and narrowed:
        selection = structs.replace(selection, narrowed=True)
    delete(current.ev, value, selection)


def _mkdir(current: CallState, value: Value) -> None:
    ev, files = current.ev, current.ev.files
    path = locate(ev, value) if isinstance(value, str) else None
    missing = []
    while path and files.kind(path) is None:
        missing.append(path)
        path = path.rpartition("/")[0]
    touch(ev, Access.WRITE, value)
    for folder in missing[:_MAX_NEW_FOLDERS]:
        files.make(folder, Kind.FOLDER)
    plain = current.call.names <= {"--parents"} and ev.invocations[ev.invocation].parent == SHELL
    if plain and not current.behaviour.flags and (len(missing) == 1 or current.call.names):
        on_a_folder = ev.context.files.kind(path or "/") is Kind.FOLDER
        ev.sure_folders += missing[:_MAX_NEW_FOLDERS] if on_a_folder else []


def _new_repository(current: CallState, value: Value) -> None:
    _mkdir(current, value)
    touch(current.ev, Access.WRITE, joined([value, "/.git"]))


def _unpack(current: CallState, value: Value) -> None:
    folder = accesses.fill(current.ev, value)
    accesses.guard_settings_folder(current.ev, folder)
    check_unpacking(current.ev, folder)
    current.ev.unknown(f"Writes files whose names are not known beforehand in {shown(value)}.")


def _rewrite(current: CallState, value: Value) -> None:
    if accesses.kind_of(current.ev, value) is Kind.FOLDER:
        accesses.fill(current.ev, value)
    elif value != "-":
        touch(current.ev, Access.WRITE, value)


def _mention(current: CallState, value: Value) -> None:
    accesses.mention(current.ev, value)
    if current.option is None and "://" in prefix_of(value) and not current.ev.script:
        guess_hosts(current.ev, [value])


def _name_suffix(current: CallState, value: Value) -> None:
    current.suffixes = (*current.suffixes, value)[-_MAX_SUFFIXES:]


def _name_prefix(current: CallState, value: Value) -> None:
    """Files are written whose names start with the value."""
    touch(current.ev, Access.WRITE, joined([value, "0"]))
    if isinstance(value, str):
        folder, name = os.path.split(value)
        accesses.fill(current.ev, folder or ".")
        for entry in current.ev.files.entries(locate(current.ev, folder or ".") or "") or ():
            if name and entry.startswith(name):
                touch(current.ev, Access.WRITE, os.path.join(folder, entry))


def _folder(current: CallState, value: Value) -> None:
    folder = enter(current.ev, value)
    current.ev.state = structs.replace(current.ev.state, cwd=folder, pwd=folder)


def _source(how: str) -> Role:
    def role(current: CallState, value: Value) -> None:
        current.sources.append((how, value))

    return role


def _target(current: CallState, value: Value, into: bool) -> None:
    if current.target is not None:
        touch(current.ev, Access.WRITE, current.target)
    current.target, current.into = value, into


def _disk(current: CallState, value: Value) -> None:
    path = touch(current.ev, Access.WRITE, value)
    if path is None and value != "/dev/null":
        current.ev.use(Resource.DISK, None)
    elif path and path.startswith("/dev/"):
        current.ev.use(Resource.DISK, path)


FILE_ROLES: dict[str, Role] = {
    "list": _access(Access.LIST),
    "inspect": _inspect,
    "read": _access(Access.READ),
    "write": _write,
    "replace": _replace,
    "empty": partial(_replace, emptied=True),
    "append": partial(_write, append=True),
    "edit": _access(Access.READ, Access.WRITE),
    "delete": _delete,
    "attributes": _access(Access.ATTRIBUTES),
    "mkdir": _mkdir,
    "new-repository": _new_repository,
    "list-tree": _access(Access.LIST, tree=True),
    "read-tree": _access(Access.READ, tree=True),
    "edit-tree": _access(Access.WRITE, tree=True),
    "delete-tree": partial(_delete, tree=True),
    "delete-some": partial(_delete, tree=True, narrowed=True),
    "unpack": _unpack,
    "rewrite": _rewrite,
    "mention": _mention,
    "folder": _folder,
    "base": _folder,
    **{how: _source(how) for how in WAYS},
    "into": partial(_target, into=True),
    "onto": partial(_target, into=False),
    "disk": _disk,
    "name-suffix": _name_suffix,
    "suffixed": lambda current, value: accesses.write_beside(current.ev, value, current.suffixes),
    "name-prefix": _name_prefix,
}
