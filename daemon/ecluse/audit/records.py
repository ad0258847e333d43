"""What the audit trail holds."""

from enum import StrEnum

from msgspec import Struct

from ecluse.api.verdict import Answer, PolicySource

#: The `tool` of a shell command. File requests and a client's other tools go by their own names.
COMMAND = "command"


class AuditError(Exception):
    """The trail cannot be written or read. What was about to be recorded must not happen."""


class Event(StrEnum):
    OPENED = "opened"  # a session
    CLOSED = "closed"
    MODE = "mode"
    DECISION = "decision"
    ANSWER = "answer"
    OUTCOME = "outcome"
    PLAN = "plan"
    QUESTION = "question"
    UNDO = "undo"
    POLICY = "policy"  # one of its files was loaded, changed, broken or removed
    TRIAL = "trial"  # a rule with `enforce = false` would have stopped something
    PRUNED = "pruned"  # written by the trail itself, when retention removes entries


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One event. The records of one operation share `session` and `operation`."""

    event: Event
    user: str = ""
    host: str = ""
    session: str = ""
    operation: str = ""
    client: str = ""
    workspace: str = ""
    cwd: str = ""
    mode: str = ""
    tool: str = ""
    command: str = ""  # the command's text, or a line that describes any other request
    verdict: str = ""  # allow, ask or deny
    tier: str = ""
    rule: str = ""
    flags: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    answer: Answer | None = None
    approver: str = ""  # the program in which a person answered
    approver_user: str = ""
    message: str = ""  # a verdict's reason, an approver's words, or what went wrong
    exit_status: int | None = None
    detail: dict[str, str | int | float | bool] = {}
    policy: tuple[PolicySource, ...] = ()


class Entry(Struct, frozen=True):
    """A record in its place in the chain. `number` gives the order, whatever the clock said."""

    number: int
    time: float  # seconds since the epoch
    hash: str
    record: Record
