"""An entry as a line for people and as fields for programs, the same wherever it is sent."""

import json
from datetime import UTC, datetime
from typing import Any

import msgspec

from ecluse.api.verdict import Answer, Decision
from ecluse.audit.records import Entry, Event, Record
from ecluse.text.terminal import one_line


def fields(entry: Entry) -> dict[str, Any]:
    moment = datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="microseconds")
    record = msgspec.to_builtins(entry.record)
    return {"number": entry.number, "time": moment, **record, "hash": entry.hash}


def as_json(entry: Entry) -> str:
    """In ASCII, so that even on a terminal it is only text."""
    return json.dumps(fields(entry))


def is_warning(record: Record) -> bool:
    is_refusal = record.verdict == Decision.DENY and record.event is not Event.TRIAL
    return is_refusal or record.answer is Answer.REJECTED


def summary(record: Record) -> str:
    return f"{one_line(word(record))}: {particulars(record)}".removesuffix(": ")


def word(record: Record) -> str:
    """What happened."""
    if record.event is Event.OUTCOME and record.exit_status is not None:
        return f"exit {record.exit_status}"
    if record.event is Event.DECISION:
        return record.verdict
    if record.event is Event.TRIAL:
        return f"would {record.verdict}"
    return record.answer or record.event


def particulars(record: Record) -> str:
    """To what it happened, on one line that is safe to show."""
    subject, notes = record.command, [record.message]
    if record.event is Event.MODE and not record.workspace:
        subject = record.mode
    elif record.event in (Event.OPENED, Event.MODE):
        subject = f"{record.client or 'an agent'} in {record.workspace}, {record.mode} mode"
    elif record.event in (Event.DECISION, Event.TRIAL):
        notes = [*record.flags, record.rule and f"{record.tier} rule {record.rule}"]
    elif record.approver:
        notes = [
            record.message.removesuffix("."),
            f"by {record.approver_user} in {record.approver}",
        ]
    note = one_line(", ".join(filter(None, notes)), 200)
    return f"{one_line(subject, 200)}  {f'({note})' if note and subject else note}".strip()
