"""Why a call cannot be served. A refusal by policy or by a person is a result, and not here."""

from enum import StrEnum

#: The trailer that holds a failed call's `Reason`, for clients that do not decode `ErrorInfo`.
REASON_TRAILER = "ecluse-reason"


class Reason(StrEnum):
    """What a program can tell failures apart by. docs/api.md lists them, and they never change."""

    INVALID_REQUEST = "INVALID_REQUEST"
    INVALID_WORKSPACE = "INVALID_WORKSPACE"
    INVALID_LIMIT = "INVALID_LIMIT"
    INVALID_GRANT = "INVALID_GRANT"
    SESSION_NOT_FOUND = "SESSION_NOT_FOUND"
    JOB_NOT_FOUND = "JOB_NOT_FOUND"
    REQUEST_NOT_FOUND = "REQUEST_NOT_FOUND"
    OPERATION_NOT_FOUND = "OPERATION_NOT_FOUND"
    FILE_NOT_FOUND = "FILE_NOT_FOUND"
    FILE_EXISTS = "FILE_EXISTS"
    FILE_TOO_LARGE = "FILE_TOO_LARGE"
    FILE_KEEPS_CHANGING = "FILE_KEEPS_CHANGING"
    FILE_ACCESS_FAILED = "FILE_ACCESS_FAILED"
    PATCH_MISMATCH = "PATCH_MISMATCH"
    NOT_PERMITTED = "NOT_PERMITTED"
    LIMIT_REACHED = "LIMIT_REACHED"
    WRONG_STATE = "WRONG_STATE"
    SETTINGS_BROKEN = "SETTINGS_BROKEN"
    SANDBOX_FAILED = "SANDBOX_FAILED"
    CHECKPOINT_FAILED = "CHECKPOINT_FAILED"
    AUDIT_FAILED = "AUDIT_FAILED"
    INTERNAL = "INTERNAL"
    # The daemon never sends these two. The client gives them when it has no word from the daemon.
    NO_DAEMON = "NO_DAEMON"
    TRANSPORT_FAILED = "TRANSPORT_FAILED"


class SessionError(Exception):
    """The message is for the user."""


class InvalidError(SessionError):
    """The call makes no sense."""


class NotFoundError(SessionError):
    """It names something that is not there. `reason` says what."""

    def __init__(self, message: str, reason: Reason = Reason.OPERATION_NOT_FOUND) -> None:
        super().__init__(message)
        self.reason = reason


class NotPermittedError(SessionError):
    """This caller may not do it, or the policy forbids it."""


class StateError(SessionError):
    """It makes sense, but not as things stand."""


class ExhaustedError(SessionError):
    """A count or a size is at its limit."""
