"""One agent's work in one workspace: its mode, limits, sandbox and sub-agents."""

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, field, structs

from ecluse import locations
from ecluse.api.calls import OpenSessionRequest
from ecluse.api.errors import ExhaustedError, NotFoundError, Reason
from ecluse.api.jobs import Level
from ecluse.api.results import Reply, Request, Topic, Waiting
from ecluse.api.verdict import Answer, Mode, Situation
from ecluse.audit.records import Event, Record
from ecluse.audit.trail import AuditTrail
from ecluse.checkpoints.history import History
from ecluse.checkpoints.store import Store
from ecluse.limits import Limits
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy
from ecluse.sandbox.machine import Machine
from ecluse.sandbox.session import Sandbox
from ecluse.sessions.activity import SessionWatchers
from ecluse.sessions.approvals import Approvals, Asker
from ecluse.sessions.bans import LiveBans
from ecluse.sessions.lasting.memory import LastAsked, SessionRules
from ecluse.sessions.operations.proposals import Proposal
from ecluse.sessions.spares import Spare, Spares
from ecluse.sessions.work import WorkQueue
from ecluse.workspace.root import WorkspaceError, resolve_workspace
from ecluse_classifiers.places import Places, is_within

if TYPE_CHECKING:
    from ecluse.sessions.operations.jobs import RecordedJob

T = TypeVar("T")


class Shared(Struct, frozen=True):
    """What all of a daemon's sessions use."""

    machine: Machine
    trail: AuditTrail
    checkpoints: Store
    approvals: Approvals
    activity: SessionWatchers = field(default_factory=SessionWatchers)
    last_asked: LastAsked = field(default_factory=LastAsked)
    spares: Spares = field(default_factory=Spares)


