"""The audit trail: every decision, answer and outcome, in a hash chain."""

from ecluse.api.verdict import Answer
from ecluse.audit.reading import Query, follow_entries, read_decisions, read_entries
from ecluse.audit.records import COMMAND, AuditError, Entry, Event, Record
from ecluse.audit.storage import default_path
from ecluse.audit.trail import AuditTrail
from ecluse.audit.verification import Verification, verify

__all__ = [
    "COMMAND",
    "Answer",
    "AuditError",
    "AuditTrail",
    "Entry",
    "Event",
    "Query",
    "Record",
    "Verification",
    "default_path",
    "follow_entries",
    "read_decisions",
    "read_entries",
    "verify",
]
