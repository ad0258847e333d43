"""One call of `ecluse-hook`, from its request to the text that it prints."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from ecluse.agents.hooks import reports, rewriting
from ecluse.agents.hooks.conversations import Conversations, HookProcess, ceiling
from ecluse.agents.hooks.deciding import CallContext, decide, is_own
from ecluse.agents.hooks.formats import Format
from ecluse.agents.hooks.options import END, TURN, Options, parse_options
from ecluse.agents.hooks.payloads import conversation_of, decode, read_call
from ecluse.agents.permissions.applying import AgentRules
from ecluse.agents.permissions.model import Permissions
from ecluse.agents.relay import NOTICE
from ecluse.agents.shell.request import ClientRequest
from ecluse.agents.shell.wording import WAITING
from ecluse.api.results import Step, Waiting
from ecluse.api.verdict import Decision
from ecluse.sessions.work import by_size
from ecluse.threads import here_or_in_thread

# Most agents let a call through when its hook times out. So at these shares of their timeout a
# request expires, the whole call is denied, and the hook gives up on a daemon that hangs.
_REQUEST, _CALL, _HOOK = 0.8, 0.85, 0.9


async def answer(
    conversations: Conversations,
    request: ClientRequest,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> bytes:
    options, here = parse_options(*request.arguments), request.here
    if options.event:
        return b"\n" + await _take_report(conversations, options, request)
    call = await by_size(
        len(request.payload),
        lambda: read_call(options.agent, decode(request.payload), request.environment, here),
    )
    timeout = options.timeout or call.format.timeout
    project = (named := options.project or call.project) and os.path.join(here, named)
    caller = HookProcess(options, request.environment, request.parent, project)
    conversation, permissions, process = await conversations.enter(caller, call, timeout * _REQUEST)
    writer.write(b"%f\n" % (timeout * _HOOK))
    call = rewriting.unwrapped(call, options.shell)
    usual_rules = await here_or_in_thread(lambda: conversation.usual_rules)
    rules = AgentRules(permissions + Permissions(usual_rules), call.tool, call.arguments)
    emit = partial(_tell_of_waiting, call.format, request, writer)
    context = CallContext(conversation, call, rules, ceiling(call, permissions), process, emit)
    try:
        async with asyncio.timeout(timeout * _CALL), _until_gone(reader):
            return await _answer_call(context)
    except TimeoutError:
        return call.format.encode(Decision.DENY, "No decision came in time.")


async def _answer_call(context: CallContext) -> bytes:
    call = context.call
    if refusal := rewriting.refuse_client(context):
        return refusal
    if rewrite := rewriting.rewrite_for(context):
        if isinstance(command := call.actions[0], str) and call.tool in rewrite.tools:
            return await rewriting.to_ticket(context, rewrite, command)
        if not is_own(context) and (moved := await rewriting.to_scratch(context, rewrite)):
            return moved
    return call.format.encode(*await decide(context))


async def _tell_of_waiting(
    form: Format, request: ClientRequest, writer: asyncio.StreamWriter, step: Step
) -> None:
    """An agent that shows nothing of a running hook gets a fixed line from `ecluse install`."""
    if isinstance(step, Waiting) and (notice := form.notice(WAITING, request.environment)):
        writer.write(NOTICE + notice + b"\n")


async def _take_report(
    conversations: Conversations, options: Options, request: ClientRequest
) -> bytes:
    payload = await by_size(len(request.payload), partial(decode, request.payload))
    reply = b""
    for conversation in conversations.named(options.agent, conversation_of(payload)):
        if options.event in (TURN, END):
            await reports.on_turn(conversation, options.event)
        elif options.event:
            call = read_call(options.agent, payload, request.environment, request.here, True)
            reply = await reports.on_call(conversation, options.event, call) or reply
    return reply


@asynccontextmanager
async def _until_gone(reader: asyncio.StreamReader) -> AsyncIterator[None]:
    """Cancels the block if the hook ends first, which withdraws its request."""

    async def watch(task: asyncio.Task[object] | None) -> None:
        with suppress(ConnectionError):
            await reader.read(1)
        if task:
            task.cancel()

    watching = asyncio.create_task(watch(asyncio.current_task()))
    try:
        yield
    finally:
        watching.cancel()
