"""The daemon as a systemd service: readiness, the watchdog and the journal."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}
_INFO = 6


class Supervisor:
    """Speaks sd_notify(3). Without systemd it does nothing."""

    def __init__(self) -> None:
        # Out of the environment, so that no command inherits them.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._watchdog_seconds = int(os.environ.pop("WATCHDOG_USEC", 0)) / 1e6
        os.environ.pop("WATCHDOG_PID", None)

    @contextmanager
    def ready(self, status: str) -> Iterator[None]:
        """The event loop itself feeds the watchdog, so a loop that hangs gets a restart."""
        self._notify(f"READY=1\nSTATUS={status}")
        feeding = asyncio.create_task(self._feed_watchdog())
        try:
            yield
        finally:
            feeding.cancel()
            self._notify("STOPPING=1")

    async def _feed_watchdog(self) -> None:
        while self._watchdog_seconds:
            self._notify("WATCHDOG=1")
            await asyncio.sleep(self._watchdog_seconds / 3)

    def _notify(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)


class _JournalFormatter(logging.Formatter):
    """The journal dates each line itself, and reads its priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_PRIORITIES.get(record.levelno, _INFO)}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def log_handler() -> logging.Handler:
    handler, stream = logging.StreamHandler(), os.fstat(sys.stderr.fileno())
    # A desktop's terminals inherit the variable too, so it must name our own stream.
    in_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    dated = logging.Formatter("%(asctime)s %(message)s")
    handler.setFormatter(_JournalFormatter() if in_journal else dated)
    return handler
