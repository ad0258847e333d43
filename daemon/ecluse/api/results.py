"""What a client gets back. The messages in protos/ecluse/v1 describe each field."""

from enum import StrEnum

from msgspec import Struct

from ecluse.api.calls import Plan, Question, SomeLimits
from ecluse.api.changes import Change, Diff, Preview, Progress, WrittenSecret
from ecluse.api.file_results import Content, Listing, Matches
from ecluse.api.jobs import Chunk, Level, Outcome
from ecluse.api.verdict import Answer, Folder, Mode, PolicySource, Remember, Verdict


class Status(Struct, frozen=True):
    version: str
    pid: int
    level: Level
    sessions: int
    requests: int
    approvers: int
    problems: tuple[str, ...]
    default_mode: Mode | None = None  # None while the settings are broken
    permitted_modes: tuple[Mode, ...] = ()
    policy: tuple[PolicySource, ...] = ()


class PublishedPort(Struct, frozen=True):
    port: int
    host_port: int


class JobInfo(Struct, frozen=True):
    id: str
    summary: str
    started_at: float
    published: tuple[PublishedPort, ...] = ()


class SessionInfo(Struct, frozen=True):
    id: str
    parent_id: str
    client: str
    workspace: str
    cwd: str
    mode: Mode
    profile: str
    limits: SomeLimits
    progressive_approval: bool
    notices: tuple[str, ...]
    scratch: str
    priming: Progress
    job_ids: tuple[str, ...]
    folders: tuple[Folder, ...] = ()
    permitted_modes: tuple[Mode, ...] = ()
    running_jobs: tuple[JobInfo, ...] = ()


class SessionClosed(Struct, frozen=True):
    session_id: str


class TrailEntry(Struct, frozen=True):
    number: int
    time: float
    event: str
    session_id: str
    operation_id: str
    client: str
    workspace: str
    mode: str
    tool: str
    command: str
    verdict: str
    rule: str
    flags: tuple[str, ...]
    targets: tuple[str, ...]
    answer: str
    message: str
    summary: str
    json: str
    exit_status: int | None = None


class TrailPage(Struct, frozen=True):
    entries: tuple[TrailEntry, ...]
    more: bool = False


SessionEvent = SessionInfo | TrailEntry | SessionClosed


class Topic(StrEnum):
    COMMAND = "command"
    FILE = "file"
    TOOL = "tool"
    PLAN = "plan"
    QUESTION = "question"
    CONNECTION = "connection"


class Offer(Struct, frozen=True):
    remember: Remember
    rules: str  # TOML


class Request(Struct, frozen=True):
    """Something that waits for a person. It is masked, but not yet safe for a terminal."""

    topic: Topic
    summary: str
    id: str = ""
    session_id: str = ""
    chain: tuple[str, ...] = ()
    workspace: str = ""
    cwd: str = ""
    mode: Mode = Mode.MANUAL
    expires_at: float = 0
    command: str = ""
    verdict: Verdict | None = None
    targets: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    detail: str = ""
    diffs: tuple[Diff, ...] = ()
    secrets: tuple[WrittenSecret, ...] = ()
    preview: Preview | None = None
    plan: Plan | None = None
    plan_verdicts: tuple[Verdict, ...] = ()
    question: Question | None = None
    offers: tuple[Offer, ...] = ()
    runs: tuple[str, ...] = ()
    next_mode: Mode | None = None


class Reply(Struct, frozen=True):
    request_id: str
    answer: Answer
    message: str = ""
    approver: str = ""  # the program in which a person answered; only for the audit trail


class Checked(Struct, frozen=True):
    verdict: Verdict
    preview: Preview | None = None


class Decided(Struct, frozen=True):
    operation_id: str
    verdict: Verdict
    preview: Preview | None = None


class Waiting(Struct, frozen=True):
    request_id: str


class Permit(Struct, frozen=True):
    operation_id: str
    granted: bool
    verdict: Verdict
    answer: Answer | None = None
    message: str = ""


class Changes(Struct, frozen=True):
    paths: tuple[Change, ...] = ()
    total: int = 0
    secrets: tuple[WrittenSecret, ...] = ()
    unavailable: str = ""


class Started(Struct, frozen=True):
    job_id: str


class Detached(Struct, frozen=True):
    job_id: str


class Finished(Struct, frozen=True):
    outcome: Outcome
    changes: Changes


#: What happens until it is settled whether an operation may go ahead.
Step = Progress | Decided | Waiting | Permit
ExecuteEvent = Step | Started | Chunk | Detached | Finished


class Published(Struct, frozen=True):
    port: int
    host_port: int = 0  # zero if it is not published
    permit: Permit | None = None


class JobState(Struct, frozen=True):
    output: tuple[Chunk, ...]
    alive: bool
    finished: Finished | None = None


class FileResult(Struct, frozen=True):
    permit: Permit
    content: Content | None = None
    listing: Listing | None = None
    matches: Matches | None = None
    changes: Changes | None = None
    paths: tuple[str, ...] = ()


class OperationInfo(Struct, frozen=True):
    id: str
    workspace: str
    session_id: str
    ancestor_ids: tuple[str, ...]
    summary: str
    time: float
    running: bool
    undone: bool
    undoes: tuple[str, ...]


class Difference(Struct, frozen=True):
    changes: Changes
    diff: str


class Undone(Struct, frozen=True):
    operation_id: str
    changes: Changes
    refused: tuple[str, ...]
    left: tuple[str, ...] = ()
