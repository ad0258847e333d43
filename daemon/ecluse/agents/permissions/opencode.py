"""opencode's rules, which its plugin sends with each call. The last one that matches decides."""

import re
from functools import lru_cache

import msgspec
from msgspec import Struct

from ecluse.agents.permissions.model import (
    AgentRule,
    Permissions,
    access_of,
    command_glob,
    path_patterns,
)
from ecluse.agents.permissions.sources import AgentSetup
from ecluse.api.verdict import Decision


class _OpencodeRule(Struct, frozen=True):
    permission: str
    pattern: str
    action: Decision


def read(around: AgentSetup) -> Permissions:
    rules = msgspec.convert(around.payload.get("rules", ()), tuple[_OpencodeRule, ...])
    return _translated(rules, around.home)


@lru_cache(32)
def _translated(given: tuple[_OpencodeRule, ...], home: str) -> Permissions:
    rules = []
    for rank, rule in enumerate(given):
        name = f"opencode's rule on `{rule.permission}`, `{rule.pattern}`,"
        if command_glob(rule.permission)("bash"):
            # `?` stands for one character, and a ban must not get narrower.
            pattern = (
                rule.pattern if rule.action is Decision.ALLOW else rule.pattern.replace("?", "*")
            )
            rules.append(AgentRule(rule.action, name, ("bash",), command_glob(pattern), rank=rank))
        elif rule.permission == "external_directory" and rule.action is not Decision.ASK:
            folder = re.sub(r"/?\*+$", "", rule.pattern)
            if folder.startswith(("/", "~/")) or (not folder and rule.action is Decision.DENY):
                paths = path_patterns(folder or "/", access_of(is_writable=True), home)
                rules.append(
                    AgentRule(rule.action, name, paths=paths, outside_only=True, rank=rank)
                )
    return Permissions(tuple(rules))
