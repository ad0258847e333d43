"""Why a call cannot be served. A refusal by policy or by a person is a result, and not here."""


class SessionError(Exception):
    """The message is for the user."""


class InvalidError(SessionError):
    """The call makes no sense."""


class NotFoundError(SessionError):
    """It names a session, job or request that is not there."""


class NotPermittedError(SessionError):
    """This caller may not do it, or the policy forbids it."""


class StateError(SessionError):
    """It makes sense, but not as things stand."""


class ExhaustedError(SessionError):
    """A count or a size is at its limit."""
