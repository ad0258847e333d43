"""Codex's `.rules` files, and what its own sandbox is set to in this turn."""

import glob
import mmap
import shlex
from contextlib import suppress
from functools import lru_cache

import msgspec
from msgspec import Struct

from ecluse.agents.permissions.model import (
    AgentRule,
    Json,
    Permissions,
    command_glob,
    host_pattern,
    path_ban,
)
from ecluse.agents.permissions.sources import (
    AgentSetup,
    files_in,
    from_file,
    unreadable,
    writable,
)
from ecluse.api.verdict import Decision, Mode
from ecluse.policy.importers import codex
from ecluse.policy.importers.translation import Translation

_DECISIONS = {"allow": Decision.ALLOW, "ask": Decision.ASK, "ban": Decision.DENY}
_TURN = b'"type":"turn_context"'


class _TurnContext(Struct):
    sandbox_policy: Json = {}
    permission_profile: Json = {}


class _TranscriptLine(Struct):
    payload: _TurnContext


class _PrefixRules(Translation):
    """Takes the importer's rules as they are, and not as Ecluse's policy would word them."""

    def __init__(self, may_allow: bool) -> None:
        super().__init__()
        self.found = Permissions()
        self._may_allow = may_allow

    def add_prefix(self, origin: str, kind: str, words: list[str], reason: str = "") -> None:
        if kind != "allow" or (self._may_allow and "*" not in "".join(words)):
            name = f"Codex's rule on `{shlex.join(words)}` ({reason or origin})"
            test = command_glob(f"{' '.join(words)} *")
            self.found += Permissions((AgentRule(_DECISIONS[kind], name, ("Bash",), test),))

    def lose_commands(self, programs: object = ()) -> None:
        self.found += unreadable("a rules file", self._left_out[-1])


def read(around: AgentSetup) -> Permissions:
    own, payload = around.folder("CODEX_HOME", ".codex"), around.payload
    found = _turn(str(payload.get("transcript_path")), str(payload.get("turn_id")), around.home)
    in_project = dict.fromkeys(f"{root}/.codex" for root in (around.project, around.workspace))
    for folder in ("/etc/codex", own, *in_project):
        for path in files_in(f"{folder}/rules", ".rules"):
            found += from_file(path, _parse, folder not in in_project)
    return found


def _parse(path: str, text: str, may_allow: bool) -> Permissions:
    rules = _PrefixRules(may_allow)
    codex.translate(path, text, rules)
    return rules.found


@lru_cache(64)
def _turn(transcript: str, _turn_id: str, home: str) -> Permissions:
    """The client is let out of Codex's sandbox, so what the person chose for that holds here."""
    context = _TurnContext()
    with (
        suppress(OSError, ValueError),
        open(transcript, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
    ):
        if (at := text.rfind(_TURN)) >= 0:
            text.seek(text.rfind(b"\n", 0, at) + 1)
            context = msgspec.json.decode(text.readline(), type=_TranscriptLine).payload
    sandbox, bans = context.sandbox_policy, []
    for entry in context.permission_profile.get("file_system", {}).get("entries", ()):
        path = glob.escape(entry["path"].get("path", "")) or entry["path"].get("pattern")
        if path and entry["access"] in ("none", "deny"):
            bans.append(path_ban(f"Codex's rule on {path}", path, ("read", "write"), home))
    return Permissions(
        (),
        writable(sandbox.get("writable_roots", []), home, "/"),
        Mode.ALLOWLIST if sandbox.get("type") == "read-only" else None,
        confines=True,
        bans=tuple(bans),
        hosts=(host_pattern("*"),),  # what its rules allow runs outside its sandbox
    )
