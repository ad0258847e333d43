"""Which gRPC status each failure becomes."""

import logging
from typing import Any

from grpc import StatusCode

from ecluse.api import errors
from ecluse.api.file_results import FileError, Problem
from ecluse.api.wire import WireError
from ecluse.audit.records import AuditError
from ecluse.checkpoints.model import CheckpointError
from ecluse.grants.extra import GrantError
from ecluse.limits import LimitError
from ecluse.sandbox.model import SandboxError, TooManyCommandsError
from ecluse.settings import SettingsError
from ecluse.text.masking import mask
from ecluse.workspace.root import WorkspaceError

# A status travels in the trailers, which clients cap at 8 KiB.
_MAX_MESSAGE_BYTES = 1200
_MAX_MASKED = 20_000  # far more than is sent, so that no secret is cut before it is recognised

_BY_TYPE: dict[type, StatusCode] = {
    errors.InvalidError: StatusCode.INVALID_ARGUMENT,
    WireError: StatusCode.INVALID_ARGUMENT,
    WorkspaceError: StatusCode.INVALID_ARGUMENT,
    LimitError: StatusCode.INVALID_ARGUMENT,
    GrantError: StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.NotPermittedError: StatusCode.PERMISSION_DENIED,
    errors.ExhaustedError: StatusCode.RESOURCE_EXHAUSTED,
    TooManyCommandsError: StatusCode.RESOURCE_EXHAUSTED,
    errors.StateError: StatusCode.FAILED_PRECONDITION,
    SettingsError: StatusCode.FAILED_PRECONDITION,
    SandboxError: StatusCode.FAILED_PRECONDITION,
    CheckpointError: StatusCode.FAILED_PRECONDITION,
    AuditError: StatusCode.UNAVAILABLE,
}
_BY_PROBLEM = {
    Problem.INVALID: StatusCode.INVALID_ARGUMENT,
    Problem.NOT_FOUND: StatusCode.NOT_FOUND,
    Problem.EXISTS: StatusCode.ALREADY_EXISTS,
    Problem.MISMATCH: StatusCode.FAILED_PRECONDITION,
    Problem.TOO_LARGE: StatusCode.RESOURCE_EXHAUSTED,
    Problem.STALE: StatusCode.ABORTED,
    Problem.FAILED: StatusCode.FAILED_PRECONDITION,
}

log = logging.getLogger(__name__)


def status_of(error: Exception) -> Any:
    """A rich status, whose ErrorInfo names the part of Ecluse that objected."""
    from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
    from grpc_status import rpc_status

    code, message = _code(error), str(error)
    reason = type(error).__name__.removesuffix("Error").upper()
    if code is StatusCode.INTERNAL:
        log.error("A call failed", exc_info=error)
        reason, message = "INTERNAL", f"Ecluse failed: {error!r}"
    short = mask(message[:_MAX_MASKED]).encode(errors="backslashreplace")[:_MAX_MESSAGE_BYTES]
    status = status_pb2.Status(code=code.value[0], message=short.decode(errors="ignore"))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="ecluse"))
    return rpc_status.to_status(status)


def _code(error: Exception) -> StatusCode:
    if isinstance(error, FileError):
        return _BY_PROBLEM[error.problem]
    known = (_BY_TYPE[kind] for kind in type(error).__mro__ if kind in _BY_TYPE)
    return next(known, StatusCode.INTERNAL)
