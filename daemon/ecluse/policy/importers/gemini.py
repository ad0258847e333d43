"""Gemini CLI's policy files. Priorities are dropped: in Ecluse the strictest rule always wins."""

import re
from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec

from ecluse.policy.importers.translation import Translation
from ecluse.policy.loading.documents import Document
from ecluse.policy.loading.schema import AccessName, RuleEntry
from ecluse.policy.rules.patterns import PatternError, split_command

_KINDS = {"deny": "ban", "ask_user": "ask", "allow": "allow"}
_SHELL = "run_shell_command"
_FILE_TOOLS: dict[str, AccessName] = {
    **dict.fromkeys(["write_file", "replace"], "write"),
    **dict.fromkeys(["read_file", "read_many_files", "grep_search"], "read"),
    **dict.fromkeys(["list_directory", "glob"], "list"),
}
_PLAIN_EXPRESSION = re.compile(r"(?:[\w /=:@-]|\.\*)+")
# The word that every match starts with: a space must follow it, and no alternative may.
_FIRST_WORD = re.compile(r"[\w-]+(?= [^*?{|][^|]*$)")


class _Rule(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    decision: Literal["allow", "deny", "ask_user"]
    tool_name: str | list[str] = "*"
    priority: int = 0
    command_prefix: str | list[str] | None = None
    command_regex: str | None = None
    args_pattern: str | None = None
    mcp_name: str | None = None
    tool_annotations: dict[str, Any] | None = None
    subagent: str | None = None
    modes: list[str] | None = None
    interactive: bool | None = None
    deny_message: str = ""
    allow_redirection: bool = False


def translate(path: str, text: str, into: Translation) -> None:
    document = Document(path, text)
    tables = document.parse(dict[str, list[dict[str, Any]]])
    rules: dict[str, _Rule] = {}
    for index, table in enumerate(tables.pop("rule", [])):
        origin = f"{path}:{document.line(('rule', index))}"
        try:
            rules[origin] = msgspec.convert(table, _Rule)
        except msgspec.ValidationError as error:
            into.leave_out(origin, str(error))
            into.lose_commands()
            into.lose_tools(["*"])
    for name in tables:
        into.leave_out(f"{path}: [[{name}]]", "only [[rule]] is translated")
    lowest = min((r.priority for r in rules.values() if r.decision != "allow"), default=None)
    for origin, rule in rules.items():
        _translate_rule(origin, rule, into)
        if rule.decision == "allow" and lowest is not None and rule.priority > lowest:
            into.leave_out(origin, "its priority is lost: a ban or ask that also matches now wins")


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _translate_rule(origin: str, rule: _Rule, into: Translation) -> None:
    kind = _KINDS[rule.decision]
    tools = _listed(rule.tool_name)
    if rule.mcp_name:
        tools = [f"mcp_{rule.mcp_name}_{tool}" for tool in tools]
    if rule.command_prefix is not None or rule.command_regex is not None:
        tools = [_SHELL]
    is_conditional = rule.modes or rule.subagent or rule.interactive is not None
    if rule.args_pattern or rule.tool_annotations:
        into.leave_out(origin, "Ecluse has no rules on a tool's arguments or annotations")
        if kind != "allow":
            into.lose_tools(tools)
            if any(fnmatchcase(_SHELL, tool) for tool in tools):
                into.lose_commands()
    elif kind == "allow" and is_conditional:
        into.leave_out(origin, "an Ecluse rule would allow it without its condition")
    else:
        for tool in tools:
            _translate_tool(origin, kind, tool, rule, into)


def _translate_tool(origin: str, kind: str, tool: str, rule: _Rule, into: Translation) -> None:
    if fnmatchcase(_SHELL, tool):
        _translate_commands(origin, kind, rule, into)
    accesses = sorted({access for name, access in _FILE_TOOLS.items() if fnmatchcase(name, tool)})
    if accesses and kind == "allow":
        into.leave_out(origin, "files go by the mode, and a path rule would cover commands too")
    elif accesses:
        into.add(origin, kind, RuleEntry(path="/", access=accesses, reason=rule.deny_message))
    if tool != _SHELL and tool not in _FILE_TOOLS:
        into.add(origin, kind, RuleEntry(tool=tool, reason=rule.deny_message))


def _translate_commands(origin: str, kind: str, rule: _Rule, into: Translation) -> None:
    if rule.command_regex is not None:
        _translate_expression(origin, kind, rule, into)
    elif rule.command_prefix is None:
        into.add(origin, kind, RuleEntry(command="*", reason=rule.deny_message))
    for prefix in _listed(rule.command_prefix or []):
        try:
            into.add_prefix(origin, kind, split_command(prefix), rule.deny_message)
        except PatternError as error:
            into.leave_out(origin, f"`{prefix}`: {error}")
            if kind != "allow":
                into.lose_commands()


def _translate_expression(origin: str, kind: str, rule: _Rule, into: Translation) -> None:
    """Gemini CLI tries the expression at the start of the command."""
    expression = (rule.command_regex or "").removeprefix("^")
    spaced = re.sub(r"\\s\+?", " ", expression)
    if kind != "allow" and _PLAIN_EXPRESSION.fullmatch(spaced):
        command = spaced.replace(".*", "*").rstrip("*") + "*"
        into.add(origin, kind, RuleEntry(command=command, exact=True, reason=rule.deny_message))
        return
    into.leave_out(origin, f"Ecluse has no rules by regular expression: {rule.command_regex}")
    if kind != "allow":
        program = _FIRST_WORD.match(spaced)
        into.lose_commands([program[0] if program else "*"])
