"""Where an agent's rules come from: its files, its command line, and what its hook is sent."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

import psutil
from msgspec import Struct

from ecluse.agents.permissions.model import AgentRule, Json, Permissions
from ecluse.api.verdict import Decision, Folder
from ecluse.policy.loading.documents import DocumentError

_MAX_FILE = 4 << 20
#: Between an agent and its hook stand at most a shell and a launcher or two.
_GENERATIONS = 4
_PROMPT = re.compile(r"-p|--prompt(=.*)?", re.S)


class AgentProcess(Struct, frozen=True):
    arguments: tuple[str, ...] = ()
    #: Nobody is at its keyboard, which no payload says.
    is_headless: bool = False

    def values(self, *names: str) -> list[str]:
        """The words after each of these options, up to the next option."""
        found, is_named = [], False
        for word in self.arguments:
            if word.startswith("-"):
                name, equals, value = word.partition("=")
                found += [value] if equals and name in names else []
                is_named = not equals and name in names
            elif is_named:
                found.append(word)
        return found


class AgentSetup(Struct, frozen=True):
    """What a reader has to go by."""

    home: str
    project: str  # the folder that the agent was started in
    workspace: str
    environment: dict[str, str]
    process: AgentProcess
    payload: Json
    is_tracked: Callable[[str], bool]

    def folder(self, variable: str, usual: str) -> str:
        return self.environment.get(variable) or os.path.join(self.home, usual)


def find_agent(parent: int, program: str) -> AgentProcess:
    """`parent` started the hook: it is the agent, or lies a little below it."""
    with suppress(psutil.Error, OSError):
        return _agent_from(psutil.Process(parent), program, _GENERATIONS if program else 0)
    return AgentProcess()


@lru_cache(64)  # a process equals only itself, even if its number is used again
def _agent_from(process: psutil.Process, program: str, generations: int) -> AgentProcess:
    if not generations:
        return AgentProcess()
    words = process.cmdline()
    script = next((word for word in words[1:] if not word.startswith("-")), "")
    is_script = words[1:2] != ["-c"] and program in _parts(script)
    if not (is_script or program in _parts(words[0] if words else "")):
        above = process.ppid()
        return (
            _agent_from(psutil.Process(above), program, generations - 1)
            if above
            else AgentProcess()
        )
    return AgentProcess(tuple(words[1:]), _is_piped(process) or any(map(_PROMPT.fullmatch, words)))


def _is_piped(process: psutil.Process) -> bool:
    with suppress(OSError):  # off Linux, only its options tell
        streams = [os.readlink(f"/proc/{process.pid}/fd/{fd}") for fd in (0, 1)]
        return not all(name.startswith(("/dev/pts/", "/dev/tty")) for name in streams)
    return False


def _parts(path: str) -> list[str]:
    """An agent's program may be `claude.exe`, `claude/versions/2.1` or `claude-code/cli.js`."""
    return re.split(r"[/.-]", "/".join(path.split("/")[-3:])) if " " not in path[-40:] else []


def from_file(path: str, parse: Callable[..., Permissions], *arguments: object) -> Permissions:
    """`parse(path, text, *arguments)`, kept for as long as the file stays as it is."""
    try:
        status = os.stat(path)
    except OSError:
        return Permissions()
    stamp = status.st_ino, status.st_ctime_ns, status.st_size
    return _parsed(path, stamp, parse, arguments) if os.path.isfile(path) else Permissions()


def files_in(folder: str, suffix: str) -> Iterator[str]:
    with suppress(OSError):
        names = sorted(os.listdir(folder))
        yield from (os.path.join(folder, name) for name in names if name.endswith(suffix))


def writable(paths: list[str], home: str, base: str) -> tuple[Folder, ...]:
    whole = (os.path.join(base, re.sub(r"^~(?=/|$)", lambda _: home, path)) for path in paths)
    return tuple(Folder(os.path.normpath(path), writable=True) for path in whole)


def unreadable(origin: str, why: object) -> Permissions:
    """It may have held a ban, so nothing goes ahead unasked."""
    name = f"Ecluse cannot read the agent's rules in {origin} ({why}), so it"
    return Permissions((AgentRule(Decision.ASK, name),))


@lru_cache(256)
def _parsed(
    path: str, _stamp: object, parse: Callable[..., Permissions], arguments: tuple[object, ...]
) -> Permissions:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE)
        return parse(path, text, *arguments) if text.strip() else Permissions()
    except (OSError, ValueError, RecursionError, DocumentError) as error:
        return unreadable(path, error)
