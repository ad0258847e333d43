# mypy: disable-error-code="empty-body"
"""The API's methods, declared once for both clients.

A method's parameters are the fields of the request that its decorator names, by position or by
name. The protos describe each field.
"""

from ecluse.api import calls, changes, results, verdict
from ecluse.client.declaring import Awaited, Blocking, Declaration, streaming, unary


class Methods:
    def __init_subclass__(cls) -> None:
        if Blocking in cls.__bases__ or Awaited in cls.__bases__:
            for name, declaration in vars(Methods).items():
                if isinstance(declaration, Declaration):
                    setattr(cls, name, declaration.method_for(cls))

    @unary(calls.GetStatusRequest)
    def get_status(self) -> results.Status:
        """Describes the daemon: its version, sandbox, modes and anything that is broken."""

    @unary(calls.OpenSessionRequest)
    def open_session(self) -> results.SessionInfo:
        """Opens a session in `workspace`, or a sub-agent's session below `parent_id`.

        A `mode` above the user's default needs the approver socket, and `skip` needs
        `skip_answers` too. `environment` defaults to this process's. With `owner_pid`, the session
        ends when that process does.
        """

    @unary(calls.GetSessionRequest)
    def get_session(self) -> results.SessionInfo:
        """Describes an open session."""

    @unary(calls.SetModeRequest)
    def set_mode(self) -> results.SessionInfo:
        """Changes a session's mode. Only the approver socket can raise it.

        Its sub-agents follow it down, but not up.
        """

    @unary(calls.CloseSessionRequest)
    def close_session(self) -> None:
        """Ends a session with its requests and sub-agents, and waits for its processes to go."""

    @unary(calls.CheckRequest)
    def check(self) -> results.Checked:
        """Gives the verdict on one `command`, `file` request or `tool` call, and asks nobody.

        It takes a `session_id`, or else a `workspace`. With `deep`, the command also runs on a
        throwaway copy of the workspace.
        """

    @streaming(calls.ExecuteRequest)
    def execute(self) -> results.ExecuteEvent:
        """Decides on a command, asks if need be, and runs it in the sandbox.

        The last event is `Finished`, `Detached`, or a `Permit` that is not granted; `collect`
        gathers them all into one result. The call starts with the generator's first step. Closing
        the generator withdraws the request or kills the command. After `detach_after` seconds, the
        command goes on as a job.
        """

    @unary(calls.ReadJobRequest)
    def read_job(self) -> results.JobState:
        """Takes a job's unread output.

        If there is none, it waits up to `wait` seconds for some, or for the job's end. With
        `until_end`, output does not end the wait.
        """

    @unary(calls.WriteJobRequest)
    def write_job(self) -> None:
        """Writes to the input of an interactive job. `close` ends the input afterwards."""

    @unary(calls.ResizeJobRequest)
    def resize_job(self) -> None:
        """Resizes a job's pseudo-terminal."""

    @unary(calls.SignalJobRequest)
    def signal_job(self) -> None:
        """Signals a job's processes. With SIGKILL, it returns when they are gone."""

    @unary(calls.PublishPortRequest)
    def publish_port(self) -> results.Published:
        """Lets programs on this machine reach a running job's `port`, until the job ends.

        On the agent socket it is decided as the grant `publish:N` is, and may wait for a person.
        """

    @unary(calls.AccessFileRequest)
    def access_file(self) -> results.FileResult:
        """Decides on a file request, asks if need be, and carries it out.

        If the result's `permit` is not granted, nothing was done.
        """

    @unary(calls.AuthorizeRequest)
    def authorize(self) -> results.Permit:
        """Decides and asks about a `command`, `file` request or `tool` call of the client's own.

        The client carries it out, so it is judged without the sandbox. With `client_asks`, a
        verdict to ask is only recorded, and the client puts the question to its user.
        """

    @unary(calls.ReportRequest)
    def report(self) -> results.Changes:
        """Says how something ended that was authorized with `will_report`.

        The trail gets the user's answer and the outcome, and an edit appears in diff and undo.
        """

    @unary(calls.SubmitPlanRequest)
    def submit_plan(self) -> results.Reply:
        """Puts a plan to a person, and waits. Approval moves the session out of `plan`."""

    @unary(calls.AskQuestionRequest)
    def ask_question(self) -> results.Reply:
        """Puts a question to a person, and waits. The answer is the reply's `message`."""

    @unary(calls.GetDiffRequest)
    def get_diff(self) -> results.Difference:
        """Shows what one operation or a whole session changed, with secrets masked.

        A session's diff leaves out what has been undone. `since_id` chooses an operation and all
        later ones, and `paths` some files. On the approver socket, the session may have closed.
        """

    # The rest are served only on the approver socket.

    @streaming(calls.WatchRequestsRequest)
    def watch_requests(self) -> results.Request | results.Reply:
        """Yields each `Request` that waits or comes, and its `Reply` when it leaves the queue.

        While the generator runs, an approver counts as attached. With a `session_id`, it ends when
        that session does. With `take_over`, hooks ask here instead of in their agent's own prompt.
        """

    @unary(calls.ListRequestsRequest)
    def list_requests(self) -> tuple[results.Request, ...]:
        """Gives the requests that wait now, oldest first."""

    @unary(calls.AnswerRequestRequest)
    def answer_request(self) -> None:
        """Accepts or rejects a request. `message` goes to the agent. The first answer wins.

        `remember` makes an acceptance last, and must be one of the request's offers. `mode` is the
        one that an approved plan leads to.
        """

    @unary(calls.AllowRequest)
    def allow(self) -> verdict.Allowed:
        """Offers a narrow rule for the last request, a command or grants. `rules` adds it."""

    @unary(calls.PreviewRequestRequest)
    def preview_request(self) -> changes.Preview:
        """Runs a waiting request's command on a throwaway copy of the workspace."""

    @unary(calls.GetFileVersionsRequest)
    def get_file_versions(self) -> changes.FileVersions:
        """Gives a file's contents before and after a waiting request, an operation or a session."""

    @streaming(calls.WatchSessionsRequest)
    def watch_sessions(self) -> results.SessionEvent:
        """Yields what happens in the sessions that work in `workspaces`, or in all.

        A `SessionInfo` comes for each that is open, and again when it changes. A `TrailEntry` comes
        for each step of an operation, and a `SessionClosed` at the end. With `events`, only those
        entries come.
        """

    @unary(calls.ReadTrailRequest)
    def read_trail(self) -> results.TrailPage:
        """Gives the newest entries of the audit trail that match, or those that follow `after`."""

    @unary(calls.ListSessionsRequest)
    def list_sessions(self) -> tuple[results.SessionInfo, ...]:
        """Gives the open sessions, oldest first."""

    @unary(calls.SetDefaultModeRequest)
    def set_default_mode(self) -> None:
        """Stores the mode of new sessions in all workspaces. `skip` is never stored."""

    @unary(calls.ListOperationsRequest)
    def list_operations(self) -> tuple[results.OperationInfo, ...]:
        """Gives the operations with changes in `workspaces` or a session, newest first."""

    @unary(calls.UndoRequest)
    def undo(self) -> results.Undone:
        """Takes back one operation or a whole session, open or closed.

        `since_id` chooses an operation and all later ones, and `paths` some files. `dry_run` only
        says what it would do.
        """
