"""The answer to a tool call that the agent carries out itself, so with no sandbox."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase

import msgspec
from msgspec import Struct, structs

from ecluse import files
from ecluse.agents.hooks.conversations import Conversation
from ecluse.agents.hooks.formats import protocols
from ecluse.agents.hooks.payloads import Action, HookCall
from ecluse.agents.permissions.applying import AgentRules
from ecluse.agents.permissions.sources import AgentProcess
from ecluse.api.calls import AuthorizeRequest, ToolCall
from ecluse.api.results import Permit, Step
from ecluse.api.verdict import Decision, Mode, Verdict
from ecluse.audit.records import COMMAND, Event
from ecluse.policy.judge import judge_tool
from ecluse.sessions.operations import delegation, proposals
from ecluse.sessions.operations.checking import clear_for_client
from ecluse.sessions.operations.gate import Operation
from ecluse.sessions.session import Session
from ecluse.threads import here_or_in_thread
from ecluse_classifiers.places import is_within

#: No decision leaves the call to the agent's own permissions.
Ruling = tuple[Decision | None, str]

_OWN_MCP_TOOLS = ("mcp__ecluse__", "ecluse-")
_CHANGING = ("run", "write_", "signal_", "edit_", "move_", "delete_")
_USE_MCP = "The built-in shell is off here. Use the tool `run` of the `ecluse` MCP server."


class CallContext(Struct, frozen=True):
    """One call, with all that bears on its verdict."""

    conversation: Conversation
    call: HookCall
    rules: AgentRules
    at_most: Mode | None
    process: AgentProcess
    emit: Callable[[Step], Awaitable[None]]

    @property
    def session(self) -> Session:
        return self.conversation.session

    @property
    def agent_may_ask(self) -> bool:
        """Not if nobody would see its question, or an editor is to show it instead."""
        form, process = self.call.format, self.process
        hangs = process.is_headless and form.hangs_headless
        approves = any(option in process.arguments for option in form.self_approving)
        return not (hangs or approves or self.session.is_taken_over())


async def decide(context: CallContext) -> Ruling:
    call, options = context.call, context.conversation.options
    if options.sandbox and isinstance(command := call.actions[0], str):
        return refuse_command(context, command, _USE_MCP)
    if await _is_ours_to_judge(context):
        return await _authorize(context, call.actions)
    prefix = next((each for each in _OWN_MCP_TOOLS if call.tool.startswith(each)), None)
    if prefix and (options.mcp or options.sandbox):
        return await _pass_to_mcp(context, call.tool.removeprefix(prefix))
    return None, ""


def is_own(context: CallContext) -> bool:
    """Whether the call is only about files that the agent keeps for itself."""
    globs = context.conversation.own_files
    return all(_is_agents_own(action, globs) for action in context.call.actions)


def refuse_command(context: CallContext, command: str, reason: str) -> Ruling:
    session = context.session
    naming = {"operation": session.new_operation(), "tool": COMMAND, "cwd": context.call.cwd}
    text = command if len(command) <= proposals.MAX_TEXT else ""
    session.record(Event.DECISION, **naming, command=text, verdict="deny", message=reason)
    return Decision.DENY, reason


def ruling_of(permit: Permit) -> tuple[Decision, str]:
    if permit.answer is None:
        return permit.verdict.decision, permit.verdict.reason
    if permit.granted:
        return Decision.ALLOW, f"A person accepted it. {permit.message}".strip()
    return Decision.DENY, f"{permit.verdict.reason} {permit.message}"


def command_from_within(workspace: str, command: str, cwd: str) -> tuple[str, str]:
    """The same command from a folder in the workspace, since a session works nowhere else."""
    if _is_within(cwd, workspace):
        return command, cwd
    return f"cd {shlex.quote(cwd)} || exit\n{command}", workspace


async def _authorize(context: CallContext, actions: tuple[Action, ...]) -> Ruling:
    if len(actions) > 1:  # a person is not asked about one file of a call that another file dooms
        actions = tuple(
            await asyncio.to_thread(
                sorted, actions, key=lambda each: _foresee(context, each).decision, reverse=True
            )
        )
    cleared, rulings = [], []
    for action in actions:
        cleared.append(await _clear(context, action))
        rulings.append(ruling_of(cleared[-1][1]))
        if rulings[-1][0] is Decision.DENY:
            return rulings[-1]
    conversation = context.conversation
    will_report = conversation.options.reports and context.call.format_name == conversation.name[0]
    if followed := await delegation.delegate(cleared, will_report):
        still_open = [each for each in conversation.delegated if each[1].is_open]
        conversation.delegated = [*still_open, (context.call, followed)]
    decision = max(decision for decision, _ in rulings)
    return decision, " ".join(dict.fromkeys(why for each, why in rulings if each is decision))


async def _pass_to_mcp(context: CallContext, name: str) -> Ruling:
    """The MCP server decides for itself, but it cannot know of the agent's plan mode."""
    call, action = context.call, context.call.actions[0]
    if context.rules.restricts_tool():
        return None, ""
    if not call.is_planning or not name.startswith(_CHANGING):
        return Decision.ALLOW, "Ecluse's MCP server decides on it."
    if name == "run" and isinstance(action, ToolCall):
        action = str(msgspec.json.decode(action.arguments).get("command"))
    return await _authorize(context, (action,))


