"""Answers a sandbox's held calls in a thread of its own, apart from the event loop."""

import errno
import fcntl
import logging
import os
import select
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ecluse.sandbox.process.notifications import REQUEST, HeldCall, Reader

#: A judge's answer for a call that it will answer itself.
LATER = -1

_log = logging.getLogger(__name__)
_ANSWER, _NEW_DESCRIPTOR = struct.Struct("QqiI"), struct.Struct("QIIII")
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE = 1
_WAKE_ON_SAME_CPU = 1
#: How soon after a call, and how often at least, there is time for other work.
_SOONEST_MS, _LATEST_MS = 15, 250


class Listener:
    """`judge` gives an answer as `answer` takes it, or LATER.

    `in_between` is called when no call has come for a moment. It is given a test for whether one
    waits by now, and says whether it wants to be called again.
    """

    def __init__(
        self,
        descriptor: int,
        judge: Callable[[HeldCall], int | None],
        in_between: Callable[[Callable[[], bool]], bool],
    ) -> None:
        self.reader = Reader()
        self._descriptor = descriptor
        self._judge, self._in_between = judge, in_between
        self._stop = os.eventfd(0)
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._poll.register(self._stop, select.POLLIN)
        with suppress(OSError):  # from Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_SAME_CPU)
        self._thread = threading.Thread(target=self._serve, name="held-calls", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def answer(self, held: HeldCall, error: int | None, result: int = 0) -> None:
        """None lets the call go ahead. Zero reports success without making it."""
        answer = _ANSWER.pack(held.id, result, -(error or 0), _CONTINUE if error is None else 0)
        try:  # noqa: SIM105 (`suppress` is slow)
            fcntl.ioctl(self._descriptor, _SEND, answer)
        except FileNotFoundError:  # it was killed meanwhile
            pass

    def answer_with(self, held: HeldCall, descriptor: int) -> None:
        """Answers an open with a file that the daemon has opened."""
        request = bytearray(_NEW_DESCRIPTOR.pack(held.id, 0, descriptor, 0, os.O_CLOEXEC))
        self.answer(held, 0, fcntl.ioctl(self._descriptor, _ADD_DESCRIPTOR, request))

    def close(self) -> None:
        """Blocks until the call that is being judged has been."""
        os.eventfd_write(self._stop, 1)
        self._thread.join()
        self.reader.close()
        os.close(self._stop)
        os.close(self._descriptor)

    def _serve(self) -> None:
        poll, waiting = self._poll.poll, [(self._descriptor, select.POLLIN)]
        pause, due = None, 0.0
        while True:
            events = poll(pause)
            if events == waiting:
                self._take_call()
                if pause is None:
                    due = time.monotonic() + _LATEST_MS / 1000
                pause = _SOONEST_MS
                if time.monotonic() < due:
                    continue
            elif events:
                return  # it is being closed, or the sandbox has no process left
            wants_more = self._do_other_work(bool if events else lambda: bool(poll(0)))
            pause = min(2 * (pause or 0), _LATEST_MS) if wants_more else None
            due = time.monotonic() + _LATEST_MS / 1000

    def _take_call(self) -> None:
        request = bytearray(REQUEST.size)
        try:
            fcntl.ioctl(self._descriptor, _RECEIVE, request)
        except (FileNotFoundError, InterruptedError):
            return
        held = HeldCall(request, self.reader)
        try:
            error = self._judge(held)
        except OSError as failure:  # mostly what the call itself would have met
            error = failure.errno or errno.EPERM
        except Exception:
            _log.exception("judging a call failed")
            error = errno.EPERM
        if error != LATER:
            self.answer(held, error)

    def _do_other_work(self, is_urgent: Callable[[], bool]) -> bool:
        try:
            return self._in_between(is_urgent)
        except Exception:
            _log.exception("looking at a command's writes failed")
            return False
