"""What a request is judged under, and what comes of it."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Self

from msgspec import Struct

from ecluse_classifiers.analysis import Finding, Flag, Span


class _Ranked(StrEnum):
    """Members compare in the order of their definition, not by their spelling."""

    rank: int

    def __init__(self, _value: str) -> None:
        self.rank = len(type(self).__members__)

    def __lt__(self, other: Self) -> bool:  # type: ignore[override]
        return self.rank < other.rank

    def __le__(self, other: Self) -> bool:  # type: ignore[override]
        return self.rank <= other.rank

    def __gt__(self, other: Self) -> bool:  # type: ignore[override]
        return self.rank > other.rank

    def __ge__(self, other: Self) -> bool:  # type: ignore[override]
        return self.rank >= other.rank


class Mode(_Ranked):
    """How much runs unasked. A greater mode lets more through."""

    PLAN = "plan"
    MANUAL = "manual"
    ALLOWLIST = "allowlist"
    AUTO = "auto"
    CONTAINED = "contained"
    AUTONOMOUS = "autonomous"
    SKIP = "skip"

    @cached_property
    def relies_on_sandbox(self) -> bool:
        """Whether it runs code unasked because the full sandbox holds it."""
        return Mode.AUTO < self < Mode.SKIP


class Decision(_Ranked):
    """The strictest is the greatest."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Tier(_Ranked):
    """Whose rule it is. A lesser tier never loosens a greater one."""

    USER = "user"
    ORGANISATION = "organisation"
    SYSTEM = "system"


class Folder(Struct, frozen=True, gc=False):
    """A folder that a session may use besides its workspace."""

    path: str
    writable: bool = False


class PolicySource(Struct, frozen=True, omit_defaults=True):
    """A file that the policy in force was read from."""

    path: str
    tier: Tier
    hash: str  # SHA-256
    revision: str = ""


class Situation(Struct, frozen=True, gc=False):
    """Where and how a request would be carried out. The paths come from `resolve_workspace`."""

    workspace: str
    cwd: str
    mode: Mode
    sandboxed: bool = True  # the full sandbox will hold it
    profile: str = ""
    folders: tuple[Folder, ...] = ()
    opened: float = 0  # when the top agent's session began, in seconds since the epoch
    environment: Mapping[str, str] = {}
    process_root: str = ""  # where to find the files that a running program sees
    private_folders: Mapping[str, str] = {}  # its own /tmp and home, with their places on the host


class Verdict(Struct, frozen=True, gc=False):
    """A decision, and why. `reason` may quote an agent: show it through `terminal.visible`."""

    decision: Decision
    reason: str
    findings: tuple[Finding, ...] = ()
    rule: str = ""  # the deciding rule's id; empty when the mode decided
    tier: Tier | None = None
    span: Span = (0, 0)  # where the rule matched

    @property
    def flags(self) -> list[Flag]:
        return sorted({finding.flag for finding in self.findings})


class Remember(StrEnum):
    """For how long an acceptance holds, if for more than once."""

    SESSION = "session"
    PROJECT = "project"


class Allowed(Struct, frozen=True):
    """The rules that `Allow` offers, or has added."""

    subject: str
    rules: str  # TOML
    file: str  # empty for a session
    mode: Mode


class Answer(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"  # the caller or its session went away
    COVERED = "covered"  # by progressive approval: nobody was asked
    UNATTENDED = "unattended"  # nobody was there to ask
