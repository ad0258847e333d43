"""What a client can ask. Each value is the message of the same name in protos/ecluse/v1."""

import os

from msgspec import Struct, field

from ecluse.api.file_requests import FileRequest
from ecluse.api.skip import SkipAnswers
from ecluse.api.verdict import Folder, Mode, Remember

#: Some of the fields of `Limits`, by name.
SomeLimits = dict[str, float]


class ToolCall(Struct, frozen=True):
    name: str
    arguments: str = ""  # JSON


class Plan(Struct, frozen=True):
    summary: str
    steps: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    verification: str = ""
    commands: tuple[str, ...] = ()


class Question(Struct, frozen=True):
    text: str
    options: tuple[str, ...] = ()


class TerminalSize(Struct, frozen=True):
    rows: int = 24
    columns: int = 80


def _own_environment() -> dict[str, str]:
    """This process's variables, less any that are not UTF-8, which protobuf cannot carry."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if (name + value).encode(errors="ignore").decode() == name + value
    }
    if policy := os.environ.get("ECLUSE_ORG_POLICY"):
        environment["ECLUSE_ORG_POLICY"] = os.path.abspath(policy)
    return environment


class GetStatusRequest(Struct, frozen=True):
    pass


class OpenSessionRequest(Struct, frozen=True):
    workspace: str = ""
    mode: Mode | None = None
    skip_answers: SkipAnswers | None = None
    profile: str = ""
    client: str = ""
    environment: dict[str, str] = field(default_factory=_own_environment)
    limits: SomeLimits = {}
    progressive_approval: bool = False
    approval_timeout: float = 600
    only_if_attended: bool = False
    parent_id: str = ""
    lifetime: float = 0
    max_operations: int = 0
    owner_pid: int = 0
    on_demand: bool = False
    folders: tuple[Folder, ...] = ()


class GetSessionRequest(Struct, frozen=True):
    session_id: str


class SetModeRequest(Struct, frozen=True):
    session_id: str
    mode: Mode
    skip_answers: SkipAnswers | None = None


class CloseSessionRequest(Struct, frozen=True):
    session_id: str


class CheckRequest(Struct, frozen=True):
    session_id: str = ""
    command: str | None = None
    file: FileRequest | None = None
    tool: ToolCall | None = None
    cwd: str = ""
    grants: tuple[str, ...] = ()
    deep: bool = False
    workspace: str = ""
    mode: Mode | None = None
    profile: str = ""


class ExecuteRequest(Struct, frozen=True):
    session_id: str
    command: str
    cwd: str = ""
    keep_cwd: bool = False
    grants: tuple[str, ...] = ()
    limits: SomeLimits = {}
    stdin: bytes = b""
    interactive: bool = False
    terminal: TerminalSize | None = None
    detach_after: float | None = None
    deep: bool = False


class ReadJobRequest(Struct, frozen=True):
    session_id: str
    job_id: str
    wait: float = 0
    until_end: bool = False


class WriteJobRequest(Struct, frozen=True):
    session_id: str
    job_id: str
    data: bytes = b""
    close: bool = False


class ResizeJobRequest(Struct, frozen=True):
    session_id: str
    job_id: str
    terminal: TerminalSize


class SignalJobRequest(Struct, frozen=True):
    session_id: str
    job_id: str
    signal: int


class PublishPortRequest(Struct, frozen=True):
    session_id: str
    port: int = 0
    host_port: int = 0
    withdraw: bool = False
    job_id: str = ""


class AccessFileRequest(Struct, frozen=True):
    session_id: str
    file: FileRequest
    cwd: str = ""


class AuthorizeRequest(Struct, frozen=True):
    session_id: str
    command: str | None = None
    file: FileRequest | None = None
    tool: ToolCall | None = None
    cwd: str = ""
    client_asks: bool = False
    at_most: Mode | None = None
    will_report: bool = False


class ReportRequest(Struct, frozen=True):
    session_id: str
    operation_id: str
    rejected: bool = False
    error: str = ""


class SubmitPlanRequest(Struct, frozen=True):
    session_id: str
    plan: Plan


class AskQuestionRequest(Struct, frozen=True):
    session_id: str
    question: Question


class GetDiffRequest(Struct, frozen=True):
    session_id: str = ""
    operation_id: str = ""
    workspace: str = ""
    since_id: str = ""
    paths: tuple[str, ...] = ()
    names_only: bool = False


class WatchRequestsRequest(Struct, frozen=True):
    session_id: str = ""
    workspaces: tuple[str, ...] = ()
    take_over: bool = False


class ListRequestsRequest(Struct, frozen=True):
    session_id: str = ""
    workspaces: tuple[str, ...] = ()


class AnswerRequestRequest(Struct, frozen=True):
    request_id: str
    accept: bool
    message: str = ""
    remember: Remember | None = None
    mode: Mode | None = None
    skip_answers: SkipAnswers | None = None


class PreviewRequestRequest(Struct, frozen=True):
    request_id: str


class GetFileVersionsRequest(Struct, frozen=True):
    path: str
    request_id: str = ""
    session_id: str = ""
    operation_id: str = ""
    workspace: str = ""
    since_id: str = ""


class WatchSessionsRequest(Struct, frozen=True):
    workspaces: tuple[str, ...] = ()
    events: tuple[str, ...] = ()


class ReadTrailRequest(Struct, frozen=True):
    workspace: str = ""
    session_id: str = ""
    operation_id: str = ""
    events: tuple[str, ...] = ()
    after: int | None = None
    before: int = 0
    limit: int = 0


class AllowRequest(Struct, frozen=True):
    workspace: str
    remember: Remember
    command: str = ""
    grants: tuple[str, ...] = ()
    cwd: str = ""
    rules: str = ""
    environment: dict[str, str] = field(default_factory=_own_environment)


class ListSessionsRequest(Struct, frozen=True):
    pass


class SetDefaultModeRequest(Struct, frozen=True):
    mode: Mode


class ListOperationsRequest(Struct, frozen=True):
    workspaces: tuple[str, ...] = ()
    session_id: str = ""
    limit: int = 0


class UndoRequest(Struct, frozen=True):
    session_id: str = ""
    operation_id: str = ""
    dry_run: bool = False
    workspace: str = ""
    since_id: str = ""
    paths: tuple[str, ...] = ()
