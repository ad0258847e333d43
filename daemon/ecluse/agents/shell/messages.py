"""What the daemon has `ecluse run` put before the person, in EVENT frames."""

from msgspec import Struct

from ecluse.api.changes import Preview
from ecluse.api.results import Request
from ecluse.api.verdict import Verdict


class Asking(Struct, frozen=True, tag=True):
    request: Request


class QuestionClosed(Struct, frozen=True, tag=True):
    """The question is no longer open, as when another approver has answered it."""


class Previewed(Struct, frozen=True, tag=True):
    preview: Preview


class Refused(Struct, frozen=True, tag=True):
    command: str  # masked
    verdict: Verdict


Message = Asking | QuestionClosed | Previewed | Refused
