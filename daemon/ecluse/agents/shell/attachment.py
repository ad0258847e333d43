"""The daemon's end of a small client: it feeds a job from the client, and the client from a job."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from msgspec import structs

from ecluse.agents.shell import client
from ecluse.api.calls import ExecuteRequest, TerminalSize
from ecluse.api.errors import InvalidError, SessionError
from ecluse.api.jobs import Chunk, Stream
from ecluse.api.results import ExecuteEvent, Finished, Started
from ecluse.sandbox.model import SandboxError
from ecluse.sessions.operations.jobs import RecordedJob
from ecluse.sessions.session import Session
from ecluse.text.terminal import one_line

_KINDS = {Stream.STDOUT: client.STDOUT, Stream.STDERR: client.STDERR}
_LARGEST_FRAME = 2 << 20


class Attachment:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, streams: bytes
    ) -> None:
        self._reader, self._writer = reader, writer
        self._has_input, is_merged, rows, columns = map(int, streams.split())
        self._terminal = TerminalSize(rows, columns) if rows else None
        #: The client's two outputs are one file, so their order must be kept.
        self.is_merged = bool(is_merged) and not rows
        self.on_reply: Callable[[bytes], Awaitable[None]] | None = None
        self.finished: Finished | None = None
        self._job: RecordedJob | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def with_streams(self, call: ExecuteRequest) -> ExecuteRequest:
        return structs.replace(call, interactive=bool(self._has_input), terminal=self._terminal)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Cancels the block if the client ends first, which kills the command."""
        self._tasks.add(asyncio.create_task(self._listen(asyncio.current_task())))
        try:
            yield
        finally:
            for task in list(self._tasks):
                task.cancel()

    async def show(self, session: Session, event: ExecuteEvent) -> None:
        match event:
            case Chunk(stream, data, skipped):
                if skipped:
                    self.say(f"{skipped} bytes of output are left out here.")
                self.send(_KINDS[stream], data)
                await self._writer.drain()
            case Started(job_id):
                self._job = session.jobs[job_id]
                self.send(client.WANTS_INPUT)
            case Finished():
                self.finished = event

    def send(self, kind: bytes, data: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(client.frame(kind, data))

    def say(self, message: str) -> None:
        self.send(client.STDERR, _line(message))

    def end(self, status: int, *notes: str) -> None:
        self.send(client.EXIT, b"%d %b" % (status, b"".join(map(_line, notes))))

    async def _listen(self, serving: asyncio.Task[object] | None) -> None:
        with suppress(EOFError, ConnectionError, InvalidError, ValueError):
            while True:
                header = await self._reader.readexactly(client.HEADER)
                if (size := int.from_bytes(header[1:], "big")) > _LARGEST_FRAME:
                    break
                await self._handle(header[:1], await self._reader.readexactly(size))
        if serving:
            serving.cancel()

    async def _handle(self, kind: bytes, data: bytes) -> None:
        if kind == client.REPLY and self.on_reply:
            await self.on_reply(data)
        elif self._job is None:
            return
        elif kind == client.INPUT:  # aside, so that a signal gets past input that nothing reads
            task = asyncio.create_task(self._feed(self._job, data))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif kind == client.SIGNAL:
            await self._job.signal(int(data))
        elif kind == client.RESIZE:
            self._job.resize(TerminalSize(*map(int, data.split())))

    async def _feed(self, job: RecordedJob, data: bytes) -> None:
        with suppress(SandboxError, SessionError):  # it has ended, or closed its input
            await job.write(data, close=not data)
            if data:
                self.send(client.WANTS_INPUT)


def exit_status(finished: Finished) -> int:
    outcome = finished.outcome
    return client.TIMED_OUT if outcome.limit == "wall_time" else outcome.status


def _line(message: str) -> bytes:
    return f"ecluse: {one_line(message)}\n".encode()
