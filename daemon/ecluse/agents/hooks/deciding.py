"""The answer to one tool call. The agent carries it out itself, so no sandbox is assumed."""

import asyncio
import os
import shlex
from fnmatch import fnmatchcase

import msgspec
from msgspec import structs

from ecluse import files
from ecluse.agents.hooks.formats import protocols
from ecluse.agents.hooks.payloads import Action, HookCall
from ecluse.api.calls import AuthorizeRequest, ToolCall
from ecluse.api.verdict import Decision, Mode, Situation, Verdict
from ecluse.audit.records import COMMAND, Event
from ecluse.policy.judge import judge_tool
from ecluse.sessions.operations import proposals
from ecluse.sessions.operations.checking import authorize
from ecluse.sessions.session import Session
from ecluse_classifiers.places import is_within

#: No decision leaves the call to the agent's own permissions.
Ruling = tuple[Decision | None, str]

_OWN_MCP_TOOLS = "mcp__ecluse__"
_CHANGING = ("run", "write_", "signal_", "edit_", "move_", "delete_")
_USE_MCP = "The built-in shell is off here. Use the tool `run` of the `ecluse` MCP server."


async def decide(session: Session, call: HookCall, sandbox: bool) -> Ruling:
    """With `sandbox`, commands are to go through `ecluse mcp`."""
    first = call.actions[0]
    if sandbox and isinstance(first, str):
        naming = {"operation": session.new_operation(), "tool": COMMAND, "cwd": call.cwd}
        text = first if len(first) <= proposals.MAX_TEXT else ""
        session.record(Event.DECISION, **naming, command=text, verdict="deny", message=_USE_MCP)
        return Decision.DENY, _USE_MCP
    if not _is_ours_to_judge(session, call):
        is_ours = sandbox and call.tool.startswith(_OWN_MCP_TOOLS)
        return await _pass_to_mcp(session, call) if is_ours else (None, "")
    if len(call.actions) == 1:
        return await _authorize(session, call, first)
    # A person is not asked about one file of a call that another file dooms.
    actions = await asyncio.to_thread(
        sorted, call.actions, key=lambda each: _foresee(session, call, each).decision, reverse=True
    )
    rulings = []
    for action in actions:
        rulings.append(await _authorize(session, call, action))
        if rulings[-1][0] is Decision.DENY:
            return rulings[-1]
    decision = max(decision for decision, _ in rulings)
    return decision, " ".join(dict.fromkeys(why for each, why in rulings if each is decision))


async def _pass_to_mcp(session: Session, call: HookCall) -> Ruling:
    """The MCP server decides for itself, but it cannot know of the agent's plan mode."""
    name, action = call.tool.removeprefix(_OWN_MCP_TOOLS), call.actions[0]
    if not call.is_planning or not name.startswith(_CHANGING):
        return Decision.ALLOW, "Ecluse's MCP server decides on it."
    if name == "run" and isinstance(action, ToolCall):
        action = str(msgspec.json.decode(action.arguments).get("command"))
    return await _authorize(session, call, action)


def _is_ours_to_judge(session: Session, call: HookCall) -> bool:
    """An agent's other tools, and its own files, are its own affair unless a rule speaks."""
    if call.tool in protocols().tools and not all(map(_is_agents_own, call.actions)):
        return True
    rules = (_foresee(session, call, action).rule for action in call.actions)
    return bool(session.policy().broken) or any(rules)


def _is_agents_own(action: Action) -> bool:
    if not isinstance(action, files.Read | files.Write | files.Patch):
        return False
    globs = map(os.path.expanduser, protocols().own_files)
    return any(
        fnmatchcase(action.path, glob)
        and fnmatchcase(os.path.realpath(action.path), os.path.realpath(glob))
        for glob in globs
    )


def _foresee(session: Session, call: HookCall, action: Action) -> Verdict:
    """The verdict on a tool call or file request, left unrecorded."""
    assert not isinstance(action, str)
    mode = Mode.PLAN if call.is_planning else session.mode
    situation = Situation(session.workspace, call.cwd, mode, False, session.options.profile)
    if isinstance(action, ToolCall):
        return judge_tool(action.name, situation, session.policy()).verdict
    return proposals.of_file(action, situation, session.policy()).verdict


async def _authorize(session: Session, call: HookCall, action: Action) -> tuple[Decision, str]:
    action, cwd = _from_within(session.workspace, action, call.cwd)
    request = AuthorizeRequest(
        session.id,
        command=action if isinstance(action, str) else None,
        file=None if isinstance(action, str | ToolCall) else action,
        tool=action if isinstance(action, ToolCall) else None,
        cwd=cwd,
        client_asks=call.can_ask,
        at_most=Mode.PLAN if call.is_planning else None,
    )
    permit = await authorize(session, request)
    if permit.answer is None:
        return permit.verdict.decision, permit.verdict.reason
    if permit.granted:
        return Decision.ALLOW, f"A person accepted it. {permit.message}".strip()
    return Decision.DENY, f"{permit.verdict.reason} {permit.message}"


def _from_within(workspace: str, action: Action, cwd: str) -> tuple[Action, str]:
    """The same action from a folder in the workspace, since a session works nowhere else."""
    if os.path.isdir(cwd) and is_within(os.path.realpath(cwd), workspace):
        return action, cwd
    if isinstance(action, str):
        return f"cd {shlex.quote(cwd)}\n{action}", workspace
    paths = {key: getattr(action, key) for key in ("path", "destination") if hasattr(action, key)}
    whole = {name: os.path.join(cwd, os.path.expanduser(path)) for name, path in paths.items()}
    return structs.replace(action, **whole), workspace
