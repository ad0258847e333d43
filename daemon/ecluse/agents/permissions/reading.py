"""Gathers what an agent's settings, and its installation, say about one call."""

import glob
import os
from collections.abc import Callable, Iterator

from ecluse.agents.permissions import claude, codex, copilot, gemini, opencode
from ecluse.agents.permissions.model import AgentRule, Permissions, access_of, path_patterns
from ecluse.agents.permissions.sources import AgentSetup
from ecluse.api.verdict import Decision
from ecluse.grants.knowledge import system, tools
from ecluse.grants.user import User
from ecluse_classifiers.blocking import about_to_block

_READERS: dict[str, Callable[[AgentSetup], Permissions]] = {
    "claude": claude.read,
    "codex": codex.read,
    "copilot": copilot.read,
    "gemini": gemini.read,
    "opencode": opencode.read,
}
#: Every sandbox shows it, but only there is a program kept from the logins that it may hold.
_SETTINGS_FOLDER = "/etc"


def read_permissions(format_name: str, around: AgentSetup) -> Permissions:
    """It reads files, so it blocks."""
    reader = _READERS.get(format_name)
    return reader(around) if reader else Permissions()


def installed_code(user: User) -> AgentRule:
    """Reading a library's source or a header needs no question. Secrets there still do."""
    patterns = (
        pattern
        for folder in _installed_folders(user)
        for pattern in path_patterns(glob.escape(folder), access_of(is_writable=False), user.home)
    )
    name = "It only reads installed software, so Ecluse"
    return AgentRule(Decision.ALLOW, name, paths=tuple(patterns), rank=-1)


def agents_own_files(globs: list[str], home: str) -> AgentRule:
    """Its commands may use the files that its tools may, such as a background job's output."""
    patterns = (
        pattern
        for each in filter(os.path.isabs, globs)
        for pattern in path_patterns(each.removesuffix("/*"), access_of(is_writable=True), home)
    )
    name = "It uses the agent's own files, so Ecluse"
    return AgentRule(Decision.ALLOW, name, paths=tuple(patterns), rank=-1)


def _installed_folders(user: User) -> Iterator[str]:
    about_to_block()
    yield from (folder for folder in system().folders if folder != _SETTINGS_FOLDER)
    for tool in tools().values():
        yield from filter(user.may_show, user.paths([*tool.toolchains, *tool.stores]))
