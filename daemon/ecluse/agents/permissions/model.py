"""An agent's own rules, in one form for all agents."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import re2  # type: ignore[import-untyped]
import tomlkit
from msgspec import Struct

from ecluse.api.verdict import Decision, Folder, Mode
from ecluse.policy.rules.patterns import Fit, HostPattern, PathPattern, require_visible
from ecluse.sessions.operations.proposals import Proposal
from ecluse.text.terminal import visible
from ecluse_classifiers.analysis import (
    CHANGES,
    Access,
    Resource,
)

Json = dict[str, Any]
_ON_THE_NETWORK = frozenset({Resource.HOST, Resource.REGISTRY, Resource.GIT_REMOTE})


class AgentRule(Struct, frozen=True):
    """With neither `command`, `arguments` nor `paths`, it covers every call of its tools."""

    decision: Decision
    name: str  # as a person would find it in their settings
    tools: tuple[str, ...] = ("*",)  # globs
    command: Callable[[str], object] | None = None  # tests one simple command
    arguments: re.Pattern[str] | None = None  # is searched for in the arguments as JSON
    paths: tuple[PathPattern, ...] = ()
    outside_only: bool = False  # `paths` count only outside the workspace
    rank: float = 0  # the highest rule that matches decides, and among equals the strictest


class AgentBan(Struct, frozen=True):
    """What the agent's own sandbox would keep from any code, so that ours must too."""

    name: str
    path: str = ""
    access: tuple[str, ...] = ()
    host: str = ""


class Permissions(Struct, frozen=True):
    rules: tuple[AgentRule, ...] = ()
    folders: tuple[Folder, ...] = ()
    at_most: Mode | None = None
    #: Whether the agent confines its commands. Only then do `bans` and `hosts` count.
    confines: bool = False
    bans: tuple[AgentBan, ...] = ()
    hosts: tuple[HostPattern, ...] = ()  # all that an allowed command may reach unasked
    is_exclusive: bool = False  # an organisation lets no other settings allow anything
    sees_only_urls: bool = False  # it holds `hosts` only against the addresses in a command

    def __add__(self, other: "Permissions") -> "Permissions":
        modes = [mode for mode in (self.at_most, other.at_most) if mode]
        return Permissions(
            self.rules + other.rules,
            self.folders + other.folders,
            min(modes, default=None),
            self.confines or other.confines,
            self.bans + other.bans,
            self.hosts + other.hosts,
            self.is_exclusive or other.is_exclusive,
            self.sees_only_urls or other.sees_only_urls,
        )

    def bans_as_policy(self, workspace: str, home: str) -> str:
        return _as_policy(self.bans, workspace, home) if self.confines else ""

    def reaches(self, proposal: Proposal) -> bool:
        """Whether the agent would have let an allowed command reach what this one is to."""
        uses = [use for use in proposal.analysis.uses if use.resource in _ON_THE_NETWORK]
        if not (self.confines and uses):
            return True
        hosts = [use.name or "unknown" for use in uses if use.resource is not Resource.REGISTRY]
        if self.sees_only_urls:
            hosts = hosts if "://" in proposal.command else []
        elif grants := proposal.grants:
            hosts += [*grants.hosts, *(grants.installing.hosts if grants.installing else ())]
        return all(any(each.fit(host) is not Fit.NO for each in self.hosts) for host in hosts)


def path_ban(name: str, path: str, access: tuple[str, ...], home: str) -> AgentBan:
    """Raises ValueError for a path that a policy could not hold."""
    require_visible(path)
    path_patterns(path, (), home)
    return AgentBan(name, path, access)


def host_pattern(text: str) -> HostPattern:
    """From a host or a URL, of which all but the host is left out. Raises ValueError."""
    return HostPattern(text.strip().rpartition("://")[2].partition("/")[0])


def host_ban(name: str, text: str) -> AgentBan:
    host = host_pattern(text)
    return AgentBan(name, host=host.name + (f":{host.port}" if host.port else ""))


@lru_cache(32)
def _as_policy(bans: tuple[AgentBan, ...], workspace: str, home: str) -> str:
    """People hide their whole home and then let the project back in. Our sandbox does that too."""

    def hides_workspace(ban: AgentBan) -> bool:
        patterns = path_patterns(ban.path, (), home) if "read" in ban.access else ()
        return any(pattern.covers(workspace) for pattern in patterns)

    tables = [
        {"id": f"agent-{number}", "reason": f"{visible(ban.name)} denies it."}
        | ({"host": ban.host} if ban.host else {"path": ban.path, "access": list(ban.access)})
        for number, ban in enumerate(bans, 1)
        if not hides_workspace(ban)
    ]
    return tomlkit.dumps({"ban": tables}) if tables else ""


def command_glob(glob: str) -> Callable[[str], object]:
    """`*` stands for any text. After a space at the end, it also stands for no further word."""
    stem = glob.removesuffix(" *")
    expression = ".*".join(map(re2.escape, stem.split("*"))) + (r"(\s.*)?" if stem != glob else "")
    test: Callable[[str], object] = re2.compile(f"(?s){expression}").fullmatch
    return lambda text: test(text.encode(errors="replace").decode())


def path_patterns(text: str, accesses: Iterable[Access], home: str) -> tuple[PathPattern, ...]:
    return tuple(PathPattern.parse(text, frozenset(accesses), home))


def access_of(is_writable: bool) -> frozenset[Access]:
    return frozenset({Access.READ, Access.LIST, *(CHANGES if is_writable else ())})
