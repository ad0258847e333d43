"""The typed Python client, with the values that its methods take and give."""

from ecluse.audit.records import Answer
from ecluse.client.channels import AsyncClient, Client, ClientError
from ecluse.client.collecting import Execution, collect
from ecluse.client.launch import ensure_daemon
from ecluse.files.requests import Delete, ListFolder, Move, Patch, Read, Replacement, Search, Write
from ecluse.policy.skip import SkipAnswers
from ecluse.policy.verdict import Decision, Mode
from ecluse.rpc.instance import StartError
from ecluse.sandbox.model import Chunk, Stream
from ecluse.sessions.calls import Plan, Question, TerminalSize, ToolCall
from ecluse.sessions.results import (
    Decided,
    Detached,
    Finished,
    Permit,
    Reply,
    Request,
    Started,
    Waiting,
)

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
    "ListFolder",
    "Mode",
    "Move",
    "Patch",
    "Permit",
    "Plan",
    "Question",
    "Read",
    "Replacement",
    "Reply",
    "Request",
    "Search",
    "SkipAnswers",
    "StartError",
    "Started",
    "Stream",
    "TerminalSize",
    "ToolCall",
    "Waiting",
    "Write",
    "collect",
    "ensure_daemon",
]
