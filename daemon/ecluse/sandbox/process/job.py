"""One running command, as its caller sees it and as its sandbox reports on it."""

import asyncio
import logging
import os
import signal
import termios
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress

from ecluse.api.jobs import Blocked, Chunk, Exec, Obstacle, Outcome, Stream
from ecluse.sandbox.model import Bans, Command, SandboxError
from ecluse.sandbox.obstacles import limit_shown_by, over_limit
from ecluse.sandbox.process.input import Input
from ecluse.sandbox.process.output import Output
from ecluse.sandbox.process.shell import Shell
from ecluse.sandbox.process.tree import ProcessTree
from ecluse.sandbox.writes.patches import PatchInProgress
from ecluse.sandbox.writes.space import DISK_FULL
from ecluse.sandbox.writes.watcher import WriteWatcher
from ecluse.text.terminal import visible

_log = logging.getLogger(__name__)
_MOST_BLOCKED, _MOST_EXECS = 100, 1000
_KILL_ROUNDS, _KILL_ROUND_SECONDS = 20, 0.01


class Job:
    def __init__(self, command: Command, tree: ProcessTree, bans: Bans) -> None:
        self.command = command
        self.tree = tree
        self.outcome: Outcome | None = None
        self.shell_ended = asyncio.Event()
        self.gone = asyncio.Event()
        self.writes: WriteWatcher | None = None
        self.patches: dict[int, PatchInProgress] = {}  # by process id
        self.opened_masks: set[str] = set()
        #: Ends the whole sandbox, when some of the job's processes cannot be caught one by one.
        self.last_resort: Callable[[], None] = lambda: None
        #: Is told the process and the words of each program that is about to start.
        self.on_exec: Callable[[int, tuple[str, ...]], None] | None = None
        self._bans = bans
        self._shell: Shell | None = None
        self._output = Output(command.limits.output, lambda: self.stop_at("output"), command.masked)
        self._input: Input | None = None
        self._code = -signal.SIGKILL
        self._wall_time = 0.0
        self._limit = ""
        self._blocked: dict[Blocked, None] = {}
        self._execs: list[Exec] = []
        self._concluded = asyncio.Event()
        self._killing: asyncio.Task[None] | None = None

    # For the caller

    @property
    def alive(self) -> bool:
        """Whether the shell, or anything that it left behind, still runs."""
        return not self.gone.is_set()

    def output(self) -> AsyncIterator[Chunk]:
        """Streams until the shell has ended. The command waits for a slow reader."""
        return self._output.chunks()

    def detach(self) -> None:
        """Lets the command run without a reader. The head and tail of its output are kept."""
        self._output.detach()

    def read(self) -> list[Chunk]:
        return self._output.take()

    async def has_output(self) -> None:
        """Returns once `read` would give something."""
        await self._output.unread()

    async def wait(self) -> Outcome:
        await self._concluded.wait()
        assert self.outcome is not None
        return self.outcome

    async def write(self, data: bytes) -> None:
        if self._input is None:
            raise SandboxError("the command was started without input")
        await self._input.write(data)

    def close_input(self) -> None:
        if self._input is not None:
            self._input.end()

    def resize(self, rows: int, columns: int) -> None:
        if self.command.terminal and self._input and self._input.descriptor is not None:
            termios.tcsetwinsize(self._input.descriptor, (rows, columns))

    def signal(self, number: int) -> None:
        """Signals each of its processes."""
        self.tree.signal(number)

    async def kill(self) -> None:
        self.stop()
        await self.gone.wait()

    # For the sandbox

    def open_files(self) -> tuple[list[str], dict[int, int]]:
        """The shell's arguments, and its descriptors by number, which the caller must close."""
        self.release()  # what an attempt in a stale sandbox left
        self._shell = Shell(self.command.text)
        files = self._shell.files
        if self.command.terminal is None:
            for number, stream in enumerate(Stream, start=1):
                ours, files[number] = os.pipe()
                self._output.attach(stream, ours)
            if self.command.stdin or self.command.interactive:
                files[0], ours = os.pipe()
                self._input = Input(ours)
        return self._shell.argv, files

    def started(self, terminal: int | None = None) -> None:
        if terminal is not None:
            self._output.attach(Stream.STDOUT, terminal)
            self._input = Input(os.dup(terminal))
        self._output.listen()
        if self._input is not None:
            self._input.offer(self.command.stdin)
            if terminal is None and not self.command.interactive:
                self._input.end()

    def ban_on(self, program: Exec) -> Blocked | None:
        """Any thread may call it."""
        try:
            rule = self._bans.on_exec(program)
        except Exception:
            _log.exception("checking a ban failed")
            rule = "Ecluse failed to check it against the bans."
        if rule is not None:
            name = os.path.basename(program.path)
            return Blocked(Obstacle.BAN, name, f"{name} was not started. {rule}")
        if self.command.preview and len(self._execs) < _MOST_EXECS:
            self._execs.append(Exec(program.path, program.real_path, program.argv, program.cwd))
        return None

    def refuse(self, blocked: Blocked) -> None:
        """A ban is also told in the output, and so is all that comes too late for the result."""
        if blocked in self._blocked or len(self._blocked) >= _MOST_BLOCKED:
            return  # a search along PATH tries it many times
        self.note([blocked])
        if blocked.obstacle is Obstacle.BAN or self.outcome is not None:
            stream = Stream.STDOUT if self.command.terminal else Stream.STDERR
            self._output.drain()
            self._output.add(stream, os.fsencode(f"ecluse: {visible(blocked.message)}\n"))

    def has_noted(self, target: str) -> bool:
        return any(blocked.target == target for blocked in self._blocked)

    def note(self, blocked: Iterable[Blocked]) -> None:
        for item in blocked:
            if len(self._blocked) < _MOST_BLOCKED:
                self._blocked[item] = None

    def stop_at(self, limit: str, reason: Blocked | None = None) -> None:
        if self._killing is None:
            self._limit = limit
            self.stop(reason or over_limit(limit, self.command.limits))

    def stop(self, reason: Blocked | None = None) -> None:
        """Starts to kill all of its processes."""
        if self._killing is not None or not self.alive:
            return
        if reason is not None:
            self.note([reason])
            if self.outcome is not None:  # too late for the result, but it can still be polled
                self._output.add(Stream.STDERR, os.fsencode(f"ecluse: {reason.message}\n"))
        self._killing = asyncio.create_task(self._kill_all())

    @property
    def is_stopping(self) -> bool:
        return self._killing is not None

    async def gone_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.gone.wait()
        return not self.alive

    def end_shell(self, code: int | None = None) -> None:
        """`code` is negative for a signal, and None if the shell went with its sandbox."""
        if not self.shell_ended.is_set():
            self._code = self._code if code is None else code
            self._wall_time = time.monotonic() - self.tree.started
            self.shell_ended.set()

    def last_words(self) -> dict[Stream, bytes]:
        """The end of each stream, once the shell has ended."""
        self._output.drain()
        return self._output.recent

    @property
    def status(self) -> int:
        return self._code if self._code >= 0 else 128 - self._code

    def conclude(self) -> None:
        limits = self.command.limits
        limit = self._limit or self.tree.kernel_limit_hit()
        limit = limit or limit_shown_by(self.status, self.last_words())
        if not limit and self._output.total > limits.output:
            limit = "output"
        if limit == "file_size" and self.writes and self.writes.space.has_limited:
            self.note([DISK_FULL])
        elif limit and not self._limit:
            self.note([over_limit(limit, limits)])
        self.outcome = Outcome(
            status=self.status,
            signal=max(-self._code, 0),
            limit=limit,
            wall_time=self._wall_time,
            cpu_time=self.tree.cpu_time,
            peak_memory=self.tree.peak_memory,
            cwd=self._final_cwd() or self.command.cwd,
            blocked=tuple(self._blocked),
            left_running=self.alive,
            execs=tuple(self._execs),
        )
        self._output.drain()
        self._output.finish()
        self._concluded.set()

    def release(self) -> None:
        """Closes what it holds, once its processes are gone or were never started."""
        self._output.drain()
        self._output.close()
        self._final_cwd()
        if self._input is not None:
            self._input.close()

    def _final_cwd(self) -> str | None:
        return self._shell.final_cwd() if self._shell else None

    async def _kill_all(self) -> None:
        for _ in range(_KILL_ROUNDS):
            self.tree.signal(signal.SIGKILL)
            if await self.gone_within(_KILL_ROUND_SECONDS):
                return
        self.last_resort()
