"""The TOML files beside this one, as values.

A path in them may start with `~`, and may hold variables and wildcards. One whose variable has no
value is left out.
"""

from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from ecluse_classifiers.places import Names

_Shape = TypeVar("_Shape")


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class System(_Table, frozen=True):
    """system.toml describes each key."""

    folders: tuple[str, ...]
    never_whole: tuple[str, ...]
    toolchain_marks: tuple[str, ...]
    variables: tuple[str, ...]
    path_variables: tuple[str, ...]
    library_variables: tuple[str, ...]
    withheld: tuple[str, ...]
    defaults: dict[str, str]
    set_variables: dict[str, str]
    offline_variables: dict[str, str]
    proxy_variables: dict[str, str]
    locking_reads: tuple[str, ...]
    signalling_programs: tuple[str, ...]
    watching_programs: tuple[str, ...]
    finding_programs: tuple[str, ...]
    serving_programs: tuple[str, ...]
    git_hooks: dict[str, tuple[str, ...]]
    own_devices: tuple[str, ...]
    device_groups: dict[str, tuple[str, ...]]


class InstallDestination(_Table, frozen=True):
    """Where an install puts things outside the workspace.

    `$PREFIX` is the folder above the `bin` that holds the program.
    """

    command: str  # a regular expression for the start of the command's words
    folders: tuple[str, ...]
    otherwise: tuple[str, ...] = ()  # used when the user can write to none of `folders`
    hosts: tuple[str, ...] = ()


class Tool(_Table, frozen=True):
    variables: tuple[str, ...] = ()  # passed on; the secret ones only to an install
    toolchains: tuple[str, ...] = ()  # read-only
    caches: tuple[str, ...] = ()  # readable; writes go to the workspace's layer
    stores: tuple[str, ...] = ()  # the same, but an install writes to the real one
    settings: tuple[str, ...] = ()  # shown without their logins, except to an install
    also_set_by: dict[str, str] = {}  # a variable, and the key in `settings` that stands for it
    hosts: tuple[str, ...] = ()
    #: Space-separated files in the workspace, and an expression that finds registries in them.
    project_settings: dict[str, str] = {}
    destinations: tuple[InstallDestination, ...] = ()  # the first that fits applies


class Login(_Table, frozen=True):
    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # read-only
    state: tuple[str, ...] = ()  # writable, since the tool refreshes its tokens there
    servers: str = ""  # an expression that finds further hosts in `files`
    tokens: dict[str, str] = {}  # a variable, and the command on the host that prints its value


class Protocol(_Table, frozen=True):
    """servers.toml describes each key."""

    programs: tuple[str, ...]
    port: int = 0
    schemes: tuple[str, ...] = ()
    port_options: tuple[str, ...] = ()
    port_is_last: bool = False
    socket_options: tuple[str, ...] = ()
    host_variable: str = ""
    port_variable: str = ""
    socket_name: str = ""
    sockets: tuple[str, ...] = ()
    login: str = ""


def _load(name: str, shape: type[_Shape]) -> _Shape:
    return msgspec.toml.decode(Path(__file__).with_name(name).read_bytes(), type=shape)


@cache
def system() -> System:
    return _load("system.toml", System)


@cache
def tools() -> dict[str, Tool]:
    return _load("tools.toml", dict[str, Tool])


@cache
def logins() -> dict[str, Login]:
    return _load("logins.toml", dict[str, Login])


@cache
def protocols() -> dict[str, Protocol]:
    """By the name of the program that speaks it."""
    described = _load("servers.toml", dict[str, Protocol]).values()
    return {program: each for each in described for program in each.programs}


def is_grantable(variable: str) -> bool:
    return variable not in _withheld()


@cache
def _withheld() -> Names:
    return Names(system().withheld)
