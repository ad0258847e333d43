"""The agents' hook protocols, as `formats.toml` describes them."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ecluse.api.verdict import Decision
from ecluse.text.terminal import one_line

Json = dict[str, Any]
_MAX_REASON = 2000


class HookEvent(Struct, frozen=True):
    can_ask: bool  # whether the agent puts an `ask` to its user
    tool: str = ""  # if the event stands for one tool, whose arguments are the payload itself


class Rewrite(Struct, frozen=True):
    """`formats.toml` explains each field."""

    tools: tuple[str, ...]
    run: Json
    ask: Json = {}
    asks_in: tuple[str, ...] = ()
    announces: bool = False
    shows_reason: bool = True
    brief: bool = False
    echoes: bool = False
    keeps_folder: bool = False
    permit: Json = {}
    file_tools: tuple[str, ...] = ()
    moved: Json = {}
    warning: Json = {}


class Format(Struct, frozen=True):
    timeout: float  # the agent's default, in seconds
    events: dict[str, HookEvent]
    answer: Json
    marker: str = ""
    program: str = ""  # its process's name, if its options matter
    home: tuple[str, ...] = ()  # its own folder: the first whose variables are set
    project: str = ""  # the variable in which the agent names the folder that it was started in
    hangs_headless: bool = False  # it waits for ever on an `ask` that nobody sees
    self_approving: tuple[str, ...] = ()  # options with which it accepts its own questions
    silent_allow: bool = False
    when_asking: Json = {}
    when_waiting: Json = {}  # a line that it shows at once, while the hook waits for an approver
    waiting_since: tuple[str, tuple[int, ...]] = ("", ())  # a variable, and the least version in it
    abstention: Json = {}
    rewrite: Rewrite | None = None

    def notice(self, text: str, environment: Mapping[str, str]) -> bytes:
        """Empty for an agent that would take the line for the answer, and so miss a refusal."""
        variable, least = self.waiting_since
        version = tuple(map(int, re.findall(r"\d{1,9}", environment.get(variable, ""))))
        if not self.when_waiting or version < least:
            return b""
        return filled(self.when_waiting, reason=worded(text))

    def encode(self, decision: Decision | None, reason: str) -> bytes:
        """What the hook prints. No decision leaves the call to the agent's own permissions."""
        if decision is None or (decision is Decision.ALLOW and self.silent_allow):
            return msgspec.json.encode(self.abstention) if self.abstention else b""
        extra = self.when_asking if decision is Decision.ASK else {}
        return filled(self.answer | extra, decision=decision, reason=worded(reason))


def filled(template: Json, **values: object) -> bytes:
    def fill(part: object) -> object:
        if isinstance(part, dict):
            return {key: fill(value) for key, value in part.items()}
        return values[part[1:-1]] if isinstance(part, str) and part.startswith("{") else part

    return msgspec.json.encode(fill(template))


def worded(*lines: str) -> str:
    """A reason as an agent is to show it. It may quote the model."""
    return "Ecluse: " + "\n".join(one_line(line, _MAX_REASON) for line in lines)


def expanded(patterns: Iterable[str], environment: Mapping[str, str]) -> list[str]:
    """The paths whose variables are all set. `~` is the environment's home."""
    found = []
    for pattern in patterns:
        with suppress(KeyError):
            home = {"HOME": os.path.expanduser("~")}
            values = home | {name: value for name, value in environment.items() if value}
            found.append(Template(re.sub("^~", "$HOME", pattern)).substitute(values))
    return found


class HookTool(Struct, frozen=True):
    kind: Literal["shell", "read", "list", "search", "write", "edit", "patch", "delete", "opaque"]
    folder: tuple[str, ...] = ()
    each: str = ""
    ripgrep: bool = False
    may_lack_command: bool = False  # it then runs nothing


class Protocols(Struct, frozen=True):
    own_files: tuple[str, ...]
    own_code: tuple[str, ...]
    agents: dict[str, tuple[str, ...]]
    formats: dict[str, Format]
    fields: dict[str, tuple[str, ...]]
    tools: dict[str, HookTool]

    def format_name(self, agent: str, payload: Json) -> str:
        *others, last = self.agents[agent]
        return next((name for name in others if self.formats[name].marker in payload), last)


@cache
def protocols() -> Protocols:
    text = Path(__file__).with_name("formats.toml").read_text()
    return msgspec.convert(tomllib.loads(text), Protocols)
