"""One warm sandbox: its helper process, its masks, and the jobs that run in it."""

import asyncio
import errno
import logging
import os
import signal
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress

from msgspec import structs

from ecluse.api.jobs import Blocked, Level, Obstacle
from ecluse.sandbox.inside import channel
from ecluse.sandbox.inside.enter import CLOSE, HIDE, NO_OVERLAY, PIN
from ecluse.sandbox.inside.seccomp import NEW_SOCKETS
from ecluse.sandbox.levels import kernel_version
from ecluse.sandbox.model import NoOverlayError, RefusedError, SandboxError
from ecluse.sandbox.mounts.masks import Mask
from ecluse.sandbox.mounts.scratch import Scratch
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.network.connections import Attempt
from ecluse.sandbox.network.namespace import NetworkNamespace
from ecluse.sandbox.network.unix_sockets import datagram_refusal
from ecluse.sandbox.process.children import Child, in_namespace
from ecluse.sandbox.process.job import Job
from ecluse.sandbox.process.launch import Launch
from ecluse.sandbox.process.listener import LATER, Listener
from ecluse.sandbox.process.notifications import EXECS, MOUNTS, HeldCall
from ecluse.sandbox.process.tree import tag_of
from ecluse.sandbox.writes.patches import PatchInProgress, applies_patches

_log = logging.getLogger(__name__)


class StaleError(SandboxError):
    """Nothing was started, and a new sandbox may do better."""