async def _is_ours_to_judge(context: CallContext) -> bool:
    """An agent's other tools, and its own files, are its own affair unless a rule speaks."""
    call = context.call
    tool = protocols().tools.get(call.tool)
    is_known = tool and (tool.kind == "opaque" or not isinstance(call.actions[0], ToolCall))
    if is_known and not is_own(context):
        return True
    has_rule = await here_or_in_thread(
        lambda: any(_foresee(context, action).rule for action in call.actions)
    )
    return has_rule or bool(context.session.policy().broken)


def _is_agents_own(action: Action, globs: list[str]) -> bool:
    if not isinstance(action, files.Read | files.Write | files.Patch):
        return False
    return any(
        fnmatchcase(action.path, glob)
        and fnmatchcase(os.path.realpath(action.path), os.path.realpath(glob))
        for glob in globs
    )


def _foresee(context: CallContext, action: Action) -> Verdict:
    """The verdict on a tool call or file request, left unrecorded."""
    assert not isinstance(action, str)
    session = context.session
    mode = min(session.mode, context.at_most or session.mode)
    situation = structs.replace(session.situation(context.call.cwd), mode=mode, sandboxed=False)
    if isinstance(action, ToolCall):
        return judge_tool(action.name, situation, session.policy()).verdict
    return proposals.of_file(action, situation, session.policy()).verdict


async def _clear(context: CallContext, action: Action) -> tuple[Operation, Permit]:
    session = context.session
    action, cwd = _from_within(session.workspace, action, context.call.cwd)
    request = AuthorizeRequest(
        session.id,
        command=action if isinstance(action, str) else None,
        file=None if isinstance(action, str | ToolCall) else action,
        tool=action if isinstance(action, ToolCall) else None,
        cwd=cwd,
        client_asks=context.call.can_ask and context.agent_may_ask,
        at_most=context.at_most,
    )
    return await clear_for_client(session, request, context.rules.adjust, context.emit)


def _from_within(workspace: str, action: Action, cwd: str) -> tuple[Action, str]:
    if isinstance(action, str):
        return command_from_within(workspace, action, cwd)
    if _is_within(cwd, workspace):
        return action, cwd
    paths = {key: getattr(action, key) for key in ("path", "destination") if hasattr(action, key)}
    whole = {name: os.path.join(cwd, os.path.expanduser(path)) for name, path in paths.items()}
    return structs.replace(action, **whole), workspace


def _is_within(folder: str, workspace: str) -> bool:
    return os.path.isdir(folder) and is_within(os.path.realpath(folder), workspace)
