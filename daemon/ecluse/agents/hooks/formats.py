"""The agents' hook protocols, as `formats.toml` describes them."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ecluse.api.verdict import Decision

Json = dict[str, Any]


class HookEvent(Struct, frozen=True):
    can_ask: bool  # whether the agent puts an `ask` to its user
    tool: str = ""  # if the event stands for one tool, whose arguments are the payload itself


class Format(Struct, frozen=True):
    timeout: float  # the agent's default, in seconds
    events: dict[str, HookEvent]
    answer: Json
    marker: str = ""
    project: str = ""  # the variable in which the agent names the folder that it was started in
    hangs_headless: str = ""  # its program, if it waits for ever on an `ask` that nobody sees
    silent_allow: bool = False
    when_asking: Json = {}
    abstention: Json = {}

    def encode(self, decision: Decision | None, reason: str) -> bytes:
        """What the hook prints. No decision leaves the call to the agent's own permissions."""

        def fill(part: Json | str) -> Json | str:
            if isinstance(part, str):
                return part.format(decision=decision, reason=reason)
            return {key: fill(value) for key, value in part.items()}

        if decision is None or (decision is Decision.ALLOW and self.silent_allow):
            return msgspec.json.encode(self.abstention) if self.abstention else b""
        extra = self.when_asking if decision is Decision.ASK else {}
        return msgspec.json.encode(fill(self.answer | extra))


class HookTool(Struct, frozen=True):
    kind: Literal["shell", "read", "list", "search", "write", "edit", "patch", "delete", "opaque"]
    folder: tuple[str, ...] = ()
    each: str = ""
    ripgrep: bool = False


class Protocols(Struct, frozen=True):
    own_files: tuple[str, ...]
    agents: dict[str, tuple[str, ...]]
    formats: dict[str, Format]
    fields: dict[str, tuple[str, ...]]
    tools: dict[str, HookTool]

    def format_of(self, agent: str, payload: Json) -> Format:
        *others, own = (self.formats[name] for name in self.agents[agent])
        return next((each for each in others if each.marker in payload), own)


@cache
def protocols() -> Protocols:
    text = resources.files(__package__).joinpath("formats.toml").read_text()
    return msgspec.convert(tomllib.loads(text), Protocols)
