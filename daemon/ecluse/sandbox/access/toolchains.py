"""The mounts of every sandbox: system folders, toolchains, caches and settings."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from ecluse.sandbox.access.knowledge import system, tools
from ecluse.sandbox.access.mount import Kind, Mount, reaching
from ecluse.sandbox.access.settings import paths_in
from ecluse.sandbox.access.user import User, read_text
from ecluse_classifiers.places import Names, is_within

_VENV_SETTINGS = ("pyvenv.cfg", "*/pyvenv.cfg", "*/.venv/pyvenv.cfg", "*/venv/pyvenv.cfg")
_MOST_VENVS = 20


def read_only_mounts(user: User) -> list[Mount]:
    mounts = [mount for folder in system().folders for mount in reaching(folder, Kind.READ)]
    shown = [mount.target for mount in mounts if mount.kind is Kind.READ]

    def show(path: str, screened: bool = False) -> None:
        if os.path.exists(path) and user.may_show(path):
            mounts.extend(reaching(path, Kind.READ, screened))

    for tool in tools().values():
        for path in user.paths(tool.toolchains):
            show(path)
    for path in _venv_interpreters(user.workspace):
        show(path)
    for path in _named_by_settings(user):
        show(path, screened=os.path.isdir(path))
    for folder in user.search_path:
        real = os.path.realpath(folder)
        if any(is_within(real, system_folder) for system_folder in shown):
            show(folder)
        elif user.may_show(folder):
            for path in _needed_by(folder, user):
                show(path, screened=path == folder)
    return mounts


def cache_mounts(user: User, layers: str) -> list[Mount]:
    """The host's caches, with this workspace's lasting layers over them."""

    def layer(path: str) -> str:
        folder = os.path.join(layers, quote(path, safe=""))
        os.makedirs(folder, mode=0o700, exist_ok=True)
        return folder

    # Any other tool's cache lasts too, but starts empty: the host's may hold anything.
    general = [os.path.realpath(path) for path in user.paths(["$XDG_CACHE_HOME"])]
    mounts = [
        Mount(Kind.WRITE, layer(path), path)
        for path in general
        if not is_within(path, user.workspace) and not is_within(user.home, path)
    ]
    for tool in tools().values():
        for path in user.paths([*tool.caches, *tool.stores]):
            if os.path.isdir(path) and user.may_show(path):
                *links, real = reaching(path, Kind.READ)
                mounts += [*links, Mount(Kind.LAYER, real.source, real.target, layer(real.source))]
            elif not is_within(path, user.home) and user.may_show(path):
                mounts.append(Mount(Kind.WRITE, layer(path), path))
    return mounts


def _needed_by(folder: str, user: User) -> Iterator[str]:
    """A folder on PATH, and the installations that its programs belong to."""
    yield folder
    yield from installation(os.path.realpath(folder), user)
    with suppress(OSError), os.scandir(folder) as entries:
        links = [entry.path for entry in entries if entry.is_symlink()]
        for link in links:
            real = os.path.realpath(link)
            if os.path.isfile(real) and os.access(real, os.X_OK):
                yield link
                yield from installation(os.path.dirname(real), user)


def installation(folder: str, user: User) -> list[str]:
    """What the programs in a folder need beside themselves."""
    prefix, name = os.path.split(folder)
    if name != "bin" or not user.may_show(prefix):
        return []
    if any(glob.glob(mark, root_dir=prefix) for mark in system().toolchain_marks):
        return [prefix, *_interpreter_of(os.path.join(prefix, "pyvenv.cfg"))]
    return [os.path.join(prefix, part) for part in ("lib", "lib64", "libexec")]


def _venv_interpreters(workspace: str) -> Iterator[str]:
    for pattern in _VENV_SETTINGS:
        for found in glob.glob(pattern, root_dir=workspace, include_hidden=True)[:_MOST_VENVS]:
            yield from _interpreter_of(os.path.join(workspace, found))


def _interpreter_of(venv_settings: str) -> list[str]:
    """Sandboxed code can write a venv, so only what really is a Python installation counts."""
    homes = re.findall(r"^home\s*=\s*(/[^\0\n]*?)\s*$", read_text(venv_settings), re.MULTILINE)
    prefixes = [os.path.dirname(home) for home in homes[:1]]
    return [prefix for prefix in prefixes if glob.glob("lib*/py*/os.py", root_dir=prefix)]


def _named_by_settings(user: User) -> Iterator[str]:
    """Certificates, local indexes and library folders."""
    of_paths = Names(system().path_variables)
    of_tools = Names(name for tool in tools().values() for name in tool.variables)
    for name, value in user.environment.items():
        if name in of_paths:
            yield from filter(os.path.isabs, re.split(r"[:\s]", value))
        if name in of_tools:
            yield from paths_in(value)
    for tool in tools().values():
        for path in user.paths(tool.settings):
            yield from paths_in(read_text(path))
