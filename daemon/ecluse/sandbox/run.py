"""The life of one command, from its grants to the end of its last process."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import partial

from msgspec import Struct, structs

from ecluse.api.jobs import Blocked, Level, Obstacle, Stream
from ecluse.sandbox.access import Lease
from ecluse.sandbox.machine import Machine
from ecluse.sandbox.model import Bans, Command, Guarded, SandboxError
from ecluse.sandbox.mounts.masks import Mask
from ecluse.sandbox.mounts.planner import Planner, spelled_for, uses_host_network
from ecluse.sandbox.mounts.view import View
from ecluse.sandbox.obstacles import (
    explain,
    failed_to_write,
    hidden_path,
    lacked,
    left_out_of_git,
    unless_banned,
)
from ecluse.sandbox.process.container import Container, StaleError
from ecluse.sandbox.process.job import Job
from ecluse.sandbox.process.tree import Census
from ecluse.sandbox.process.upkeep import keep_masked
from ecluse.sandbox.resources import SessionResources
from ecluse.sandbox.writes.folders import Surroundings
from ecluse.sandbox.writes.memory import WriteMemory
from ecluse.sandbox.writes.space import DISK_FULL
from ecluse.sandbox.writes.watcher import WriteWatcher
from ecluse.threads import here_or_in_thread
from ecluse.workspace.model import Workspace
from ecluse.workspace.survey import Survey
from ecluse_classifiers.places import Places, is_within

_ATTEMPTS = 3
#: How long processes that the shell left get to finish by themselves, as `>(tee log)` does.
_SETTLE_SECONDS = 0.03
_TERMINATE_SECONDS = 0.3
_LEFTOVERS_ENDED = Blocked(
    Obstacle.STOPPED,
    "",
    "The processes that the command left running were ended with its grants. "
    "Start them in a command of their own, or run this one in the background.",
)


class RunContext(Struct, frozen=True):
    """The session, as it was when the command began."""

    machine: Machine
    workspace: str
    resources: SessionResources
    planner: Planner
    places: Places
    bans: Bans
    model: Workspace
    memory: WriteMemory
    report_later: Callable[[Blocked], None]


class Run:
    def __init__(self, job: Job, around: RunContext) -> None:
        self.job = job
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._around = around
        self._command = job.command
        self._guarded: list[Guarded] = []
        self._container: Container | None = None
        self._upkeep: asyncio.Task[None] | None = None
        self._aborted = False

    async def live(self) -> None:
        """Whatever goes wrong, the caller is answered and no process is left."""
        job = self.job
        try:
            async with AsyncExitStack() as claims:
                await self._run_shell(claims)
                if self._container is not None and job.alive:
                    job.conclude()
                    await job.gone.wait()
                    await self._finish_writes()
        except Exception as error:
            if not self.started.done():
                self.started.set_exception(_for_user(error))
            self._report(Blocked(Obstacle.STOPPED, "", f"The sandbox failed: {error}"))
        finally:
            if job.outcome is None:
                job.conclude()
            job.release()
            job.tree.release()

    def abort(self) -> None:
        """Its session is closing."""
        self._aborted = True
        if self._container is not None:
            self._container.end("its session was closed")

    def check(self, census: Census) -> None:
        """Called now and then while it runs."""
        job, container = self.job, self._container
        if container is None or container.jobs.get(job.tree.tag) is None:
            return
        if job.writes and job.writes.last_write and job.writes.space.is_filled_by(job.tree.written):
            job.stop(DISK_FULL)
        # A process that another one has reaped ends without a word from the helper.
        if job.shell_ended.is_set() and not job.tree.pids(census):
            container.forget_if_gone(job)
        elif container.view.level is Level.FULL and self._upkeep is None:
            masks = partial(self._masks_now, container.view, at_once=False)
            model = self._around.model if self._guarded else None
            self._upkeep = asyncio.create_task(keep_masked(container, job, model, masks))

    async def _run_shell(self, claims: AsyncExitStack) -> None:
        job, resources, grants = self.job, self._around.resources, self._command.grants
        level = self._around.machine.level
        host_network = uses_host_network(grants, level, self._around.bans)
        async with AsyncExitStack() as granted:
            if self._command.preview:
                granted.push_async_callback(resources.close)
            if not host_network:
                await resources.open(level)
            claims.enter_context(await resources.access.following_links(grants))
            lease = await granted.enter_async_context(
                resources.access.lease(grants, job.tree.pids, host_network, self._command.ask)
            )
            self._guarded = self._guards_for(lease)
            job.on_exec = lease.install.note_exec if lease.install else None
            if (container := await self._launch(lease, claims)) is None:
                return
            await job.shell_ended.wait()
            await self._deal_with_leftovers()
            if not job.alive:
                await self._finish_writes()
            if grants.lasting and job.alive:  # what it left running keeps its ports and hosts
                claims.push_async_exit(granted.pop_all())
        job.note(lease.refusals)
        job.note(
            await here_or_in_thread(partial(self._obstacles, container, lease, job.last_words()))
        )
        if self._command.beside is None:
            resources.pool.share(container)
        if grants.registries:  # overlays remember what they did not find in a cache
            resources.pool.retire_all()

    def _guards_for(self, lease: Lease) -> list[Guarded]:
        """The folders in which secrets are hidden and paths protected, the workspace first."""
        around, grants = self._around, self._command.grants
        if grants.wide or grants.unconfined:
            return []
        guarded = [Guarded(around.model, grants, Survey(around.workspace))]
        for mount in lease.mounts if grants.beyond_workspace else ():
            if mount.screened and mount.source != around.workspace:
                if mount.source in grants.lasting_paths:
                    model = around.machine.model_beside(mount.source, around.model)
                else:
                    model = around.machine.model_once(mount.source, around.workspace, around.places)
                guarded.append(Guarded(model, spelled_for(mount, grants), Survey(mount.source)))
        return guarded

    async def _launch(self, lease: Lease, claims: AsyncExitStack) -> Container | None:
        """None if the caller has gone meanwhile."""
        for attempt in range(_ATTEMPTS - 1):
            with suppress(StaleError):
                return await self._try_to_launch(lease, claims, again=attempt > 0)
        return await self._try_to_launch(lease, claims, again=True)

    async def _try_to_launch(
        self, lease: Lease, claims: AsyncExitStack, again: bool
    ) -> Container | None:
        job, command = self.job, self._command
        with ExitStack() as claim:
            container, environment = await self._claim_container(lease, claim, again)
            if self.started.cancelled():
                return None
            # An unconfined helper takes on its job's limits, and these grants leave a trace.
            grants = command.grants
            is_marked = (bool(grants.paths) and not grants.lasting) or grants.rehearse_git
            container.retired |= container.view.level is Level.NONE or is_marked
            if container.view.level is not Level.NONE:
                job.writes = WriteWatcher(command, self._surroundings(container))
            await container.run(job, {**environment, "PWD": command.cwd})
            claims.push(claim.pop_all())
        self._container = container
        claims.push_async_callback(self._leave, container)
        if self._aborted or self.started.cancelled():
            job.stop()
        if not self.started.done():
            self.started.set_result(None)
        return container

    async def _claim_container(
        self, lease: Lease, claim: ExitStack, again: bool
    ) -> tuple[Container, dict[str, str]]:
        """A sandbox that is ready for the command, and the command's environment."""
        around, command, guarded = self._around, self._command, self._guarded
        resources, planner, places = around.resources, around.planner, around.places
        if again:
            planner.forget()
            resources.pool.retire_idle()  # what has spoilt one has often spoilt them all

        def plan() -> tuple[View, dict[str, str], frozenset[Mask]]:
            self._survey(guarded)
            view, environment = planner.view(command, resources, lease, guarded, places)
            return view, environment, planner.masks(command, view, guarded, places)

        view, environment, masks = await here_or_in_thread(plan)
        alone = view.level is Level.NONE or (command.grants.ends_with_command and not view.wide)
        joined = command.beside and resources.pool.join(command.beside.tag)
        if command.beside and not joined:  # that job has ended, so it needs its own masks
            self._command = structs.replace(command, beside=None)
            return await self._claim_container(lease, claim, again)
        container = joined or await resources.pool.claim(view, masks, resources.network, alone)
        claim.callback(resources.pool.release, container)
        if container.is_new and guarded:  # the user may have changed something while it was made
            await container.mask(await here_or_in_thread(partial(self._masks_now, view)))
        return container, environment

    async def _deal_with_leftovers(self) -> None:
        job = self.job
        if not job.alive:
            return
        job.tree.measure(job.tree.pids())
        if limit := job.tree.limit_hit():
            job.stop_at(limit)
        if await job.gone_within(_SETTLE_SECONDS):
            return
        if not job.is_stopping and _must_not_outlast(self._command):
            job.note([_LEFTOVERS_ENDED])
            job.signal(signal.SIGTERM)  # so that git removes its lock files
            await job.gone_within(_TERMINATE_SECONDS)
            job.stop()
        if job.is_stopping:
            await job.gone.wait()

    def _obstacles(
        self, container: Container, lease: Lease, words: dict[Stream, bytes]
    ) -> list[Blocked]:
        job = self.job
        # Looking up a user opens /etc/shadow. A program that needs such a file says so.
        opened = [p for p in job.opened_masks if not is_within(p, "/etc")]
        found = [
            *map(hidden_path, sorted(opened)),
            *(each for one in self._guarded[:1] for each in left_out_of_git(one.grants, one.own)),
            *explain(job.status, words, self._command.cwd, container.view, container.masks),
            *(job.writes.read_only() if job.writes and failed_to_write(words) else ()),
            *lacked(job.status, words, self._command.text, lease.withheld),
        ]
        bans, found = self._around.bans, [each for each in found if not job.has_noted(each.target)]
        # Of the network, the proxy has said it better, with the host's name.
        return [unless_banned(each, bans) for each in found if each.target or not lease.refusals]

    async def _leave(self, container: Container) -> None:
        if self.job.alive:
            await self.job.kill()
        if container.view.level is Level.NONE:
            await container.close()  # its helper is in the job's cgroup
        if self._upkeep is not None:
            self._upkeep.cancel()
            await asyncio.wait([self._upkeep])

    def _survey(self, guarded: list[Guarded], at_once: bool = True) -> None:
        for each in guarded:
            each.survey = each.model.survey(at_once)
            # After the survey, since a file is known as the code's own before it is made.
            making = self.job.writes.making() if self.job.writes else ()
            each.own = (*self._around.memory.own_secrets(), *making)

    def _masks_now(self, view: View, at_once: bool = True) -> frozenset[Mask]:
        around = self._around
        self._survey(self._guarded[:1], at_once)
        return around.planner.masks(self._command, view, self._guarded, around.places)

    def _surroundings(self, container: Container) -> Surroundings:
        around, job, loop = self._around, self.job, asyncio.get_running_loop()
        return Surroundings(
            container.view,
            around.model,
            [structs.replace(each) for each in self._guarded],
            around.bans,
            around.memory,
            around.resources.scratch.folder,
            lambda: container.withheld,
            job.tree.pids,
            lambda blocked: loop.call_soon_threadsafe(self._stop_for, blocked),
        )

    def _stop_for(self, blocked: Blocked) -> None:
        self._report(blocked)
        self.job.stop()

    async def _finish_writes(self) -> None:
        """Its processes are gone."""
        if (writes := self.job.writes) and writes.needs_finishing:
            for blocked in await asyncio.to_thread(writes.finish):
                self._report(blocked)

    def _report(self, blocked: Blocked) -> None:
        if self.job.outcome is None:
            self.job.note([blocked])
        else:
            self._around.report_later(blocked)


def _must_not_outlast(command: Command) -> bool:
    """The network is withdrawn from living processes. Mounts and variables cannot be."""
    offline = structs.replace(command.grants, hosts=(), host_ports=(), published_ports=())
    return bool(command.preview) or (offline.ends_with_command and not offline.wide)


def _for_user(error: Exception) -> Exception:
    if isinstance(error, OSError):
        return SandboxError(f"the sandbox could not be made: {error}")
    return error
