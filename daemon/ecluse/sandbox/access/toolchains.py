"""The mounts of every sandbox: system folders, toolchains, caches and settings."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from ecluse.sandbox.access.knowledge import system, tools
from ecluse.sandbox.access.mount import Kind, Mount, reaching
from ecluse.sandbox.access.settings import paths_in
from ecluse.sandbox.access.user import User, read_text
from ecluse_classifiers.files import Kind as FileKind
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import is_within

_VENV_SETTINGS = ("pyvenv.cfg", "*/pyvenv.cfg", "*/.venv/pyvenv.cfg", "*/venv/pyvenv.cfg")
_MOST_VENVS = 20


def read_only_mounts(user: User, folder: str) -> list[Mount]:
    """`folder` is where the session keeps what it mounts."""
    mounts = [mount for path in system().folders for mount in reaching(path, Kind.READ)]
    of_system = tuple(f"{mount.target}/" for mount in mounts if mount.kind is Kind.READ)
    libraries = _paths_in_variables(user, system().library_variables)
    own_code = [
        path
        for path in filter(user.may_show, [*user.search_path, *libraries])
        if not f"{os.path.realpath(path)}/".startswith(of_system)
    ]
    paths = [
        *(path for tool in tools().values() for path in user.paths(tool.toolchains)),
        *_venv_interpreters(user.workspace),
        *_named_by_settings(user),
        *user.search_path,
        *own_code,
        *(
            needed
            for path in own_code
            if path in user.search_path
            for needed in _needed_by(path, user)
        ),
    ]
    for path in filter(os.path.exists, dict.fromkeys(paths)):
        if user.may_show(path):
            mounts += reaching(path, Kind.READ)
    return mounts + [mask for path in own_code for mask in _masks(path, user, folder)]


def _masks(path: str, user: User, folder: str) -> Iterator[Mount]:
    """Something empty over each secret that lies in a folder of code."""
    real = os.path.realpath(path)
    for name, kind in (RealFileSystem().entries(real) or {}).items():
        if kind is not FileKind.LINK and user.places.is_secret(f"{real}/{name}", real):
            empty = Path(folder, f"empty-{kind.value}")
            (empty.mkdir if kind is FileKind.FOLDER else empty.touch)(exist_ok=True)
            yield Mount(Kind.READ, str(empty), f"{real}/{name}")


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
    """The installations that the programs in a folder on PATH belong to."""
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
    """Certificates and local indexes."""
    yield from _paths_in_variables(user, system().path_variables)
    for tool in tools().values():
        for text in user.settings_of(tool):
            yield from paths_in(text)


def _paths_in_variables(user: User, patterns: Iterable[str]) -> list[str]:
    parts = [part for value in user.values_of(patterns) for part in re.split(r"[:\s]", value)]
    return [os.path.normpath(part) for part in parts if os.path.isabs(part)]
