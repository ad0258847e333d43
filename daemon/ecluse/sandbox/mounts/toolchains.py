"""The mounts of every sandbox: system folders, toolchains and what their settings name."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ecluse.grants.installations import installation, interpreter_of
from ecluse.grants.knowledge import system, tools
from ecluse.grants.settings import paths_in
from ecluse.grants.user import User
from ecluse.sandbox.mounts.mount import Mount, MountKind, reaching
from ecluse_classifiers.files import Kind, RealFileSystem

_VENV_SETTINGS = ("pyvenv.cfg", "*/pyvenv.cfg", "*/.venv/pyvenv.cfg", "*/venv/pyvenv.cfg")
_MOST_VENVS = 20


def read_only_mounts(user: User, folder: str) -> list[Mount]:
    """`folder` is where the session keeps what it mounts."""
    mounts = [mount for path in system().folders for mount in reaching(path, MountKind.READ)]
    known = [path for tool in tools().values() for path in user.paths(tool.toolchains)]
    mounts += _shown([*known, *_venv_interpreters(user.workspace), *_named_by_settings(user)], user)
    covered = tuple(f"{mount.target}/" for mount in mounts if mount.kind is MountKind.READ)
    libraries = _paths_in_variables(user, system().library_variables)
    for path in dict.fromkeys([*user.search_path, *libraries]):
        own = _shown([path], user)
        mounts += own
        if own and not f"{own[-1].target}/".startswith(covered):
            mounts += _blanks(own[-1].target, user, folder)
            mounts += _shown(_needed_by(path, user), user) if path in user.search_path else []
    return mounts


def _shown(paths: Iterable[str], user: User) -> list[Mount]:
    fitting = filter(user.may_show, filter(os.path.exists, dict.fromkeys(paths)))
    return [mount for path in fitting for mount in reaching(path, MountKind.READ)]


def _blanks(real: str, user: User, folder: str) -> Iterator[Mount]:
    """Something empty over each secret that lies in a folder of code."""
    for name, kind in (RealFileSystem().entries(real) or {}).items():
        if kind is not Kind.LINK and user.places.is_secret(f"{real}/{name}", real):
            empty = Path(folder, f"empty-{kind.value}")
            (empty.mkdir if kind is Kind.FOLDER else empty.touch)(exist_ok=True)
            yield Mount(MountKind.READ, str(empty), f"{real}/{name}")


def device_mounts(devices: Collection[str]) -> list[Mount]:
    """Drivers' libraries learn of their devices from /sys."""
    mounts = [mount for path in devices for mount in reaching(path, MountKind.WRITE)]
    return [*mounts, *reaching("/sys", MountKind.READ)] if devices else []


def _needed_by(folder: str, user: User) -> Iterator[str]:
    """The installations that the programs in a folder on PATH belong to."""
    entries = RealFileSystem().entries(folder) or {}
    links = [f"{folder}/{name}" for name, kind in entries.items() if kind is Kind.LINK]
    programs = [link for link in links if os.path.isfile(link) and os.access(link, os.X_OK)]
    yield from programs
    homes = {os.path.dirname(os.path.realpath(program)) for program in programs}
    for home in sorted({os.path.realpath(folder), *homes}):
        yield from installation(home, user)


def _venv_interpreters(workspace: str) -> Iterator[str]:
    for pattern in _VENV_SETTINGS:
        for found in glob.glob(pattern, root_dir=workspace, include_hidden=True)[:_MOST_VENVS]:
            yield from interpreter_of(os.path.join(workspace, found))


def _named_by_settings(user: User) -> Iterator[str]:
    """Certificates and local indexes."""
    yield from _paths_in_variables(user, system().path_variables)
    for tool in tools().values():
        for text in user.settings_of(tool):
            yield from user.paths(paths_in(text))


def _paths_in_variables(user: User, patterns: Iterable[str]) -> list[str]:
    parts = [part for value in user.values_of(patterns) for part in re.split(r"[:\s]", value)]
    return [os.path.normpath(part) for part in parts if os.path.isabs(part)]
