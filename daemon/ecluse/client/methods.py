"""The API's methods, declared once for both clients.

A method takes the fields of its request in `api/calls.py`, by position or by name.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from ecluse.api import calls, results
from ecluse.api.wire import AGENT_SERVICE, APPROVER_SERVICE

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from ecluse.client.channels import AsyncClient, Client

P = ParamSpec("P")
R = TypeVar("R")

_BY_REQUEST = {
    method.input_type.name: method for method in [*AGENT_SERVICE.methods, *APPROVER_SERVICE.methods]
}


class _Method(Generic[P, R]):
    def __init__(self, request: Callable[P, object], _result: TypeForm[R]) -> None:
        self._request = request
        self._method = _BY_REQUEST[request.__name__]

    def _bound(self, send: Callable[[Any, object], Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: send(self._method, self._request(*args, **kwargs))


class _Unary(_Method[P, R]):
    @overload
    def __get__(self, client: Client, _owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: AsyncClient, _owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, client: Client | AsyncClient, _owner: type) -> Any:
        return self._bound(client._call) if client else self


class _Streaming(_Method[P, R]):
    """The call starts with the first step of its generator. Closing the generator cancels it."""

    @overload
    def __get__(self, client: Client, _owner: type) -> Callable[P, Generator[R, None, None]]: ...
    @overload
    def __get__(
        self, client: AsyncClient, _owner: type
    ) -> Callable[P, AsyncGenerator[R, None]]: ...
    def __get__(self, client: Client | AsyncClient, _owner: type) -> Any:
        return self._bound(client._stream) if client else self


class Methods:
    get_status = _Unary(calls.GetStatusRequest, results.Status)
    open_session = _Unary(calls.OpenSessionRequest, results.SessionInfo)
    get_session = _Unary(calls.GetSessionRequest, results.SessionInfo)
    set_mode = _Unary(calls.SetModeRequest, results.SessionInfo)
    close_session = _Unary(calls.CloseSessionRequest, None)
    check = _Unary(calls.CheckRequest, results.Checked)
    execute = _Streaming(calls.ExecuteRequest, results.ExecuteEvent)
    read_job = _Unary(calls.ReadJobRequest, results.JobState)
    write_job = _Unary(calls.WriteJobRequest, None)
    resize_job = _Unary(calls.ResizeJobRequest, None)
    signal_job = _Unary(calls.SignalJobRequest, None)
    access_file = _Unary(calls.AccessFileRequest, results.FileResult)
    authorize = _Unary(calls.AuthorizeRequest, results.Permit)
    submit_plan = _Unary(calls.SubmitPlanRequest, results.Reply)
    ask_question = _Unary(calls.AskQuestionRequest, results.Reply)
    get_diff = _Unary(calls.GetDiffRequest, results.Difference)

    # Only on the approver socket.
    watch_requests = _Streaming(calls.WatchRequestsRequest, results.Request | results.Reply)
    list_requests = _Unary(calls.ListRequestsRequest, tuple[results.Request, ...])
    answer_request = _Unary(calls.AnswerRequestRequest, None)
    list_sessions = _Unary(calls.ListSessionsRequest, tuple[results.SessionInfo, ...])
    set_default_mode = _Unary(calls.SetDefaultModeRequest, None)
    undo = _Unary(calls.UndoRequest, results.Undone)
