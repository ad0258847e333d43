"""Turns one declaration of a call into a method of both clients.

The parameters are the fields of the call's request in `api/calls.py`. The declaration adds the
name, the result and the docstring. So each is written once, and `help`, `inspect.signature`, mocks
and type checkers all see an ordinary method.
"""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Generic, ParamSpec, TypeVar, overload

from ecluse.api.wire import AGENT_SERVICE, APPROVER_SERVICE

P = ParamSpec("P")
R = TypeVar("R")

_BY_REQUEST = {
    method.input_type.name: method for method in [*AGENT_SERVICE.methods, *APPROVER_SERVICE.methods]
}


class Blocking:
    """Marks the client whose methods block."""


class Awaited:
    """Marks the client whose methods are awaited."""


class Declaration(Generic[P, R]):
    def __init__(self, request: Callable[P, object], declared: Callable[[Any], R]) -> None:
        self._request = request
        self._declared = declared

    def method_for(self, client: type) -> Callable[..., Any]:
        request, rpc = self._request, _BY_REQUEST[self._request.__name__]

        def stream(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._stream(rpc, request(*args, **kwargs))

        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._call(rpc, request(*args, **kwargs))

        async def await_call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await self._call(rpc, request(*args, **kwargs))

        declared, is_awaited = inspect.signature(self._declared), issubclass(client, Awaited)
        method: Any = await_call if is_awaited else call
        result = declared.return_annotation
        if rpc.server_streaming:
            generator: Any = AsyncGenerator if is_awaited else Generator
            method = stream
            result = generator[result, None] if is_awaited else generator[result, None, None]
        functools.update_wrapper(method, self._declared)
        parameters = [
            *declared.parameters.values(),
            *inspect.signature(request).parameters.values(),
        ]
        method.__signature__ = inspect.Signature(parameters, return_annotation=result)
        return method  # type: ignore[no-any-return]


class Unary(Declaration[P, R]):
    @overload
    def __get__(self, client: Blocking, _owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: Awaited, _owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, client: object, _owner: type) -> Any:
        return self  # only type checkers need this: each client has the method in its place


class Streaming(Declaration[P, R]):
    @overload
    def __get__(self, client: Blocking, _owner: type) -> Callable[P, Generator[R, None, None]]: ...
    @overload
    def __get__(self, client: Awaited, _owner: type) -> Callable[P, AsyncGenerator[R, None]]: ...
    def __get__(self, client: object, _owner: type) -> Any:
        return self


def unary(request: Callable[P, object]) -> Callable[[Callable[[Any], R]], Unary[P, R]]:
    """Declares a call that takes the fields of `request`."""
    return lambda declared: Unary(request, declared)


def streaming(request: Callable[P, object]) -> Callable[[Callable[[Any], R]], Streaming[P, R]]:
    """Declares a call that gives a stream of what the declaration returns."""
    return lambda declared: Streaming(request, declared)
