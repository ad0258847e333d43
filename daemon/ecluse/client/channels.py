"""The blocking client and the asyncio client. They differ only in how they wait."""

import os
import re
import sys
import threading
from collections.abc import AsyncGenerator, Generator
from contextlib import ExitStack
from typing import Any, Self

import grpc
from google.protobuf.descriptor import MethodDescriptor

from ecluse import locations
from ecluse.api import sockets
from ecluse.api.errors import REASON_TRAILER, Reason
from ecluse.api.wire import MAX_MESSAGE_BYTES, pack, unpack
from ecluse.client.declaring import Awaited, Blocking
from ecluse.client.methods import Methods

_NO_SCRIPT = ("", "-", "-c", "-m")


def _own_name() -> str:
    """What the audit trail calls this program, if it answers a request."""
    name = os.path.basename(sys.argv[0].removesuffix("/__main__.py"))
    words = (
        [name, *sys.argv[1:2]] if name == "ecluse" else ["python" if name in _NO_SCRIPT else name]
    )
    return re.sub(r"[^ -~]", "?", " ".join(words))


_OPTIONS = (
    ("grpc.primary_user_agent", _own_name()),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # a command must never be sent twice
    ("grpc.use_local_subchannel_pool", 1),
    ("SingleThreadedUnaryStream", 1),  # the reader of a stream needs no thread to hand it over
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


class ClientError(Exception):
    """A call failed. A refusal is not a failure: it comes as a result.

    `code` is the gRPC status, and `reason` names the cause more closely: one of `Reason`.
    """

    def __init__(self, code: grpc.StatusCode, message: str, reason: str) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason


def _invalid(message: str) -> ClientError:
    return ClientError(grpc.StatusCode.INVALID_ARGUMENT, message, Reason.INVALID_REQUEST)


class _Connection(Methods):
    _connect: Any

    def __init__(self, socket: str | os.PathLike[str] = "", *, approver: bool = False) -> None:
        """Connects on first use: to `socket`, or to this user's agent or approver socket."""
        default = locations.approver_socket if approver else locations.agent_socket
        self.socket = os.fspath(socket) or default()
        self._held = ExitStack()
        self._opening = threading.Lock()
        self._channel: Any = None
        self._stubs: dict[MethodDescriptor, Any] = {}

    def _start(self, method: MethodDescriptor, request: object) -> Any:
        try:
            data = pack(method.input_type, request)
        except UnicodeEncodeError as error:
            message = "a command or a path holds bytes that are not UTF-8; write them as $'\\xe9'"
            raise _invalid(message) from error
        except (ValueError, TypeError, KeyError) as error:
            message = f"not a valid {method.input_type.name}: {error}"
            raise _invalid(message) from error
        if method not in self._stubs:
            channel = self._open()
            stub = channel.unary_stream if method.server_streaming else channel.unary_unary
            self._stubs[method] = stub(f"/{method.containing_service.full_name}/{method.name}")
        return self._stubs[method](data)

    def _open(self) -> Any:
        with self._opening:
            if self._channel is None:
                try:
                    address = self._held.enter_context(sockets.address(self.socket))
                except OSError as error:
                    raise self._unreachable() from error
                self._channel = self._connect(sockets.target(address), _OPTIONS)
        return self._channel

    def _failure(self, error: Any) -> ClientError:
        if error.code() is grpc.StatusCode.UNAVAILABLE and not sockets.is_listening(self.socket):
            return self._unreachable()
        trailers = dict(iter(error.trailing_metadata() or ()))
        reason = trailers.get(REASON_TRAILER, Reason.TRANSPORT_FAILED)
        return ClientError(error.code(), error.details(), reason)

    def _unreachable(self) -> ClientError:
        message = f"no daemon is listening on {self.socket}; `ecluse serve` starts one"
        return ClientError(grpc.StatusCode.UNAVAILABLE, message, Reason.NO_DAEMON)


class Client(_Connection, Blocking):
    """Its methods block. Threads may share one."""

    _connect = staticmethod(grpc.insecure_channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels its calls. Its sessions stay open."""
        with self._held:
            if self._channel:
                self._channel.close()

    def _call(self, method: MethodDescriptor, request: object) -> Any:
        try:
            return unpack(method.output_type, self._start(method, request))
        except grpc.RpcError as error:
            raise self._failure(error) from None

    def _stream(self, method: MethodDescriptor, request: object) -> Generator[Any, None, None]:
        call = self._start(method, request)
        try:
            for data in call:
                yield unpack(method.output_type, data)
        except grpc.RpcError as error:
            raise self._failure(error) from None
        finally:
            call.cancel()


class AsyncClient(_Connection, Awaited):
    """Its methods are awaited, and its streams are asynchronous generators."""

    _connect = staticmethod(grpc.aio.insecure_channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancels its calls. Its sessions stay open."""
        with self._held:
            if self._channel:
                await self._channel.close()

    async def _call(self, method: MethodDescriptor, request: object) -> Any:
        try:
            return unpack(method.output_type, await self._start(method, request))
        except grpc.RpcError as error:
            raise self._failure(error) from None

    async def _stream(self, method: MethodDescriptor, request: object) -> AsyncGenerator[Any, None]:
        call = self._start(method, request)
        try:
            async for data in call:
                yield unpack(method.output_type, data)
        except grpc.RpcError as error:
            raise self._failure(error) from None
        finally:
            call.cancel()
