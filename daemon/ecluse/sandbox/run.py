"""The life of one command, from its grants to the end of its last process."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress

from msgspec import Struct, structs

from ecluse.api.jobs import Blocked, Level, Obstacle
from ecluse.sandbox.access import Lease
from ecluse.sandbox.inside.enter import HIDE
from ecluse.sandbox.machine import Machine
from ecluse.sandbox.model import Bans, Command, SandboxError
from ecluse.sandbox.mounts.masks import Mask
from ecluse.sandbox.mounts.mount import MountKind
from ecluse.sandbox.mounts.planner import Guarded, Planner, spelled_for, uses_host_network
from ecluse.sandbox.obstacles import explain, hidden_path, lacked, unless_banned
from ecluse.sandbox.process.container import Container, StaleError
from ecluse.sandbox.process.job import Job
from ecluse.sandbox.process.tree import Census, ProcessTree
from ecluse.sandbox.protection.guard import Guard
from ecluse.sandbox.protection.planted import Writer
from ecluse.sandbox.resources import SessionResources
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
    guard: Guard | None  # None where nothing in the workspace is hidden or protected
    keep_in: str
    report_later: Callable[[Blocked], None]


class Run:
    def __init__(self, job: Job, around: RunContext) -> None:
        self.job = job
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._around = around
        self._command = job.command
        self._guarded: list[Guarded] = []
        self._writers: list[tuple[Guard, Writer]] = []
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
                    await self._sweep()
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
        for guard, _ in self._writers:
            guard.note_still_running()
        # A process that another one has reaped ends without a word from the helper.
        if job.shell_ended.is_set() and not job.tree.pids(census):
            container.forget_if_gone(job)
        elif container.view.level is Level.FULL and (self._upkeep is None or self._upkeep.done()):
            self._upkeep = asyncio.create_task(self._keep_masked(container))

    async def _run_shell(self, claims: AsyncExitStack) -> None:
        job, resources, grants = self.job, self._around.resources, self._command.grants
        level = self._around.machine.level
        host_network = uses_host_network(grants, level, self._around.bans)
        async with AsyncExitStack() as granted:
            if self._command.preview:
                granted.push_async_callback(resources.close)
            if not host_network:
                await resources.open(level)
            lease = await granted.enter_async_context(
                resources.access.lease(grants, job.tree.pids, host_network, self._command.ask)
            )
            self._guarded = await self._guards_for(lease)
            if (container := await self._launch(lease, claims)) is None:
                return
            await job.shell_ended.wait()
            await self._deal_with_leftovers()
            await self._sweep()
            if grants.lasting and job.alive:  # what it left running keeps its ports and hosts
                claims.push_async_exit(granted.pop_all())
        job.note(lease.refusals)
        job.note(self._obstacles(container, lease))
        if self._command.beside is None:
            resources.pool.share(container)
        if grants.registries:  # overlays remember what they did not find in a cache
            resources.pool.retire_all()

    async def _guards_for(self, lease: Lease) -> list[Guarded]:
        around, grants = self._around, self._command.grants
        if around.guard is None:
            return []
        self.job.note(await around.guard.recover())
        lent: tuple[str, ...] = ()
        if grants.change_git and not grants.shared_with:  # a checkout must be able to finish
            await around.guard.refresh()
            lent = tuple(await asyncio.to_thread(around.guard.survey.committed_protected))
        guarded = [Guarded(around.guard, grants, grants.write_workspace or grants.change_git, lent)]
        for mount in lease.mounts if grants.beyond_workspace else ():
            if mount.screened and mount.source != around.workspace:
                guard = around.machine.guard_once(mount.source, around.workspace, around.places)
                guarded.append(
                    Guarded(guard, spelled_for(mount, grants), mount.kind is MountKind.WRITE)
                )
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
            self._writers = [
                (each.guard, Writer(each.grants, each.lent, self._around.keep_in, self._report))
                for each in self._guarded
                if each.writable and not command.preview
            ]
            for guard, writer in self._writers:
                claim.enter_context(guard.watching(writer))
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
        for each in guarded:
            await each.guard.refresh(thorough=again)
        view, environment = planner.view(command, resources, lease, guarded, places)
        masks = planner.masks(command, view, guarded, places)
        alone = view.level is Level.NONE or (command.grants.ends_with_command and not view.wide)
        joined = command.beside and resources.pool.join(command.beside.tag)
        if command.beside and not joined:  # that job has ended, so it needs its own masks
            self._command = structs.replace(command, beside=None)
            return await self._claim_container(lease, claim, again)
        container = joined or await resources.pool.claim(view, masks, resources.network, alone)
        claim.callback(resources.pool.release, container)
        if container.is_new and guarded:  # the user may have changed something while it was made
            await guarded[0].guard.refresh()
            await container.mask(planner.masks(command, view, guarded, places))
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

    def _obstacles(self, container: Container, lease: Lease) -> list[Blocked]:
        job = self.job
        found = [
            *map(hidden_path, sorted(job.opened_masks)),
            *explain(
                job.status, job.last_words(), self._command.cwd, container.view, container.masks
            ),
            *lacked(job.status, job.last_words(), self._command.text, lease.withheld),
        ]
        bans = self._around.bans
        # Of the network, the proxy has said it better, with the host's name.
        return [unless_banned(each, bans) for each in found if each.target or not lease.refusals]

    async def _leave(self, container: Container) -> None:
        if self.job.alive:
            await self.job.kill()
        if container.view.level is Level.NONE:
            await container.close()  # its helper is in the job's cgroup
        if self._upkeep is not None:
            await self._upkeep

    async def _sweep(self) -> None:
        for guard, writer in self._writers:
            await guard.sweep_after(writer)

    async def _keep_masked(self, container: Container) -> None:
        """Hides and protects what has appeared, or has been banned, since the command began."""
        around, guard = self._around, self._around.guard
        at_work = [
            job.tree
            for job in container.jobs.values()
            if job.command.grants.write_workspace and not job.shell_ended.is_set()
        ]
        try:
            if not at_work:
                if guard is not None:
                    await guard.refresh(patient=True)
                plan = self._command, container.view, self._guarded, around.places
                await container.mask(around.planner.masks(*plan))
            elif guard is not None:
                # What a shell may be making itself, such as a test's key, is not taken from it.
                new = {Mask(path, HIDE) for path in await guard.hidden_now()} - container.masks
                await container.mask([each for each in new if self._is_users(each.path, at_work)])
        except (SandboxError, OSError) as error:
            container.end(f"its workspace could not be watched: {error}")

    def _is_users(self, secret: str, at_work: list[ProcessTree]) -> bool:
        is_granted = any(is_within(secret, path) for path in self._command.grants.secrets)
        return not (is_granted or any(tree.may_have_written(secret) for tree in at_work))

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
