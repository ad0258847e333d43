"""Every call of the API, on plain values. Each method is the RPC of the same name."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import metadata

from ecluse import settings
from ecluse.api import calls
from ecluse.api.changes import FileVersions, Preview
from ecluse.api.errors import InvalidError
from ecluse.api.results import (
    Changes,
    Checked,
    Difference,
    FileResult,
    JobState,
    OperationInfo,
    Permit,
    Published,
    Reply,
    Request,
    SessionEvent,
    SessionInfo,
    Status,
    Topic,
    TrailPage,
    Undone,
)
from ecluse.api.verdict import Allowed, Answer, Mode
from ecluse.audit.export import progress
from ecluse.build import Build
from ecluse.sessions import events, modes
from ecluse.sessions.lasting import choosing
from ecluse.sessions.operations import (
    checking,
    commands,
    delegation,
    file_access,
    inspecting,
    jobs,
    plans,
    publishing,
    review,
)
from ecluse.sessions.registry import Sessions, describe
from ecluse.sessions.scope import scope_of
from ecluse.sessions.work import WorkQueue

VERSION = metadata.version("ecluse")  # now, since an upgrade changes the answer
MAX_ANSWER = 100_000  # characters
_MAX_ERROR = 2000


class AgentService:
    def __init__(self, sessions: Sessions, *, approver: bool) -> None:
        """`approver`: the caller speaks for the person, and so may raise modes and see secrets."""
        self._sessions = sessions
        self._approver = approver
        self._describe = partial(describe, approver=approver)
        self._without_session = WorkQueue()

    async def get_status(self, _call: calls.GetStatusRequest) -> Status:
        shared, problems = self._sessions.shared, self._sessions.problems()
        policy = self._sessions.policies.policy()
        problems += progress.problems(policy.exports, shared.trail.path)
        try:
            default_mode = modes.default_mode(policy)
        except settings.SettingsError as error:
            default_mode = None
            problems.append(str(error))
        if Build().is_replaced:
            problems.append("Ecluse was upgraded. This daemon makes way when its jobs have ended.")
        return Status(
            version=VERSION,
            pid=os.getpid(),
            level=shared.machine.level,
            default_mode=default_mode,
            sessions=len(self._sessions.by_id),
            requests=len(shared.approvals.waiting()),
            approvers=shared.approvals.approvers,
            problems=tuple(problems),
            permitted_modes=tuple(sorted(policy.modes)),
            policy=policy.sources,
        )

    async def open_session(self, call: calls.OpenSessionRequest) -> SessionInfo:
        return self._describe(self._sessions.open(call, approver=self._approver))

    async def get_session(self, call: calls.GetSessionRequest) -> SessionInfo:
        return self._describe(self._sessions.get(call.session_id))

    async def set_mode(self, call: calls.SetModeRequest) -> SessionInfo:
        return self._describe(self._sessions.set_mode(call, approver=self._approver))

    async def close_session(self, call: calls.CloseSessionRequest) -> None:
        await self._sessions.close(self._sessions.get(call.session_id), "Its client closed it.")

    async def check(self, call: calls.CheckRequest) -> Checked:
        if call.session_id and not (call.workspace or call.mode or call.profile):
            return await checking.check(self._sessions.get(call.session_id), call)
        if call.session_id or not call.workspace or call.deep:
            raise InvalidError(
                "give a session_id, or else a workspace with any mode and profile, and no `deep`"
            )
        options = calls.OpenSessionRequest(
            call.workspace, call.mode, profile=call.profile, environment={}
        )
        session = self._sessions.unopened(options)
        session.work = self._without_session
        return await checking.check(session, call)

    async def execute(self, call: calls.ExecuteRequest, emit: commands.Emit) -> None:
        await commands.execute(self._sessions.get(call.session_id), call, emit)

    async def read_job(self, call: calls.ReadJobRequest) -> JobState:
        return await self._job(call.session_id, call.job_id).read(call.wait, call.until_end)

    async def write_job(self, call: calls.WriteJobRequest) -> None:
        await self._job(call.session_id, call.job_id).write(call.data, call.close)

    async def resize_job(self, call: calls.ResizeJobRequest) -> None:
        self._job(call.session_id, call.job_id).resize(call.terminal)

    async def signal_job(self, call: calls.SignalJobRequest) -> None:
        await self._job(call.session_id, call.job_id).signal(call.signal)

    async def publish_port(self, call: calls.PublishPortRequest) -> Published:
        return await publishing.publish(self._sessions.get(call.session_id), call, self._approver)

    async def access_file(self, call: calls.AccessFileRequest) -> FileResult:
        return await file_access.access(self._sessions.get(call.session_id), call)

    async def authorize(self, call: calls.AuthorizeRequest) -> Permit:
        return await checking.authorize(self._sessions.get(call.session_id), call)

    async def report(self, call: calls.ReportRequest) -> Changes:
        answer = Answer.REJECTED if call.rejected else Answer.ACCEPTED
        ending = delegation.Ending(answer, error=call.error[:_MAX_ERROR])
        return await delegation.report(
            self._sessions.get(call.session_id), call.operation_id, ending
        )

    async def submit_plan(self, call: calls.SubmitPlanRequest) -> Reply:
        session = self._sessions.get(call.session_id)
        shown = plans.mode_after_plan(session)
        reply = await plans.submit(session, call.plan, shown)
        if reply.answer is Answer.ACCEPTED and session.mode is Mode.PLAN:
            mode = min(shown, plans.mode_after_plan(session))
            self._sessions.set_mode(calls.SetModeRequest(session.id, mode), approver=True)
        return reply

    async def ask_question(self, call: calls.AskQuestionRequest) -> Reply:
        return await plans.ask(self._sessions.get(call.session_id), call.question)

    async def get_diff(self, call: calls.GetDiffRequest) -> Difference:
        reviewer = await _reviewer(self._sessions, call.session_id, self._approver)
        work = reviewer.session.work if reviewer.session else self._without_session
        return await work.in_thread(partial(reviewer.difference, call))

    def _job(self, session_id: str, job_id: str) -> jobs.RecordedJob:
        return jobs.find(self._sessions.get(session_id), job_id)


class ApproverService:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._approvals = sessions.shared.approvals

    async def watch_requests(
        self, call: calls.WatchRequestsRequest, emit: Callable[[Request | Reply], Awaitable[None]]
    ) -> None:
        if call.session_id:
            self._sessions.get(call.session_id)
        await self._approvals.watch(
            scope_of(call.session_id, call.workspaces), emit, call.take_over
        )

    async def list_requests(self, call: calls.ListRequestsRequest) -> tuple[Request, ...]:
        waiting = self._approvals.waiting(scope_of(call.session_id, call.workspaces))
        return tuple(each.request for each in waiting.values())

    async def answer_request(self, call: calls.AnswerRequestRequest) -> None:
        if len(call.message) > MAX_ANSWER:
            raise InvalidError(f"an answer has at most {MAX_ANSWER} characters")
        if call.mode:
            self._move_past_plan(call, call.mode)
        if call.remember:
            await choosing.answer(self._sessions, call)
        else:
            self._approvals.answer(call.request_id, call.accept, call.message)

    async def allow(self, call: calls.AllowRequest) -> Allowed:
        return await choosing.allow(self._sessions, call)

    async def preview_request(self, call: calls.PreviewRequestRequest) -> Preview:
        pending = self._approvals.find(call.request_id)
        session = self._sessions.get(pending.request.session_id)
        return await inspecting.preview(session, pending.proposal)

    async def get_file_versions(self, call: calls.GetFileVersionsRequest) -> FileVersions:
        if not call.request_id:
            reviewer = await _reviewer(self._sessions, call.session_id)
            return await asyncio.to_thread(reviewer.versions, call)
        proposal = self._approvals.find(call.request_id).proposal
        return await asyncio.to_thread(inspecting.versions, proposal, call.path)

    async def watch_sessions(
        self, call: calls.WatchSessionsRequest, emit: Callable[[SessionEvent], Awaitable[None]]
    ) -> None:
        await events.watch(self._sessions, scope_of("", call.workspaces), call.events, emit)

    async def read_trail(self, call: calls.ReadTrailRequest) -> TrailPage:
        return await asyncio.to_thread(events.read_trail, call, self._sessions.shared.trail.path)

    async def list_sessions(self, _call: calls.ListSessionsRequest) -> tuple[SessionInfo, ...]:
        return tuple(describe(each, approver=True) for each in self._sessions.by_id.values())

    async def set_default_mode(self, call: calls.SetDefaultModeRequest) -> None:
        modes.store_default(
            call.mode, self._sessions.policies.policy(), self._sessions.shared.trail
        )

    async def list_operations(self, call: calls.ListOperationsRequest) -> tuple[OperationInfo, ...]:
        reviewer = await _reviewer(self._sessions, call.session_id)
        return await asyncio.to_thread(reviewer.operations, call)

    async def undo(self, call: calls.UndoRequest) -> Undone:
        reviewer = await _reviewer(self._sessions, call.session_id)
        return await asyncio.to_thread(reviewer.take_back, call)

    def _move_past_plan(self, call: calls.AnswerRequestRequest, mode: Mode) -> None:
        """Comes before the answer, so that the plan still waits if the mode is refused."""
        request = self._approvals.find(call.request_id).request
        if request.topic is not Topic.PLAN or not call.accept or mode is Mode.PLAN:
            raise InvalidError("only the approval of a plan takes a mode, and that is not `plan`")
        change = calls.SetModeRequest(request.session_id, mode, call.skip_answers)
        self._sessions.set_mode(change, approver=True)


async def _reviewer(sessions: Sessions, session_id: str, is_person: bool = True) -> review.Reviewer:
    """Only a person may name a session that has closed, or none."""
    session = sessions.by_id.get(session_id) if is_person else sessions.get(session_id)
    if session:
        await delegation.catch_up(session)
    return review.Reviewer(sessions, session, is_person)
