"""A command's output on its way to a reader, in bounded memory."""

import asyncio
import fcntl
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress

from ecluse.api.jobs import Chunk, Stream
from ecluse.text.known_values import StreamMasker

_KEPT = 512 << 10  # of the head of unread output, and again of its tail
_READ_SIZE = 256 << 10
_SMALL_PIPE, _LARGE_PIPE = 64 << 10, 1 << 20
_SMALL_CHUNK, _MOST_CHUNKS = 4096, 8192
_RECENT = 8192
#: A command may write this much past its limit, so that a long log still has its real end.
_FLOOD = 64 << 20


class _Queue:
    def __init__(self) -> None:
        self.chunks: deque[Chunk] = deque()
        self.size = 0

    def room(self, capacity: int) -> int:
        return capacity - self.size if len(self.chunks) < _MOST_CHUNKS else 0

    def push(self, stream: Stream, data: bytes, skipped: int = 0) -> None:
        self.size += len(data)
        last = self.chunks[-1] if self.chunks and not skipped else None
        if last and last.stream is stream and len(last.data) + len(data) <= _SMALL_CHUNK:
            self.chunks[-1] = Chunk(stream, last.data + data, last.skipped)
        else:
            self.chunks.append(Chunk(stream, data, skipped))

    def pop(self) -> Chunk:
        chunk = self.chunks.popleft()
        self.size -= len(chunk.data)
        return chunk

    def trim(self, capacity: int) -> int:
        """Drops the oldest bytes that do not fit, and says how many."""
        before = self.size
        while self.size > capacity or len(self.chunks) > _MOST_CHUNKS:
            oldest = self.pop()
            if 0 < (room := capacity - self.size) < len(oldest.data):
                self.chunks.appendleft(Chunk(oldest.stream, oldest.data[-room:]))
                self.size += room
        return before - self.size


class Output:
    """While a reader streams, the command waits for it. Otherwise the middle is dropped."""

    def __init__(
        self, limit: int, on_flood: Callable[[], None], masked: Sequence[str] = ()
    ) -> None:
        self._maskers = {stream: StreamMasker(masked) for stream in Stream if masked}
        self.total = 0
        self.recent = dict.fromkeys(Stream, b"")
        self._limit = limit
        self._on_flood = on_flood
        self._tail_size = min(limit // 2, _KEPT)
        self._head, self._tail = _Queue(), _Queue()
        self._skipped = 0
        self._sources: dict[int, Stream] = {}
        self._paced, self._reading, self._finished = True, False, False
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def attach(self, stream: Stream, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._sources[descriptor] = stream
        if self._reading:
            self._loop.add_reader(descriptor, self._pull, descriptor)

    def listen(self) -> None:
        """Starts to read. That can wait until the shell has started, and so not delay it."""
        self._set_reading(True)

    async def chunks(self) -> AsyncIterator[Chunk]:
        self._paced = not self._finished
        while not self._finished:
            self._changed.clear()
            if chunk := self._next():
                yield chunk
            else:
                await self._changed.wait()
        # Processes that the shell left behind may never stop writing.
        for _ in range(len(self._head.chunks) + len(self._tail.chunks)):
            if chunk := self._next():
                yield chunk

    async def unread(self) -> None:
        """Returns once `take` would give something."""
        while not (self._head.chunks or (self._tail.chunks and self._tail_is_due())):
            self._changed.clear()
            await self._changed.wait()

    def take(self) -> list[Chunk]:
        return list(iter(self._next, None))

    def detach(self) -> None:
        self._paced = False
        self._set_reading(True)

    def add(self, stream: Stream, data: bytes) -> None:
        room = 0 if self._tail.size or self._skipped else self._allowance()
        if not self._paced:
            room = min(room, self._head.room(_KEPT))
        self.total += len(data)
        if room > 0:
            self._head.push(stream, data[:room])
        if room < len(data):
            self._tail.push(stream, data[max(room, 0) :])
            self._skipped += self._tail.trim(self._tail_size)
        self._changed.set()

    def drain(self) -> None:
        """Takes in what has been written so far, whether or not the reader is ready."""
        for descriptor in list(self._sources):
            goal = self.total + _LARGE_PIPE
            while self.total < goal and self._pull(descriptor):
                pass

    def finish(self) -> None:
        """The shell has ended, and streaming ends with it."""
        self._release_held()
        self._finished = True
        self.detach()
        self._changed.set()

    def close(self) -> None:
        for descriptor in list(self._sources):
            self._drop(descriptor)
        self._release_held()

    def _release_held(self) -> None:
        for stream, masker in self._maskers.items():
            if held := masker.flush():
                self.add(stream, held)

    def _allowance(self) -> int:
        return self._limit - self._tail_size - self.total

    def _tail_is_due(self) -> bool:
        """Near the limit the tail is held back, since only the end shows what it will be."""
        return self._finished or self._allowance() > 0

    def _next(self) -> Chunk | None:
        if not self._head.chunks and self._tail_is_due():
            while self._tail.chunks:
                kept = self._tail.pop()
                self._head.push(kept.stream, kept.data, self._skipped)
                self._skipped = 0
        chunk = self._head.pop() if self._head.chunks else None
        if self._head.room(_KEPT) > 0:
            self._set_reading(True)
        return chunk

    def _pull(self, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, _READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:  # how a terminal says that it was closed
            data = b""
        if not data:
            self._drop(descriptor)
            return False
        if len(data) == _SMALL_PIPE:
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _LARGE_PIPE)
        stream = self._sources[descriptor]
        data = self._maskers[stream].feed(data) if self._maskers else data
        self.recent[stream] = (self.recent[stream] + data[-_RECENT:])[-_RECENT:]
        self.add(stream, data)
        if self.total > self._limit + _FLOOD:
            self._on_flood()
        if self._paced and self._head.room(_KEPT) <= 0:
            self._set_reading(False)
        return True

    def _set_reading(self, reading: bool) -> None:
        if reading != self._reading:
            self._reading = reading
            for descriptor in self._sources:
                if reading:
                    self._loop.add_reader(descriptor, self._pull, descriptor)
                else:
                    self._loop.remove_reader(descriptor)

    def _drop(self, descriptor: int) -> None:
        del self._sources[descriptor]
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
