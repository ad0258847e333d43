"""The life of one command, from its grants to the end of its last process."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress

from msgspec import Struct, structs

from ecluse.sandbox.access.mount import Kind
from ecluse.sandbox.access.session import Lease
from ecluse.sandbox.cell import Cell, StaleError
from ecluse.sandbox.covers import Cover
from ecluse.sandbox.family import Census, Family
from ecluse.sandbox.inside.enter import HIDE
from ecluse.sandbox.job import Job
from ecluse.sandbox.machine import Machine
from ecluse.sandbox.model import Bans, Blocked, Command, Level, Obstacle, SandboxError
from ecluse.sandbox.obstacles import explain, hidden_path, unless_banned
from ecluse.sandbox.planner import Guarded, Planner, spelled_for, uses_host_network
from ecluse.sandbox.site import Site
from ecluse.sandbox.workspace.guard import Guard
from ecluse.sandbox.workspace.suspects import Writer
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


class Surroundings(Struct, frozen=True):
    """The session, as it was when the command began."""

    machine: Machine
    workspace: str
    site: Site
    planner: Planner
    places: Places
    bans: Bans
    guard: Guard | None  # None where nothing in the workspace is hidden or protected
    keep_in: str
    report_later: Callable[[Blocked], None]


class Run:
    def __init__(self, job: Job, around: Surroundings) -> None:
        self.job = job
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._around = around
        self._command = job.command
        self._guarded: list[Guarded] = []
        self._writers: list[tuple[Guard, Writer]] = []
        self._cell: Cell | None = None
        self._upkeep: asyncio.Task[None] | None = None
        self._aborted = False

    async def live(self) -> None:
        """Whatever goes wrong, the caller is answered and no process is left."""
        job = self.job
        try:
            async with AsyncExitStack() as claims:
                await self._run_shell(claims)
                if self._cell is not None and job.alive:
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
            job.family.release()

    def abort(self) -> None:
        """Its session is closing."""
        self._aborted = True
        if self._cell is not None:
            self._cell.end("its session was closed")

    def tend(self, census: Census) -> None:
        """Called now and then while it runs."""
        job, cell = self.job, self._cell
        if cell is None or cell.jobs.get(job.family.tag) is None:
            return
        for guard, _ in self._writers:
            guard.note_still_running()
        # A process that another one has reaped ends without a word from the helper.
        if job.shell_ended.is_set() and not job.family.pids(census):
            cell.forget_if_gone(job)
        elif cell.view.level is Level.FULL and (self._upkeep is None or self._upkeep.done()):
            self._upkeep = asyncio.create_task(self._keep_covered(cell))

    async def _run_shell(self, claims: AsyncExitStack) -> None:
        job, site, grants = self.job, self._around.site, self._command.grants
        level = self._around.machine.level
        host_network = uses_host_network(grants, level, self._around.bans)
        async with AsyncExitStack() as granted:
            if self._command.preview:
                granted.push_async_callback(site.close)
            if not host_network:
                await site.open(level)
            lease = await granted.enter_async_context(
                site.access.lease(grants, job.family.pids, host_network)
            )
            self._guarded = await self._guards_for(lease)
            if (cell := await self._launch(lease, claims)) is None:
                return
            await job.shell_ended.wait()
            await self._deal_with_leftovers()
            await self._sweep()
        job.note(lease.refusals)
        job.note(self._obstacles(cell, lease))
        site.pool.share(cell)
        if grants.registries:  # overlays remember what they did not find in a cache
            site.pool.retire_all()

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
                guarded.append(Guarded(guard, spelled_for(mount, grants), mount.kind is Kind.WRITE))
        return guarded

    async def _launch(self, lease: Lease, claims: AsyncExitStack) -> Cell | None:
        """None if the caller has gone meanwhile."""
        for attempt in range(_ATTEMPTS - 1):
            with suppress(StaleError):
                return await self._try_to_launch(lease, claims, again=attempt > 0)
        return await self._try_to_launch(lease, claims, again=True)

    async def _try_to_launch(
        self, lease: Lease, claims: AsyncExitStack, again: bool
    ) -> Cell | None:
        job, command = self.job, self._command
        with ExitStack() as claim:
            cell, environment = await self._claim_cell(lease, claim, again)
            if self.started.cancelled():
                return None
            # An unconfined helper takes on its job's limits, and these grants leave a trace.
            is_marked = bool(command.grants.paths) or command.grants.rehearse_git
            cell.retired |= cell.view.level is Level.NONE or is_marked
            self._writers = [
                (each.guard, Writer(each.grants, each.lent, self._around.keep_in, self._report))
                for each in self._guarded
                if each.writable and not command.preview
            ]
            for guard, writer in self._writers:
                claim.enter_context(guard.watching(writer))
            await cell.run(job, {**environment, "PWD": command.cwd})
            claims.push(claim.pop_all())
        self._cell = cell
        claims.push_async_callback(self._leave, cell)
        if self._aborted or self.started.cancelled():
            job.stop()
        if not self.started.done():
            self.started.set_result(None)
        return cell

    async def _claim_cell(
        self, lease: Lease, claim: ExitStack, again: bool
    ) -> tuple[Cell, dict[str, str]]:
        """A sandbox that is ready for the command, and the command's environment."""
        around, command, guarded = self._around, self._command, self._guarded
        site, planner, places = around.site, around.planner, around.places
        if again:
            planner.forget()
        for each in guarded:
            await each.guard.refresh(thorough=again)
        view, environment = planner.view(command, site, lease, guarded, places)
        covers = planner.covers(command, view, guarded, places)
        alone = view.level is Level.NONE or (command.grants.beyond_workspace and not view.wide)
        cell = await site.pool.claim(view, covers, site.network, alone)
        claim.callback(site.pool.release, cell)
        if cell.is_new and guarded:  # the user may have changed something while it was made
            await guarded[0].guard.refresh()
            await cell.cover(planner.covers(command, view, guarded, places))
        return cell, environment

    async def _deal_with_leftovers(self) -> None:
        job = self.job
        if not job.alive:
            return
        job.family.measure(job.family.pids())
        if limit := job.family.limit_hit():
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

    def _obstacles(self, cell: Cell, lease: Lease) -> list[Blocked]:
        job = self.job
        found = [
            *map(hidden_path, sorted(job.opened_masks)),
            *explain(job.status, job.last_words(), self._command.cwd, cell.view, cell.covers),
        ]
        bans = self._around.bans
        # Of the network, the proxy has said it better, with the host's name.
        return [unless_banned(each, bans) for each in found if each.target or not lease.refusals]

    async def _leave(self, cell: Cell) -> None:
        if self.job.alive:
            await self.job.kill()
        if cell.view.level is Level.NONE:
            await cell.close()  # its helper is in the job's cgroup
        if self._upkeep is not None:
            await self._upkeep

    async def _sweep(self) -> None:
        for guard, writer in self._writers:
            await guard.sweep_after(writer)

    async def _keep_covered(self, cell: Cell) -> None:
        """Hides and protects what has appeared, or has been banned, since the command began."""
        around, guard = self._around, self._around.guard
        at_work = [
            job.family
            for job in cell.jobs.values()
            if job.command.grants.write_workspace and not job.shell_ended.is_set()
        ]
        try:
            if not at_work:
                if guard is not None:
                    await guard.refresh(patient=True)
                plan = self._command, cell.view, self._guarded, around.places
                await cell.cover(around.planner.covers(*plan))
            elif guard is not None:
                # What a shell may be making itself, such as a test's key, is not taken from it.
                new = {Cover(path, HIDE) for path in await guard.hidden_now()} - cell.covers
                await cell.cover([each for each in new if self._is_users(each.path, at_work)])
        except (SandboxError, OSError) as error:
            cell.end(f"its workspace could not be watched: {error}")

    def _is_users(self, secret: str, at_work: list[Family]) -> bool:
        is_granted = any(is_within(secret, path) for path in self._command.grants.secrets)
        return not (is_granted or any(family.may_have_written(secret) for family in at_work))

    def _report(self, blocked: Blocked) -> None:
        if self.job.outcome is None:
            self.job.note([blocked])
        else:
            self._around.report_later(blocked)


def _must_not_outlast(command: Command) -> bool:
    """The network is withdrawn from living processes. Mounts and variables cannot be."""
    offline = structs.replace(command.grants, hosts=(), host_ports=(), published_ports=())
    return bool(command.preview) or (offline.beyond_workspace and not offline.wide)


def _for_user(error: Exception) -> Exception:
    if isinstance(error, OSError):
        return SandboxError(f"the sandbox could not be made: {error}")
    return error