class Container:
    def __init__(self, view: View, scratch: Scratch) -> None:
        self.view = view
        self.masks: frozenset[Mask] = frozenset()
        #: The paths of the masks that withhold something.
        self.withheld: frozenset[str] = frozenset()
        self.jobs: dict[int, Job] = {}
        self.retired = False  # takes no more jobs
        self.is_new = True
        self.last_used = time.monotonic()
        self._launch = Launch(view, scratch)
        self._child: Child | None = None
        self._network: NetworkNamespace | None = None
        self._process = self._namespace = -1
        self._listener: Listener | None = None
        self._starting: tuple[Job, asyncio.Future[None]] | None = None
        self._turn = asyncio.Lock()
        self._repairs: set[asyncio.Task[None]] = set()
        self._closing: asyncio.Task[str] | None = None
        self._loop = asyncio.get_running_loop()

    async def open(self, network: NetworkNamespace | None) -> None:
        self._network = network
        self._child = self._launch.start(network)
        message, handles = await self._child.receive()
        if not message:
            failure = await self.close()
            kind = NoOverlayError if failure.startswith(NO_OVERLAY) else StaleError
            raise kind(f"the sandbox could not be made: {failure}")
        self._process, self._namespace, *calls = handles
        if calls:
            self._listener = Listener(calls[0], self._judge, self._between_calls)
            self._listener.start()
        self._loop.add_reader(self._child.channel, self._on_message, self._child)
        self._send(("expect", self._launch.movable, []))

    async def mask(self, masks: Collection[Mask], again: bool = False) -> None:
        """Running jobs are paused meanwhile. If it fails, they are ended."""
        async with self._turn:
            missing = sorted(masks if again else set(masks) - self.masks)
            if self._closing or not (missing or again):
                return
            self._send(("pause",))
            plain = list(map(structs.astuple, missing))
            try:
                await in_namespace(
                    self._namespace, "cover", plain, as_owner=self.view.has_user_namespace
                )
            except (SandboxError, OSError) as error:
                self.end(f"a path could not be kept hidden or protected: {error}")
                raise StaleError(f"the sandbox could not be made: {error}") from error
            self.masks |= frozenset(missing)
            hidden = [mask.path for mask in missing if mask.how in (HIDE, CLOSE)]
            self.withheld |= frozenset(hidden)
            self._send(("expect", [mask.path for mask in missing if mask.how != PIN], hidden))

    def pause(self) -> None:
        """Stops its jobs until `mask` or `resume` is done. Any thread may call it."""
        with suppress(OSError):
            self._send(("pause",))

    async def resume(self) -> None:
        async with self._turn:
            self._send(("expect", [], []))

    async def run(self, job: Job, environment: dict[str, str]) -> None:
        async with self._turn:
            if self._closing or self._child is None:
                raise StaleError("the sandbox ended before the command began")
            if self._listener is None:
                job.tree.start(self._child.pid, None, is_member=False)
            argv, files = job.open_files()
            started = self._loop.create_future()
            self._starting = job, started
            try:
                request = job.tree.tag, argv, environment, job.command.cwd, job.command.terminal
                self._send(("run", *request, list(files)), list(files.values()))
            finally:
                while files:
                    os.close(files.popitem()[1])
            await started

    def forget_if_gone(self, job: Job) -> None:
        """Only the helper knows for sure, and only of the last job: a count can miss a fork."""
        if len(self.jobs) > 1 and not (job.tree.pids() or job.tree.pids()):
            self._forget(job)

    def end(self, reason: str = "") -> None:
        """Starts to close. The jobs that are still running are told why."""
        if self._closing is None:
            self.retired = True
            for job in self.jobs.values() if reason else ():
                job.stop(Blocked(Obstacle.STOPPED, "", f"The command was stopped: {reason}."))
            self._closing = self._loop.create_task(self._close())

    async def close(self) -> str:
        """Returns once its processes are gone, with the helper's last words."""
        self.end()
        assert self._closing is not None
        return await asyncio.shield(self._closing)

    def _send(self, message: channel.Message, descriptors: Sequence[int] = ()) -> None:
        if self._child is not None and self._closing is None:
            self._child.send(message, descriptors)

    def _on_message(self, child: Child) -> None:
        message, descriptors = channel.receive(child.channel)
        match message:
            case ("started",) | ("stale",) | ("failed", _):
                self._on_start(message, descriptors)
            case ("ended", processes, occupied, opened):
                self._count_ended(processes, opened)
                self._forget_ended(occupied)
            case ("exposed", paths):
                repair = self._loop.create_task(self._repair(set(paths)))
                self._repairs.add(repair)
                repair.add_done_callback(self._repairs.discard)
            case _:
                self._loop.remove_reader(child.channel)
                self.end("its sandbox ended")

    def _on_start(self, message: channel.Message, terminal: list[int]) -> None:
        if self._starting is None:
            return
        job, started = self._starting
        if message[0] == "started":  # first, so that the listener finds it all the time
            self.jobs[job.tree.tag], self.is_new = job, False
        self._starting = None
        if message[0] == "started":
            job.last_resort = lambda: self.end("another command in its sandbox would not stop")
            job.started(*terminal)
            started.set_result(None)
        elif message[0] == "stale":
            self.retired = True
            started.set_exception(StaleError("the sandbox's mounts keep changing"))
        else:
            started.set_exception(SandboxError(f"the command could not be started: {message[1]}"))

    def _count_ended(
        self, processes: list[tuple[int, int | None, float, int]], opened: list[str]
    ) -> None:
        for tag, code, cpu_time, peak_memory in processes:
            if job := self.jobs.get(tag):
                job.tree.count_reaped(cpu_time, peak_memory)
                job.opened_masks.update(opened)
                if code is not None:
                    job.end_shell(code)

    def _forget_ended(self, occupied: bool) -> None:
        for job in list(self.jobs.values()):
            if not occupied:
                self._forget(job)
            elif job.shell_ended.is_set():
                self.forget_if_gone(job)

    def _forget(self, job: Job) -> None:
        self.jobs.pop(job.tree.tag, None)
        self.last_used = time.monotonic()
        job.end_shell()
        job.gone.set()

    async def _repair(self, paths: set[str]) -> None:
        masks = [mask for mask in self.masks if mask.path in paths and mask.how != PIN]
        if lost := paths - {mask.path for mask in masks}:
            self.end(f"{min(lost)} was moved from under it")
        with suppress(StaleError):
            await self.mask(masks, again=True)

    def _judge(self, held: HeldCall) -> int | None:
        """This and what it calls run in the listener's thread."""
        if held.name in MOUNTS:
            assert self._listener is not None
            self._listener.reader.has_own_mounts = True
            # An overlay would write to its upper folder with no call that can be held.
            kind = held.name == "mount" and held.arguments[2] and held.string(held.arguments[2])
            return errno.EPERM if kind == "overlay" else None
        if held.name == "connect":
            return self._judge_connect(held)
        tag = tag_of(held.pid)
        if (job := self._job_of(tag)) is None:
            return self._judge_untagged(held, tag)
        try:
            if held.name in NEW_SOCKETS:
                return self._judge_datagrams(job)
            return (
                self._judge_exec(job, held) if held.name in EXECS else self._judge_write(job, held)
            )
        except RefusedError as refusal:
            if refusal.blocked is None:
                return refusal.code
            self._loop.call_soon_threadsafe(self._refuse, job, held, refusal.code, refusal.blocked)
            return LATER

    def _judge_connect(self, held: HeldCall) -> int:
        """The call never goes ahead itself. Only one that must wait or leave goes to the loop."""
        with ExitStack() as opened:
            attempt = opened.enter_context(closing(Attempt(held.connection())))
            attempt.begin()
            if attempt.is_settled:
                return attempt.error
            self._loop.call_soon_threadsafe(self._start_connecting, held, attempt)
            opened.pop_all()
        return LATER

    def _judge_datagrams(self, job: Job) -> int | None:
        places_of = self.view.places_of
        if refusal := datagram_refusal(lambda p: any(places_of(p)), job.command.grants.sockets):
            raise RefusedError(errno.EACCES, refusal)
        return None

    def _judge_untagged(self, held: HeldCall, tag: int) -> int | None:
        """It is the helper, or a job's shell as it starts."""
        if tag != tag_of(os.getpid()):
            return errno.EPERM
        if held.name not in EXECS:
            return None
        return self._limit(starting[0], held.pid) if (starting := self._starting) else errno.EPERM

    def _judge_exec(self, job: Job, held: HeldCall) -> int | None:
        if job.writes is not None:
            job.writes.catch_up(held)
        if held.starts_nothing():
            return errno.ENOENT  # not left to the kernel, since the file may appear meanwhile
        if refusal := job.ban_on(program := held.program()):
            raise RefusedError(errno.EPERM, refusal)
        if applies_patches(program.argv):
            job.patches[held.pid] = PatchInProgress(job.command, self.view)
        elif job.patches:
            job.patches.pop(held.pid, None)
        if job.on_exec:
            job.on_exec(held.pid, program.argv)
        return None

    def _judge_write(self, job: Job, held: HeldCall) -> int | None:
        assert job.writes is not None and self._listener is not None
        patch = job.patches.get(held.pid)
        answer = patch.judge(held, job.writes.judge) if patch else job.writes.judge(held)
        if not callable(answer):
            return answer
        error, descriptor = answer()
        if descriptor is None:
            return error
        try:
            self._listener.answer_with(held, descriptor)
        finally:
            os.close(descriptor)
        return LATER

    def _between_calls(self, is_urgent: Callable[[], bool]) -> bool:
        watchers = [job.writes for job in self.jobs.copy().values() if job.writes]
        return any([each.settle(is_urgent) for each in watchers]) or bool(self._starting)  # noqa: C419

    def _refuse(self, job: Job, held: HeldCall, error: int, blocked: Blocked) -> None:
        """The job hears of it first, so that the reason comes before the program's own error."""
        job.refuse(blocked)
        self._answer(held, error)

    def _answer(self, held: HeldCall, error: int) -> None:
        if self._listener is not None and self._closing is None:
            self._listener.answer(held, error)

    def _start_connecting(self, held: HeldCall, attempt: Attempt) -> None:
        connecting = self._loop.create_task(self._connect(held, attempt))
        self._repairs.add(connecting)
        connecting.add_done_callback(self._repairs.discard)

    async def _connect(self, held: HeldCall, attempt: Attempt) -> None:
        error = errno.EPERM
        try:
            if self._network is not None:
                error = await self._network.on_connect(attempt)
        except OSError as failure:
            error = failure.errno or error
        finally:
            attempt.close()
            self._answer(held, error)

    def _job_of(self, tag: int) -> Job | None:
        starting = self._starting
        return starting[0] if starting and starting[0].tree.tag == tag else self.jobs.get(tag)

    def _limit(self, job: Job, shell: int) -> int | None:
        # From Linux 5.14 the kernel counts tasks for each user namespace.
        counted = self.view.has_user_namespace and kernel_version() >= (5, 14)
        others = 1 + sum(max(each.tree.tasks, 1) for each in self.jobs.copy().values())
        try:
            job.tree.start(shell, others if counted else None)
        except OSError as error:
            _log.error("a command's limits could not be set: %s", error)
            return error.errno or errno.EPERM
        return None

    async def _close(self) -> str:
        failure = ""
        if self._child is not None:
            self._loop.remove_reader(self._child.channel)
            if self._process >= 0 and self.view.level is Level.FULL:
                with suppress(ProcessLookupError):  # with it goes its PID namespace
                    signal.pidfd_send_signal(self._process, signal.SIGKILL)
            failure = await self._child.end(patience=5)
        jobs = list(self.jobs.values())
        if self._starting is not None:
            # Its shell is let go only after it has been limited. Before that, nothing ran.
            (job, started), self._starting = self._starting, None
            kind = SandboxError if job.tree.has_started else StaleError
            started.set_exception(kind(f"the sandbox ended as the command began: {failure}"))
            jobs += [job] if job.tree.has_started else []
        for job in jobs:
            await job.tree.kill_orphans()
            self._forget(job)
        if self._listener is not None:
            await asyncio.to_thread(self._listener.close)
        await self._release()
        return failure

    async def _release(self) -> None:
        for descriptor in {self._process, self._namespace} - {-1}:
            os.close(descriptor)
        await self._launch.clear_up()
