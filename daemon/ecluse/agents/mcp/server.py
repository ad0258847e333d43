"""Serves the tools on stdio, in one session whose workspace and mode the model cannot choose."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import metadata
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from ecluse.agents.mcp.tools import Tools

_INSTRUCTIONS = """\
Run commands and edit files through these tools. Ecluse decides by policy, asks the user when it
must, and runs commands in a sandbox. A refusal is final: do not work around it, but tell the user.
"""


async def serve(options: dict[str, Any]) -> None:
    """`options` are those of OpenSession. The session ends with this process."""
    tools, opening = Tools(), asyncio.Lock()

    def in_session(tool: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[object]]:
        @functools.wraps(tool)
        async def call(**arguments: Any) -> object:
            from ecluse.client import ClientError, StartError  # no agent's start waits for gRPC

            try:
                async with opening:
                    await _ensure_session(tools, options)
                return await tool(**arguments)
            except (ClientError, StartError) as error:
                raise ToolError(str(error)) from None

        return call

    version = metadata.version("ecluse")
    server = MCPServer("ecluse", instructions=_INSTRUCTIONS, version=version, log_level="ERROR")
    for tool in (*tools.changing, *tools.harmless):
        hints = ToolAnnotations(read_only_hint=tool in tools.harmless)
        server.add_tool(in_session(tool), annotations=hints, structured_output=False)
    try:
        await server.run_stdio_async()
    finally:
        await _disconnect(tools)


async def _disconnect(tools: Tools) -> None:
    if tools.session:
        tools.session = ""
        await tools.client.close()


async def _ensure_session(tools: Tools, options: dict[str, Any]) -> None:
    """Opens one if there is none yet, or if it has gone with its daemon."""
    from ecluse.client import AsyncClient, ClientError, ensure_daemon

    with suppress(ClientError):
        if tools.session and await tools.client.get_session(tools.session):
            return
    await asyncio.to_thread(ensure_daemon)
    await _disconnect(tools)
    # The person who set up this server chose its mode. No tool gets this connection.
    async with AsyncClient(approver=True) as person:
        opened = await person.open_session(
            client="mcp", only_if_attended=True, owner_pid=os.getpid(), **options
        )
    tools.client, tools.session = AsyncClient(), opened.id
