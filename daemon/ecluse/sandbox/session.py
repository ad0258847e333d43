"""The sandbox of one session."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

from ecluse.api.jobs import Blocked, Level
from ecluse.limits import Limits
from ecluse.sandbox.machine import Machine, inode_of
from ecluse.sandbox.model import Bans, Command, NoOverlayError, SandboxError, TooManyCommandsError
from ecluse.sandbox.mounts.planner import Planner
from ecluse.sandbox.process.job import Job
from ecluse.sandbox.process.tree import Census, ProcessTree
from ecluse.sandbox.process.watchdog import enforce
from ecluse.sandbox.resources import SessionResources
from ecluse.sandbox.run import Run, RunContext
from ecluse.workspace.model import Workspace
from ecluse_classifiers.places import Places

_MOST_UNREPORTED = 100


class Sandbox:
    """`folder` is the session's own. Assign `places` and `limits` when the policy changes."""

    def __init__(
        self,
        machine: Machine,
        workspace: str,
        folder: str,
        environment: Mapping[str, str],
        places: Places,
        bans: Bans,
        limits: Limits,
    ) -> None:
        self.places = places
        self.limits = limits
        self._machine = machine
        self.workspace = workspace
        self._environment = environment
        self.bans = bans
        self.folder = os.path.realpath(folder)
        self._resources = self._new_resources(
            self.folder, machine.layers_for(workspace), machine.state_folders(workspace)
        )
        self._planner = Planner(machine.level, workspace, bans)
        self._shown: tuple[Places, int] | None = None
        self._runs: dict[Run, asyncio.Task[None]] = {}
        self._unreported: list[Blocked] = []
        self._closed = False
        #: Until a command has had a grant of its own, or anyone has been told where its /tmp is.
        self._is_plain = machine.level is Level.FULL

    @property
    def model(self) -> Workspace:
        return self._machine.model(self.workspace, self.places, self._environment)

    @property
    def scratch(self) -> str:
        """Where the session's /tmp really is."""
        self._is_plain = False
        if not os.path.isdir(self._resources.scratch.tmp):
            try:
                self._resources.scratch.create()
            except OSError as error:
                raise SandboxError(f"the session's /tmp could not be made: {error}") from error
        return self._resources.scratch.tmp

    async def start(self, command: Command) -> Job:
        """Raises SandboxError if nothing was started."""
        self._check(command)
        self._is_plain &= not command.grants.ends_with_command
        run = self._begin(command)
        try:
            await run.started
        except asyncio.CancelledError:
            run.job.detach()
            if run.job.tree.has_started:
                run.job.stop()
            raise
        run.job.note(self._unreported)
        self._unreported.clear()
        return run.job

    def publishing(self, port: int, host_port: int) -> AbstractAsyncContextManager[int]:
        """Lets the host reach one of the session's ports. Gives the host's port."""
        self._is_plain = False
        return self._resources.access.publishing(port, host_port)

    def is_as_new(self) -> bool:
        """Whether nothing runs in it, and no command has left a trace outside the workspace."""
        is_busy = self._closed or self._unreported or any(run.job.alive for run in self._runs)
        return self._is_plain and not is_busy and self._resources.scratch.is_as_new()

    async def close(self) -> None:
        """Returns when every process of the session is gone."""
        if self._closed:
            return
        self._closed = True
        for run in self._runs:
            run.abort()
        await self._resources.pool.close()
        if self._runs:
            await asyncio.wait(self._runs.values())
        await self._resources.close()

    def _check(self, command: Command) -> None:
        level, grants = self._machine.level, command.grants
        if self._closed:
            raise SandboxError("the session is closed")
        if "\0" in command.text:
            raise SandboxError("the command holds a NUL byte")
        if command.preview and level is not Level.FULL:
            raise NoOverlayError(f"a preview needs the full sandbox: {self._machine.problem}")
        if level is Level.NONE and not (grants.unconfined or grants.wide):
            raise SandboxError(
                f"this machine has no sandbox: {self._machine.problem}. Run `ecluse doctor`, "
                "or ask with the grant `unconfined`"
            )
        running = sum(run.job.outcome is None for run in self._runs)
        if running >= self.limits.concurrent_commands:
            raise TooManyCommandsError(
                f"the session has reached its concurrent_commands limit of {running}; "
                "wait for one to end, or kill one"
            )

    def _begin(self, command: Command) -> Run:
        job = Job(command, ProcessTree(command.limits, self._machine.cgroups), self.bans)
        run = Run(job, self._context_for(command))
        self._runs[run] = asyncio.create_task(self._live(run))
        self._machine.watchdog.add(self._watch, command.limits)
        return run

    def _context_for(self, command: Command) -> RunContext:
        resources = self._resources
        if command.preview:
            resources = self._new_resources(
                f"{command.preview}/session", f"{command.preview}/layers"
            )
        if self._shown != (shown := (self.places, inode_of(self.workspace))):
            self._resources.pool.retire_all()  # they may show a former workspace
            self._shown = shown
        # Held, so that neither is read anew while the session lasts.
        self._model, self._memory = self.model, self._machine.memory_of(self.workspace)
        return RunContext(
            self._machine,
            self.workspace,
            resources,
            self._planner,
            self.places,
            self.bans,
            self._model,
            self._memory,
            self._report_later,
        )

    def _new_resources(
        self, folder: str, layers: str, state: Sequence[str] = ()
    ) -> SessionResources:
        return SessionResources(
            self.workspace, self._environment, self.places, self.bans, folder, layers, state
        )

    def _report_later(self, blocked: Blocked) -> None:
        if blocked not in self._unreported and len(self._unreported) < _MOST_UNREPORTED:
            self._unreported.append(blocked)

    async def _live(self, run: Run) -> None:
        try:
            await run.live()
        finally:
            del self._runs[run]
            if not self._runs:
                self._machine.watchdog.remove(self._watch)

    def _watch(self, census: Census) -> float:
        runs = [run for run in self._runs if run.job.tree.has_started and run.job.alive]
        pause = enforce([run.job for run in runs], self.limits, census)
        for run in runs:
            run.check(census)
        return pause
