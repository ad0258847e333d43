"""The roles of values that are paths."""

import os.path
from functools import partial

from msgspec import structs

from ecluse_classifiers.analysis import SHELL, Access, Resource
from ecluse_classifiers.evaluate import paths
from ecluse_classifiers.evaluate.deletions import delete
from ecluse_classifiers.evaluate.evaluation import shown
from ecluse_classifiers.evaluate.folders import enter
from ecluse_classifiers.evaluate.paths import locate, touch
from ecluse_classifiers.evaluate.site import Role, Site
from ecluse_classifiers.evaluate.transfers import WAYS
from ecluse_classifiers.files import Kind
from ecluse_classifiers.values import Value, joined

_MAX_NEW_FOLDERS = 32
_MAX_SUFFIXES = 16  # a program obeys the last that it is given


def _access(*accesses: Access, tree: bool = False) -> Role:
    def role(site: Site, value: Value) -> None:
        site.note_path(value)
        if value != "-":
            selection = site.selection if tree or site.recursive else None
            for access in accesses:
                touch(site.ev, access, value, selection)

    return role


def _inspect(site: Site, value: Value) -> None:
    site.note_path(value)
    touch(site.ev, Access.LIST, value, site.tree, site.behaviour.follow)


def _write(site: Site, value: Value, append: bool = False) -> None:
    ev = site.ev
    path = None if value == "-" else touch(ev, Access.WRITE, value, site.tree)
    if path and site.behaviour.prints == "input" and isinstance(ev.stdin, str):
        ev.write_literally(path, ev.stdin, append)


def _delete(site: Site, value: Value, tree: bool = False, narrowed: bool = False) -> None:
    site.note_path(value)
    selection = site.selection if tree or site.recursive else None
    if selection and narrowed:
        selection = structs.replace(selection, narrowed=True)
    delete(site.ev, value, selection)


def _mkdir(site: Site, value: Value) -> None:
    ev, files = site.ev, site.ev.files
    path = locate(ev, value) if isinstance(value, str) else None
    missing = []
    while path and files.kind(path) is None:
        missing.append(path)
        path = path.rpartition("/")[0]
    touch(ev, Access.WRITE, value)
    for folder in missing[:_MAX_NEW_FOLDERS]:
        files.make(folder, Kind.FOLDER)
    plain = site.call.names <= {"--parents"} and ev.invocations[ev.invocation].parent == SHELL
    if plain and not site.behaviour.flags and (len(missing) == 1 or site.call.names):
        on_a_folder = ev.context.files.kind(path or "/") is Kind.FOLDER
        ev.sure_folders += missing[:_MAX_NEW_FOLDERS] if on_a_folder else []


def _new_repository(site: Site, value: Value) -> None:
    _mkdir(site, value)
    touch(site.ev, Access.WRITE, joined([value, "/.git"]))


def _unpack(site: Site, value: Value) -> None:
    paths.guard_settings_folder(site.ev, paths.fill(site.ev, value))
    site.ev.unknown(f"Writes files whose names are not known beforehand in {shown(value)}.")


def _rewrite(site: Site, value: Value) -> None:
    if paths.kind_of(site.ev, value) is Kind.FOLDER:
        paths.fill(site.ev, value)
    elif value != "-":
        touch(site.ev, Access.WRITE, value)


def _name_suffix(site: Site, value: Value) -> None:
    site.suffixes = (*site.suffixes, value)[-_MAX_SUFFIXES:]


def _name_prefix(site: Site, value: Value) -> None:
    """Files are written whose names start with the value."""
    touch(site.ev, Access.WRITE, joined([value, "0"]))
    if isinstance(value, str):
        folder, name = os.path.split(value)
        paths.fill(site.ev, folder or ".")
        for entry in site.ev.files.entries(locate(site.ev, folder or ".") or "") or ():
            if name and entry.startswith(name):
                touch(site.ev, Access.WRITE, os.path.join(folder, entry))


def _folder(site: Site, value: Value) -> None:
    folder = enter(site.ev, value)
    site.ev.state = structs.replace(site.ev.state, cwd=folder, pwd=folder)


def _source(how: str) -> Role:
    def role(site: Site, value: Value) -> None:
        site.sources.append((how, value))

    return role


def _target(site: Site, value: Value, into: bool) -> None:
    if site.target is not None:
        touch(site.ev, Access.WRITE, site.target)
    site.target, site.into = value, into


def _disk(site: Site, value: Value) -> None:
    path = touch(site.ev, Access.WRITE, value)
    if path is None and value != "/dev/null":
        site.ev.use(Resource.DISK, None)
    elif path and path.startswith("/dev/"):
        site.ev.use(Resource.DISK, path)


FILE_ROLES: dict[str, Role] = {
    "list": _access(Access.LIST),
    "inspect": _inspect,
    "read": _access(Access.READ),
    "write": _write,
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
    "mention": lambda site, value: paths.mention(site.ev, value),
    "folder": _folder,
    "base": _folder,
    **{how: _source(how) for how in WAYS},
    "into": partial(_target, into=True),
    "onto": partial(_target, into=False),
    "disk": _disk,
    "name-suffix": _name_suffix,
    "suffixed": lambda site, value: paths.write_beside(site.ev, value, site.suffixes),
    "name-prefix": _name_prefix,
}
