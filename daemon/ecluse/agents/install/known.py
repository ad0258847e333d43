"""What Ecluse knows of each agent's settings, from `agents.toml`."""

import os
import tomllib
from functools import cache
from importlib import resources
from typing import Any

import msgspec
from msgspec import Struct

from ecluse.agents.hooks.formats import expanded


class Place(Struct, frozen=True):
    """`agents.toml` explains the fields."""

    paths: tuple[str, ...]
    managed: str = ""
    entries: dict[str, dict[str, Any]] = {}
    report: dict[str, Any] = {}
    reports: dict[str, str] = {}
    lists: dict[str, tuple[str, ...]] = {}
    at: str = "hooks"
    base: dict[str, Any] = {}
    tolerates: tuple[str, ...] = ()
    if_folder_exists: bool = False
    templates: tuple[str, ...] = ()
    for_shell: bool = False

    @property
    def path(self) -> str:
        return os.path.abspath(expanded(self.paths, os.environ)[0])


class Switch(Struct, frozen=True):
    key: str
    value: bool | str  # text stands for a list that holds it
    paths: tuple[str, ...]  # in a project
    user: tuple[str, ...] = ()  # the user's file, if not the one with the hooks
    despite_managed: bool = False


class Agent(Struct, frozen=True):
    name: str
    note: str
    hooks: Place | None = None
    files: tuple[Place, ...] = ()
    servers: tuple[Place, ...] = ()
    hook_options: tuple[str, ...] = ()
    switches: tuple[Switch, ...] = ()
    pinned: dict[str, str] = {}

    @property
    def main_place(self) -> Place:
        """Where the hook's command line is."""
        return self.hooks or self.files[0]


class KnownAgents(Struct, frozen=True):
    profiles: dict[str, tuple[str, ...]]
    agents: dict[str, Agent]


@cache
def known() -> KnownAgents:
    text = resources.files(__package__).joinpath("agents.toml").read_text()
    return msgspec.convert(tomllib.loads(text), KnownAgents)
