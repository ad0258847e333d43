"""What narrows a rule to some workspaces, people, days, folders, targets and packages."""

import grp
import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from msgspec import Struct

from ecluse.policy.packages.patterns import PackagePattern
from ecluse.policy.rules.patterns import CommandPattern, HostPattern, PathPattern


class Circumstances(Struct, frozen=True):
    """Who is working, and on which day."""

    user: str
    groups: frozenset[str]
    today: date

    @classmethod
    def current(cls) -> "Circumstances":
        """From the user database, not from variables, which anybody can set."""
        user, groups = user_name(), set()
        for number in os.getgrouplist(user, os.getgid()):
            with suppress(KeyError):
                groups.add(grp.getgrgid(number).gr_name)
        return cls(user, frozenset(groups), date.today())


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container that is started with a bare number
        return str(os.getuid())


class Scope(Struct, frozen=True):
    """Where, for whom and until when something holds. What is left empty sets no limit."""

    workspaces: tuple[PathPattern, ...] = ()
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    last_day: date | None = None

    def holds(self, workspace: str, circumstances: Circumstances) -> bool:
        return (
            (not self.workspaces or covered(workspace, self.workspaces))
            and (not self.users or circumstances.user in self.users)
            and (not self.groups or not circumstances.groups.isdisjoint(self.groups))
            and not self.has_ended(circumstances.today)
        )

    def has_ended(self, today: date) -> bool:
        return self.last_day is not None and self.last_day < today


EVERYWHERE = Scope()


def covered(path: str, patterns: Iterable[PathPattern]) -> bool:
    return bool(path) and any(pattern.covers(path) for pattern in patterns)


class Narrowing(Struct, frozen=True):
    """What must be true of an invocation. What is left empty sets no limit."""

    folders: tuple[PathPattern, ...] = ()
    targets: tuple[str, ...] = ()
    packages: PackagePattern | None = None
    commands: tuple[CommandPattern, ...] = ()
    feeders: tuple[CommandPattern, ...] = ()  # one of these gives it its input


ANY_INVOCATION = Narrowing()


class Exemption(Struct, frozen=True):
    """One table of a rule's `unless`. All of it must hold."""

    scope: Scope
    narrowing: Narrowing
    hosts: tuple[HostPattern, ...] = ()

    @property
    def is_whole(self) -> bool:
        """Whether, within its scope, nothing is left of the rule."""
        return self.narrowing == ANY_INVOCATION and not self.hosts


class StandingGrant(Struct, frozen=True):
    """One grant of a `[[grant]]` table, spelt as a request's extra grants are."""

    name: str
    scope: Scope
    file: str
    position: int  # among the file's `[[grant]]` tables
    reason: str = ""
