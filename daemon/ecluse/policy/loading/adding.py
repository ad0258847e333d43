"""Adds rules that a person has chosen to their own policy file. All of this blocks."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ecluse.api.verdict import Tier
from ecluse.disk.atomic import write_atomically
from ecluse.policy.loading.documents import read_text
from ecluse.policy.loading.files import PolicyFile, Source, load
from ecluse.policy.model import Policy

_EMPTY = "version = 1\n"


def loaded(rules: str, name: str, policy: Policy) -> PolicyFile:
    """`rules` are a policy file's tables. Raises DocumentError."""
    return _load(_EMPTY + rules, name, policy)


def add_to_user_policy(rules: str, policy: Policy) -> str:
    """Returns the file's path. Raises DocumentError or OSError, and then changes nothing."""
    named = policy.machine.user_policy
    path = os.path.realpath(named)  # a link into a person's dotfiles stays a link
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with _locked(os.path.dirname(path)):
        text = read_text(path) if os.path.exists(path) else _EMPTY
        _load(text, named, policy)
        merged = _merged(text.replace("\r\n", "\n"), rules)
        _load(merged, named, policy)
        ending = "\r\n" if "\r\n" in text else "\n"
        write_atomically(path, merged.replace("\n", ending).encode())
    return named


def _load(text: str, name: str, policy: Policy) -> PolicyFile:
    source = Source(name, Tier.USER, is_stored=False)
    return load(source, text, policy.programs[Tier.USER], policy.machine.home)


def _merged(text: str, rules: str) -> str:
    """The file's own text stays as it is, and a table that it already has is not added again."""
    import tomlkit  # slow to import, and seldom needed

    document, appended = tomlkit.parse(text), ""
    for kind, tables in tomlkit.parse(rules).items():
        present = document.get(kind, ())
        for table in (each for each in tables if each.unwrap() not in list(present)):
            if isinstance(present, tomlkit.items.Array):  # `allow = [...]` takes no `[[allow]]`
                present.append(table.unwrap())
            else:
                appended += f"\n[[{kind}]]\n{table.as_string().strip()}\n"
    return document.as_string().removesuffix("\n") + "\n" + appended


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
