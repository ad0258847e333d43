"""Which gRPC status each failure becomes."""

import logging
from typing import Any

from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc import StatusCode
from grpc_status import rpc_status

from ecluse.api import errors
from ecluse.api.errors import REASON_TRAILER, Reason
from ecluse.api.file_results import FileError, Problem
from ecluse.api.wire import WireError
from ecluse.audit.records import AuditError
from ecluse.checkpoints.model import CheckpointError, UnchangedPathError, UnknownOperationError
from ecluse.grants.extra import GrantError
from ecluse.limits import LimitError
from ecluse.sandbox.model import SandboxError, TooManyCommandsError
from ecluse.settings import SettingsError
from ecluse.text.masking import mask
from ecluse.workspace.root import WorkspaceError

# A status travels in the trailers, which clients cap at 8 KiB.
_MAX_MESSAGE_BYTES = 1200
_MAX_MASKED = 20_000  # far more than is sent, so that no secret is cut before it is recognised

_BY_TYPE: dict[type, tuple[StatusCode, Reason]] = {
    errors.InvalidError: (StatusCode.INVALID_ARGUMENT, Reason.INVALID_REQUEST),
    WireError: (StatusCode.INVALID_ARGUMENT, Reason.INVALID_REQUEST),
    WorkspaceError: (StatusCode.INVALID_ARGUMENT, Reason.INVALID_WORKSPACE),
    LimitError: (StatusCode.INVALID_ARGUMENT, Reason.INVALID_LIMIT),
    GrantError: (StatusCode.INVALID_ARGUMENT, Reason.INVALID_GRANT),
    errors.NotPermittedError: (StatusCode.PERMISSION_DENIED, Reason.NOT_PERMITTED),
    errors.ExhaustedError: (StatusCode.RESOURCE_EXHAUSTED, Reason.LIMIT_REACHED),
    TooManyCommandsError: (StatusCode.RESOURCE_EXHAUSTED, Reason.LIMIT_REACHED),
    errors.StateError: (StatusCode.FAILED_PRECONDITION, Reason.WRONG_STATE),
    SettingsError: (StatusCode.FAILED_PRECONDITION, Reason.SETTINGS_BROKEN),
    SandboxError: (StatusCode.FAILED_PRECONDITION, Reason.SANDBOX_FAILED),
    CheckpointError: (StatusCode.FAILED_PRECONDITION, Reason.CHECKPOINT_FAILED),
    UnknownOperationError: (StatusCode.NOT_FOUND, Reason.OPERATION_NOT_FOUND),
    UnchangedPathError: (StatusCode.NOT_FOUND, Reason.FILE_NOT_FOUND),
    AuditError: (StatusCode.UNAVAILABLE, Reason.AUDIT_FAILED),
}
_BY_PROBLEM = {
    Problem.INVALID: (StatusCode.INVALID_ARGUMENT, Reason.INVALID_REQUEST),
    Problem.NOT_FOUND: (StatusCode.NOT_FOUND, Reason.FILE_NOT_FOUND),
    Problem.EXISTS: (StatusCode.ALREADY_EXISTS, Reason.FILE_EXISTS),
    Problem.MISMATCH: (StatusCode.FAILED_PRECONDITION, Reason.PATCH_MISMATCH),
    Problem.TOO_LARGE: (StatusCode.RESOURCE_EXHAUSTED, Reason.FILE_TOO_LARGE),
    Problem.STALE: (StatusCode.ABORTED, Reason.FILE_KEEPS_CHANGING),
    Problem.FAILED: (StatusCode.FAILED_PRECONDITION, Reason.FILE_ACCESS_FAILED),
}

log = logging.getLogger(__name__)


def status_of(error: Exception) -> Any:
    """A rich status, with the reason both in an ErrorInfo and in a plain trailer."""
    (code, reason), message = _classify(error), str(error)
    if code is StatusCode.INTERNAL:
        log.error("A call failed", exc_info=error)
        message = f"Ecluse failed: {error!r}"
    short = mask(message[:_MAX_MASKED]).encode(errors="backslashreplace")[:_MAX_MESSAGE_BYTES]
    status = status_pb2.Status(code=code.value[0], message=short.decode(errors="ignore"))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="ecluse"))
    rich: Any = rpc_status.to_status(status)
    return rich._replace(
        trailing_metadata=(*rich.trailing_metadata, (REASON_TRAILER, reason.value))
    )


def _classify(error: Exception) -> tuple[StatusCode, Reason]:
    if isinstance(error, errors.NotFoundError):
        return StatusCode.NOT_FOUND, error.reason
    if isinstance(error, FileError):
        return _BY_PROBLEM[error.problem]
    known = (_BY_TYPE[kind] for kind in type(error).__mro__ if kind in _BY_TYPE)
    return next(known, (StatusCode.INTERNAL, Reason.INTERNAL))
