"""A command's standard input."""

import asyncio
import os

from ecluse.sandbox.model import SandboxError

_END_OF_FILE = b"\x04"


class Input:
    """Writes to a pipe or a terminal without ever blocking the daemon."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor: int | None = descriptor
        self._pending = bytearray()
        self._ending = False
        self._flushed = asyncio.Event()
        self._flushed.set()
        self._loop = asyncio.get_running_loop()

    def offer(self, data: bytes) -> None:
        self._pending += data
        self._flush()

    async def write(self, data: bytes) -> None:
        """Waits until earlier data has been taken, so that no more than one write is held."""
        while self._pending:
            await self._flushed.wait()
        if self.descriptor is None or self._ending:
            raise SandboxError("the command's input is closed")
        self.offer(data)

    def end(self) -> None:
        """The command sees the end of its input after what is pending."""
        if self.descriptor is not None and os.isatty(self.descriptor):
            self.offer(_END_OF_FILE)
        else:
            self._ending = True
            self._flush()

    def close(self) -> None:
        if self.descriptor is not None:
            self._loop.remove_writer(self.descriptor)
            os.close(self.descriptor)
            self.descriptor = None
        self._pending.clear()
        self._flushed.set()

    def _flush(self) -> None:
        if self.descriptor is None:
            return
        try:
            while self._pending:
                del self._pending[: os.write(self.descriptor, self._pending)]
        except BlockingIOError:
            self._flushed.clear()
            self._loop.add_writer(self.descriptor, self._flush)
            return
        except OSError:  # nothing reads it any more
            self._ending = True
        self._loop.remove_writer(self.descriptor)
        self._flushed.set()
        if self._ending:
            self.close()
