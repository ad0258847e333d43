"""Claude Code's `permissions` settings."""

import os
import re
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from ecluse.api.verdict import Mode
from ecluse.policy.importers.translation import Translation
from ecluse.policy.loading.documents import DocumentError, DocumentProblem
from ecluse.policy.loading.schema import AccessName, AllowEntry, RuleEntry

_KINDS = {"deny": "ban", "ask": "ask", "allow": "allow"}
_RULE = re.compile(r"([^()\s]+)(?:\((.*)\))?", re.DOTALL)
_PARAMETER = re.compile(r"\w+:(?!\*$).*")
_EDITING: list[AccessName] = ["write"]
# A deny on Read also stops the tools that edit.
_FILE_TOOLS: dict[str, list[AccessName]] = {
    "Read": ["read", "write"],
    "Grep": ["read"],
    "Glob": ["list"],
    **dict.fromkeys(["Edit", "Write", "MultiEdit", "NotebookEdit"], _EDITING),
}
# Claude Code lets no wildcard rule for these cover what they start, where Ecluse would.
_STARTERS = frozenset(
    "find watch setsid ionice flock timeout time nice nohup stdbuf command builtin xargs".split()
)


_SWITCHED_OFF = {"disableBypassPermissionsMode": Mode.SKIP, "disableAutoMode": Mode.AUTONOMOUS}
_HINTS = {
    "defaultMode": "choose the default mode with `ecluse mode`",
    "additionalDirectories": "the hook reads these from Claude Code's settings by itself",
}


def translate(path: str, text: str, into: Translation) -> None:
    try:
        settings = msgspec.json.decode(text, type=dict[str, Any])
        permissions = msgspec.convert(settings.get("permissions", {}), dict[str, Any])
        lists = {key: msgspec.convert(permissions.pop(key, []), list[str]) for key in _KINDS}
    except (ValueError, RecursionError) as error:
        raise DocumentError(
            DocumentProblem(path, None, f"not Claude Code's settings: {error}")
        ) from None
    if settings.keys().isdisjoint(["permissions", *_SWITCHED_OFF]):
        raise DocumentError(DocumentProblem(path, None, "it has no `permissions`"))
    for key, mode in _SWITCHED_OFF.items():
        # Its only value is "disable", so a misspelt one means that too.
        if any([permissions.pop(key, ""), settings.get(key)]):
            into.forbidden_modes.add(mode)
    for key in permissions:
        into.leave_out(f"permissions.{key}", _HINTS.get(key, "only allow, ask and deny are rules"))
    is_users = os.path.dirname(os.path.abspath(path)) == os.path.expanduser("~/.claude")
    for key, rules in lists.items():
        for rule in rules:
            _translate_rule(f"{key} {rule}", _KINDS[key], rule.strip(), is_users, into)


def _translate_rule(origin: str, kind: str, rule: str, is_users: bool, into: Translation) -> None:
    found = _RULE.fullmatch(rule)
    if found is None:
        into.leave_out(origin, "it is not of the form Tool or Tool(specifier)")
        return
    tool, specifier = found[1], (found[2] or "*").strip()
    if tool == "Bash":
        _translate_command(origin, kind, specifier, into)
    elif kind == "allow":
        _translate_allowed_tool(origin, tool, specifier, into)
    elif tool in _FILE_TOOLS:
        # Claude Code expands no variables, but it is plain what was meant.
        specifier = re.sub(r"^\$(?:HOME|\{HOME\})(?=/)", "~", specifier)
        path = path_pattern(specifier, "~/.claude" if is_users else ".")
        into.add(origin, kind, RuleEntry(path=path, access=_FILE_TOOLS[tool]))
    elif tool == "WebFetch" and specifier.startswith("domain:"):
        into.add(origin, kind, RuleEntry(host=specifier.removeprefix("domain:")))
        into.leave_out(origin, "the host rule holds for commands, but not for WebFetch itself")
        into.lose_tools([tool])
    else:
        into.add(origin, kind, RuleEntry(tool=_tool_glob(tool)))
        for name in ("Bash", *_FILE_TOOLS):
            if fnmatchcase(name, tool):
                _translate_rule(origin, kind, name, is_users, into)


def _translate_command(origin: str, kind: str, specifier: str, into: Translation) -> None:
    command = re.sub(r":\*$", " *", re.sub(r"\\([()])", r"\1", specifier))
    command = command.replace("\\[", "[").replace("\\]", "]")
    if kind == "allow":
        if "\\*" in command:
            into.leave_out(origin, "its escaped `*` would become a wildcard")
        elif "*" in command and command.split()[0] in _STARTERS:
            into.leave_out(origin, "it would also allow the commands that this one starts")
        else:
            into.add(origin, kind, AllowEntry(command=command, exact=command != "*"))
    elif _PARAMETER.fullmatch(specifier):
        into.leave_out(origin, "Ecluse has no rules on a tool's parameters")
        into.lose_commands()
    else:
        into.add_text(origin, kind, command)


def _translate_allowed_tool(origin: str, tool: str, specifier: str, into: Translation) -> None:
    if tool in _FILE_TOOLS:
        into.leave_out(origin, "files go by the mode, and a path rule would cover commands too")
    elif specifier != "*":
        into.leave_out(origin, "an Ecluse rule would allow more than this use of the tool")
    elif "*" in tool and not re.fullmatch(r"mcp__[^*]+__.*", tool):
        into.leave_out(origin, "Claude Code ignores such a wildcard in an allow rule")
    else:
        into.add(origin, "allow", AllowEntry(tool=_tool_glob(tool)))


def _tool_glob(tool: str) -> str:
    is_server = tool.startswith("mcp__") and tool.count("__") == 1 and "*" not in tool
    return f"{tool}__*" if is_server else tool


def _literal(found: re.Match[str]) -> str:
    """A character that .gitignore takes as it is, spelt so that Ecluse does."""
    character = found[1] or found[0]
    return (
        f"\\{character}"
        if character in "{}"
        else f"[{character}]"
        if character in "[]*?"
        else character
    )


def path_pattern(pattern: str, settings_folder: str) -> str:
    pattern = re.sub(r"\\(.)|[{}]", _literal, pattern)
    if pattern in ("*", "**"):
        return "/"
    if pattern.startswith("//"):
        return pattern[1:]
    if pattern.startswith("/"):
        return settings_folder + pattern
    if pattern.startswith(("~", "!")):
        return pattern
    # It starts at the working folder, which may be any folder.
    return "**/" + pattern.removeprefix("./").removeprefix("**/")
