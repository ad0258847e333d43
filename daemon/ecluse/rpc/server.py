"""Serves the API on one socket. Each RPC goes to the service's method of the same name."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import Descriptor, MethodDescriptor, ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ecluse.api import sockets
from ecluse.api.errors import NotPermittedError
from ecluse.api.values import escaped, map_text
from ecluse.api.wire import (
    AGENT_SERVICE,
    APPROVER_SERVICE,
    MAX_MESSAGE_BYTES,
    pack,
    unpack,
)
from ecluse.rpc.status import status_of
from ecluse.sessions.evidence import approver_program
from ecluse.sessions.registry import Sessions
from ecluse.sessions.service import AgentService, ApproverService

MAX_CALLS = 2000  # at once, on each socket
MAX_CALLS_OF_A_CONNECTION = 900  # more wait in the client. From 1,000, gRPC drops anybody's calls
_GRACE_SECONDS = 0.2  # for the last messages of calls whose sessions have ended

_Context = grpc.aio.ServicerContext[bytes, bytes]


@asynccontextmanager
async def serving(sessions: Sessions, path: str, *, approver: bool) -> AsyncIterator[None]:
    server = grpc.aio.server(
        options=[
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ("grpc.max_concurrent_streams", MAX_CALLS_OF_A_CONNECTION),
        ],
        maximum_concurrent_rpcs=MAX_CALLS,
    )
    _add(server, AGENT_SERVICE, AgentService(sessions, approver=approver))
    _add(server, APPROVER_SERVICE, ApproverService(sessions) if approver else None)
    names = [AGENT_SERVICE.full_name, *([APPROVER_SERVICE.full_name] if approver else [])]
    checks = health.aio.HealthServicer()
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    with sockets.address(path, pinned=True) as address:  # gRPC unlinks it when it stops
        try:
            server.add_insecure_port(sockets.target(address))
        except RuntimeError as error:
            raise sockets.StartError(f"cannot listen on {path}") from error
        os.chmod(path, 0o600)
        await server.start()
        try:
            yield
        finally:
            await checks.enter_graceful_shutdown()
            await server.stop(_GRACE_SECONDS)


def _add(server: grpc.aio.Server, descriptor: ServiceDescriptor, service: object) -> None:
    """Without a service, every call is turned away."""
    handlers = {}
    for method in descriptor.methods:
        name = re.sub(r"\B(?=[A-Z])", "_", method.name).lower()
        handlers[method.name] = _handler(method, getattr(service, name) if service else _turn_away)
    generic = grpc.method_handlers_generic_handler(descriptor.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


async def _turn_away(*_arguments: object) -> None:
    raise NotPermittedError("only the approver socket serves this call")


def _handler(method: MethodDescriptor, serve: Callable[..., Awaitable[object]]) -> Any:
    takes, gives = method.input_type, method.output_type
    is_approvers = method.containing_service is APPROVER_SERVICE

    async def unary(data: bytes, context: _Context) -> bytes:
        if is_approvers:
            approver_program.set(_program_of(context))
        try:
            return _pack(gives, await serve(unpack(takes, data)))
        except Exception as error:
            return await context.abort_with_status(status_of(error))

    async def streaming(data: bytes, context: _Context) -> None:
        async def emit(value: object) -> None:
            message = _pack(gives, value)
            try:
                await context.write(message)
            except grpc.aio.InternalError:  # the client has gone, and gRPC has yet to cancel us
                raise asyncio.CancelledError from None

        try:
            await serve(unpack(takes, data), emit)
        except Exception as error:
            await context.abort_with_status(status_of(error))

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(streaming)
    return grpc.unary_unary_rpc_method_handler(unary)


def _program_of(context: _Context) -> str:
    agents = (value for key, value in context.invocation_metadata() or () if key == "user-agent")
    agent = str(next(agents, ""))
    # gRPC's libraries add their own names to the one that a program gives.
    return (agent.partition(" grpc-")[0] or "an unnamed program")[:200]


def _pack(descriptor: Descriptor, value: object) -> bytes:
    try:
        return pack(descriptor, value)
    except UnicodeEncodeError:  # a file's name that is not UTF-8
        return pack(descriptor, map_text(value, escaped))
