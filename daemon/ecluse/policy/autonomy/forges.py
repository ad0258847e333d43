"""Whether a read from a forge stays with the project.

Whoever owns a repository may see the requests for it, so a read from a stranger's can carry the
workspace's data away. And the login opens more than this project.
"""

import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from ecluse_classifiers.addresses import as_url, parse_address
from ecluse_classifiers.analysis import Invocation


class _Spellings(Struct, frozen=True, forbid_unknown_fields=True):
    owners: tuple[str, ...]
    placeholders: frozenset[str]


@cache
def _spellings() -> _Spellings:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Spellings)


def is_projects_own(call: Invocation, forge: str, remotes: Collection[str]) -> bool:
    """`forge` is the host that the call reaches. A project that is hosted nowhere yet has no
    owner to compare with, so there a call must only say plainly what it reads."""
    hosted = list(_hosted(remotes))
    if any(value is None for name, value in call.variables if name.endswith("_REPO")):
        return False
    named = _owners_named(call)
    if None in call.argv and "--repo" in call.options and not named:
        return False
    if not hosted:
        return not named or None not in call.argv
    own = {owner for host, owner in hosted if _is_forge(host, forge)}
    return bool(own) and named <= own


def _hosted(remotes: Collection[str]) -> Iterator[tuple[str, str]]:
    """The host and the owner of each remote that lies on another machine."""
    for url in map(as_url, remotes):
        if "://" in url and (address := parse_address(url)) and not address.is_loopback:
            yield address.host, f"{url}//".split("/")[3].lower()


def _is_forge(host: str, forge: str) -> bool:
    """People with two accounts give a forge names such as `github-work` in ssh's settings."""
    name, ending = map(re.escape, forge.split(".")[-2:])
    return bool(re.fullmatch(rf"(?:.+\.)?{name}\.{ending}|{name}(?:\.{ending})?[\w-]*", host))


def _owners_named(call: Invocation) -> set[str]:
    variables = [f"{name}={value}" for name, value in call.variables]
    text = "\n".join([*(word or "?" for word in call.argv[1:]), *variables])
    found = (re.findall(each, text, re.MULTILINE | re.IGNORECASE) for each in _spellings().owners)
    return {owner.lower() for owners in found for owner in owners} - _spellings().placeholders
