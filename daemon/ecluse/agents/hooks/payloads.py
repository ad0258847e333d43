"""From an agent's payload to what its tool would do."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from ecluse import files
from ecluse.agents.hooks.formats import Format, HookTool, Json, protocols
from ecluse.agents.hooks.patches import read_patch
from ecluse.api.calls import ToolCall
from ecluse.api.errors import InvalidError

MAX_FILES = 1000

#: Bash text, a file request, or a call of which only the name is understood.
Action = str | files.FileRequest | ToolCall


class HookCall(Struct, frozen=True):
    format_name: str
    format: Format
    payload: Json
    can_ask: bool
    conversation: str
    project: str  # empty unless the agent itself names it: a model can move the next two
    origin: str  # the agent's working folder
    cwd: str  # the tool's
    tool: str
    arguments: Json
    actions: tuple[Action, ...]

    @property
    def is_planning(self) -> bool:
        return self.payload.get("permission_mode") == "plan"

    @property
    def id(self) -> str:
        """Empty in an agent that gives its calls none."""
        return _text(self.payload, "tool_use_id")

    @property
    def subject(self) -> object:
        """What the call is known by when its end is reported, since few agents give it an id."""
        return self.tool, [getattr(action, "path", action) for action in self.actions]


def decode(data: bytes) -> Json:
    try:
        return msgspec.json.decode(data, type=Json)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidError(f"the hook's input is not a JSON object: {error}") from None


def conversation_of(payload: Json) -> str:
    return _text(payload, "conversation_id", "session_id", "sessionId")


def read_call(
    agent: str, payload: Json, environment: dict[str, str], here: str, is_report: bool = False
) -> HookCall:
    """`environment` and `here` are those of the hook's process."""
    format_name = protocols().format_name(agent, payload)
    form = protocols().formats[format_name]
    named = "" if is_report else _text(payload, "hook_event_name", "hookEventName")
    if (event := form.events.get(named or next(iter(form.events)))) is None:
        raise InvalidError(f"this hook takes {', '.join(form.events)}, not {named[:50]!r}")
    name = event.tool or _required(payload, "tool_name", "toolName")
    arguments = payload if event.tool else _arguments(payload)
    roots = _texts(payload, ["workspace_roots"])
    project = roots[0] if roots else environment.get(form.project, "")
    origin = cwd = os.path.join(here, _text(payload, "cwd") or project)
    tool = protocols().tools.get(name)
    runs_nothing = tool and tool.may_lack_command and "command" not in arguments
    if tool is None or tool.kind == "opaque" or runs_nothing:
        actions: list[Action] = [ToolCall(name, msgspec.json.encode(arguments).decode())]
    elif tool.kind == "shell":
        cwd = os.path.join(cwd, folder) if (folder := _text(arguments, *tool.folder)) else cwd
        actions = [_required(arguments, "command")]
    else:
        actions = list(_file_requests(tool, arguments))
    if not 0 < len(actions) <= MAX_FILES:
        raise InvalidError(f"a call of {name} must name from 1 to {MAX_FILES} files")
    places = project, origin, cwd
    about = format_name, form, payload, event.can_ask, conversation_of(payload)
    return HookCall(*about, *places, name, arguments, tuple(actions))


def _arguments(payload: Json) -> Json:
    arguments = payload.get("tool_input", payload.get("toolArgs", payload.get("toolInput")))
    if isinstance(arguments, str):  # Copilot sends an object, its JSON, or a bare patch
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(arguments, type=Json)
        return {"patch": arguments}
    return arguments if isinstance(arguments, dict) else {}


def _file_requests(tool: HookTool, arguments: Json) -> Iterator[files.FileRequest]:
    fields = protocols().fields
    if tool.kind == "patch":
        for patch in _texts(arguments, fields["patch"]):
            yield from read_patch(patch)
    elif tool.kind in ("list", "search"):
        pattern = _text(arguments, "pattern", "query")
        for folder in _paths(arguments, tool.folder) or ["."]:
            if tool.kind == "list":
                yield _list(folder, pattern)
            else:
                glob = _text(arguments, "glob") if tool.ripgrep else "*"
                yield files.Search(pattern, folder, glob)
    else:
        for each in _typed(arguments, tool.each, list[Json]) if tool.each else [arguments]:
            yield from (_request(tool, path, each) for path in _paths(each, fields["path"]))


def _list(folder: str, glob: str) -> files.ListFolder:
    fixed = os.path.dirname(re.split(r"[*?[{]", glob, maxsplit=1)[0])  # which may lead elsewhere
    return files.ListFolder(os.path.join(folder, fixed), recursive=bool(glob))


def _request(tool: HookTool, path: str, arguments: Json) -> files.FileRequest:
    fields = protocols().fields
    if tool.kind == "read":
        return files.Read(path)
    if tool.kind == "delete":
        return files.Delete(path)
    if tool.kind == "write":
        return files.Write(path, _text(arguments, *fields["content"]))
    old, new = _text(arguments, *fields["old"]), _text(arguments, *fields["new"])
    everywhere = bool(arguments.get("replace_all") or arguments.get("allow_multiple"))
    return files.Patch(path, (files.Replacement(old, new, everywhere),))


def _paths(arguments: Json, names: Iterable[str]) -> list[str]:
    """Each as it is given, and as an agent that tidies its model's paths would read it."""
    given = _texts(arguments, names)
    tidied = (unquote(path.strip().removeprefix("@").removeprefix("file://")) for path in given)
    return list(dict.fromkeys([*given, *tidied]))


def _texts(table: Json, names: Iterable[str]) -> list[str]:
    values = (_typed(table, name, str | list[str] | None) or [] for name in names)
    return [text for value in values for text in ([value] if isinstance(value, str) else value)]


def _text(table: Json, *names: str) -> str:
    return next(filter(None, (_typed(table, name, str | None) for name in names)), "")


def _required(table: Json, *names: str) -> str:
    if text := _text(table, *names):
        return text
    raise InvalidError(f"the hook's input has no `{names[0]}`")


def _typed(table: Json, name: str, kind: Any) -> Any:
    try:
        return msgspec.convert(table.get(name), kind)
    except msgspec.ValidationError as error:
        raise InvalidError(f"`{name}` in the hook's input: {error}") from None
