"""Which agents are here and guarded, and the settings that would switch a hook off."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from ecluse.agents.install.agents import SettingsScope, installed_hook
from ecluse.agents.install.documents import find, open_document
from ecluse.agents.install.edits import InstallError, read
from ecluse.agents.install.known import Agent, Place, Switch, known
from ecluse.workspace.root import WorkspaceError, resolve_workspace


class AgentStatus(Struct, frozen=True):
    agent: str
    name: str
    present: bool  # its program is on PATH, or its folder exists
    installed: bool
    managed: bool
    sandboxed: bool  # its own shell runs in Ecluse's sandbox
    problems: tuple[str, ...]


def statuses() -> list[AgentStatus]:
    return [_status(key, agent) for key, agent in known().agents.items()]


def switched_off_by_user(agent: Agent) -> Iterator[str]:
    for switch in agent.switches:
        path = Place(switch.user).path if switch.user else agent.main_place.path
        if _is_set(switch, path):
            yield f"`{switch.key}` in {path} turns the hook off; remove that first"


def switched_off_here(key: str, agent: Agent, is_managed: bool) -> Iterator[str]:
    """By the project of the current folder."""
    try:
        folders = dict.fromkeys(resolve_workspace())
    except WorkspaceError:
        return
    for switch in agent.switches:
        remedy = "" if switch.despite_managed else f", or run `sudo ecluse install {key} --managed`"
        for path in (os.path.join(folder, name) for folder in folders for name in switch.paths):
            if (switch.despite_managed or not is_managed) and _is_set(switch, path):
                yield (
                    f"{agent.name} is NOT guarded in this project: `{switch.key}` in {path} "
                    f"turns the hook off. Remove that{remedy}."
                )


def _status(key: str, agent: Agent) -> AgentStatus:
    try:
        own, managed = (installed_hook(agent, SettingsScope(managed)) for managed in (False, True))
    except InstallError as error:
        return AgentStatus(key, agent.name, True, False, False, False, (str(error),))
    problems = list(switched_off_here(key, agent, bool(managed))) if own or managed else []
    problems += switched_off_by_user(agent) if own and not managed else ()
    is_present = bool(shutil.which(key)) or os.path.isdir(os.path.dirname(agent.main_place.path))
    is_wrapped = " --shell " in own + managed
    return AgentStatus(
        key, agent.name, is_present, bool(own or managed), bool(managed), is_wrapped, (*problems,)
    )


def _is_set(switch: Switch, path: str) -> bool:
    with suppress(InstallError, ValueError, RecursionError):  # the agent would not read it either
        if os.path.isfile(path):
            found = find(open_document(path, read(path) or b"").data, tuple(switch.key.split(".")))
            return switch.value in found if isinstance(found, list) else found is switch.value
    return False
