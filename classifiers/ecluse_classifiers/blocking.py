"""Lets an event loop try work itself, and hand it to a thread only if it turns out to be slow."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_must_be_quick = ContextVar("must_be_quick", default=False)


class WouldBlock(BaseException):
    """Not an Exception, so that no handler takes it for a failure of the work."""


def without_blocking(work: Callable[[], T]) -> T:
    """Raises WouldBlock instead of being slow. The work must be safe to do again."""
    token = _must_be_quick.set(True)
    try:
        return work()
    finally:
        _must_be_quick.reset(token)


def about_to_block() -> None:
    """Call it before listing a folder, running a program or starting on a long computation."""
    if _must_be_quick.get():
        raise WouldBlock