class Session:
    def __init__(
        self,
        shared: Shared,
        options: OpenSessionRequest,
        mode: Mode,
        policies: PolicyStore,
        parent: "Session | None" = None,
    ) -> None:
        """`options` are checked and complete: `Sessions.open` sees to that."""
        self.id = secrets.token_hex(12)
        self.shared = shared
        self.options = options
        self.workspace = self.cwd = options.workspace
        self.mode = mode
        self.policies = policies
        self.parent = parent
        #: From the top agent's session down to this one.
        self.lineage: tuple[Session, ...] = (*parent.lineage, self) if parent else (self,)
        self.children: set[Session] = set()
        #: The types of request that progressive approval covers by now.
        self.accepted: set[Topic] = set()
        self.rules = SessionRules(self.id)
        self.jobs: dict[str, RecordedJob] = {}
        #: By operation, the running commands that met a trial rule, or a ban that may hold.
        self.running: dict[str, Proposal] = {}
        self.work = WorkQueue()
        self.opened = time.time()
        #: The hosts and ports that a person has refused to a running command, with their words.
        self.rejected: dict[str, str] = {}
        self.last_used = time.monotonic()
        self._has_ended = False
        self.on_close = ExitStack()
        self._limits = (parent.limits(self.policy()) if parent else Limits()).updated(
            options.limits
        )
        self._operations = 0
        self._sandbox: Sandbox | None = None
        self._bans: LiveBans | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def root(self) -> str:
        """The top agent's workspace, whose policy and checkpoints its sub-agents share."""
        return self.lineage[0].workspace

    @property
    def is_contained(self) -> bool:
        return self.shared.machine.level is Level.FULL

    @property
    def scratch(self) -> str:
        return self._sandbox.scratch if self._sandbox else ""

    @property
    def scratch_name(self) -> str:
        """Of its folder among the sessions'. A spare sandbox brings the one that it had."""
        return os.path.basename(self._sandbox.folder) if self._sandbox else self.id

    def policy(self) -> Policy:
        return self.rules.over(
            self.parent.policy() if self.parent else self.policies.policy(self.root)
        )

    def limits(self, policy: Policy) -> Limits:
        return (
            self._limits.capped(self.parent.limits(policy))
            if self.parent
            else policy.cap(self._limits)
        )

    def history(self, policy: Policy) -> History:
        return self.shared.checkpoints.history(policy.workspace(self.root))

    def folder(self, cwd: str) -> str:
        """The real working folder of a call that names `cwd`, as the disk is now."""
        named = os.path.join(self.cwd, cwd)
        if os.path.isdir(named) and is_within(real := os.path.realpath(named), self.workspace):
            return real
        if self.cwd != self.workspace and not (os.path.isabs(cwd) or os.path.isdir(self.cwd)):
            gone, self.cwd = self.cwd, self.workspace  # but this call was meant for another folder
            raise WorkspaceError(f"the working folder {gone} is gone; it is now {self.cwd}")
        workspace, _ = resolve_workspace(self.workspace, named)  # which names the usual causes
        raise WorkspaceError(f"the workspace {self.workspace} now leads to {workspace}")

    def situation(self, folder: str) -> Situation:
        return Situation(
            self.workspace,
            folder,
            self.mode,
            self.is_contained,
            self.options.profile,
            self.options.folders,
            self.lineage[0].opened,
            self.options.environment,
        )

    def sandbox(self, policy: Policy) -> Sandbox:
        self.require_open()
        if self._sandbox is None:
            self._sandbox, self._bans = self._set_up_sandbox(policy)
        self._sandbox.places, self._sandbox.limits = policy.places, self.limits(policy)
        return self._sandbox

    def _set_up_sandbox(self, policy: Policy) -> Spare:
        with suppress(OSError):  # the sandbox can guard only a folder that exists
            os.makedirs(locations.config_folder(), exist_ok=True)
        followed = (
            lambda: (self.situation(self.workspace), self.policy()),
            self.running,
            self.record,
        )
        if spare := self.shared.spares.take(self._kind(policy.places)):
            spare[1].follow(*followed)
            return spare
        folder = self.shared.checkpoints.scratch_folder(self.id)
        bans, limits = LiveBans(*followed, folder), self.limits(policy)
        machine, environment = self.shared.machine, self.options.environment
        sandbox = Sandbox(machine, self.workspace, folder, environment, policy.places, bans, limits)
        return sandbox, bans

    def _kind(self, places: Places) -> Hashable:
        """All that a sandbox is built from, and does not ask for again."""
        return self.workspace, places.key, frozenset(self.options.environment.items())

    def require_open(self) -> None:
        if self._has_ended:
            raise NotFoundError("the session has ended", Reason.SESSION_NOT_FOUND)

    def new_operation(self) -> str:
        """Counts an operation against this session and those above it, and gives it an id."""
        for session in self.lineage:
            if 0 < session.options.max_operations <= session._operations:
                raise ExhaustedError(f"all {session._operations} permitted operations are used up")
        for session in self.lineage:
            session._operations += 1
        return secrets.token_hex(6)

    def record(self, event: Event, policy: Policy | None = None, /, **fields: Any) -> None:
        """Raises AuditError, in which case what was to be recorded must not happen."""
        fields = {"mode": self.mode, "client": self.options.client, **fields}
        record = Record(event=event, session=self.id, workspace=self.workspace, **fields)
        try:
            self.shared.trail.append(record, policy or self.policy())
        finally:
            self.shared.activity.note(self.id)

    def is_attended(self) -> bool:
        """Whether an approver would see this session's requests now."""
        return self.shared.approvals.is_attended(self._asker())

    def is_taken_over(self) -> bool:
        """Whether an approver wants the questions that the agent would show in its own prompt."""
        return self.shared.approvals.is_taken_over(self._asker())

    async def ask(
        self,
        request: Request,
        emit: Callable[[Waiting], Awaitable[None]],
        proposal: Proposal | None = None,
        **fields: Any,
    ) -> Reply:
        """Puts a request to the approvers, and records how it ends, with `fields`."""
        self.require_open()
        request = structs.replace(
            request,
            session_id=self.id,
            chain=tuple(each.options.client or each.id for each in self.lineage),
            workspace=self.workspace,
            mode=self.mode,
        )
        reply = Reply("", Answer.WITHDRAWN)
        asker = self._asker()
        if request.topic is Topic.CONNECTION:  # no program waits for an approver to be started
            asker = structs.replace(asker, only_if_attended=True)
        with self.shared.approvals.asking(request, asker, proposal) as pending:
            try:
                if not pending.reply.done():
                    await emit(Waiting(pending.request.id))
                reply = await asyncio.shield(pending.reply)
            finally:
                fields |= {"message": reply.message, "approver": reply.approver}
                self.record(Event.ANSWER, answer=reply.answer, **fields)
        return reply

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task that outlasts its caller. Closing the session waits for it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def end(self) -> None:
        """From here on, nothing starts in the session."""
        self._has_ended = True
        self.on_close.close()
        self.shared.approvals.withdraw(self.id)
        self.shared.activity.note(self.id)

    async def wind_up(self) -> None:
        """Returns once the processes of an ended session are gone, and their outcomes recorded."""
        if self._sandbox and self._bans and self._sandbox.is_as_new():
            self.shared.spares.keep(self._kind(self._sandbox.places), (self._sandbox, self._bans))
            self._sandbox = None
        elif self._sandbox:
            await self._sandbox.close()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _asker(self) -> Asker:
        lineage = tuple(each.id for each in self.lineage)
        return Asker(
            lineage, self.workspace, self.options.approval_timeout, self.options.only_if_attended
        )
