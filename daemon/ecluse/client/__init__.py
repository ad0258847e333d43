"""The typed Python client, with the values that its methods take and give."""

from ecluse.api.calls import Plan, Question, TerminalSize, ToolCall
from ecluse.api.errors import Reason
from ecluse.api.file_requests import (
    Delete,
    ListFolder,
    Move,
    Patch,
    Read,
    Replacement,
    Search,
    Write,
)
from ecluse.api.jobs import Chunk, Stream
from ecluse.api.results import (
    Decided,
    Detached,
    Finished,
    Offer,
    Permit,
    Reply,
    Request,
    SessionClosed,
    SessionInfo,
    Started,
    TrailEntry,
    Waiting,
)
from ecluse.api.skip import SkipAnswers
from ecluse.api.sockets import StartError
from ecluse.api.verdict import Answer, Decision, Folder, Mode, Remember
from ecluse.client.channels import AsyncClient, Client, ClientError
from ecluse.client.collecting import Execution, collect
from ecluse.client.launch import ensure_daemon

__all__ = [
    "Answer",
    "AsyncClient",
    "Chunk",
    "Client",
    "ClientError",
    "Decided",
    "Decision",
    "Delete",
    "Detached",
    "Execution",
    "Finished",
    "Folder",
    "ListFolder",
    "Mode",
    "Move",
    "Offer",
    "Patch",
    "Permit",
    "Plan",
    "Question",
    "Read",
    "Reason",
    "Remember",
    "Replacement",
    "Reply",
    "Request",
    "Search",
    "SessionClosed",
    "SessionInfo",
    "SkipAnswers",
    "StartError",
    "Started",
    "Stream",
    "TerminalSize",
    "ToolCall",
    "TrailEntry",
    "Waiting",
    "Write",
    "collect",
    "ensure_daemon",
]
