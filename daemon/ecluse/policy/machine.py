"""Where Ecluse itself lives: what the policy is read from, and what nobody may tamper with."""

import os
import sys
from collections.abc import Iterable
from functools import cached_property

import ecluse
import ecluse_classifiers
from ecluse import locations

_PROGRAMS = ("ecluse", "ecluse-hook")


class Machine:
    """The user's home and Ecluse's folders in it."""

    def __init__(
        self, home: str, config: str, state: str, sockets: str, extra_policies: Iterable[str] = ()
    ) -> None:
        self.home = os.path.normpath(home)
        self.config = config
        self.state = state
        self.sockets = sockets
        self.extra_policies = sorted({os.path.abspath(path) for path in extra_policies if path})

    @classmethod
    def current(cls, extra_policy: str = "") -> "Machine":
        """`extra_policy` is a client's ECLUSE_ORG_POLICY, which adds to this process's own."""
        return cls(
            os.path.expanduser("~"),
            locations.config_folder(),
            locations.state_folder(),
            locations.socket_folder(),
            [os.environ.get("ECLUSE_ORG_POLICY", ""), extra_policy],
        )

    @classmethod
    def with_home(cls, home: str) -> "Machine":
        """A machine that owes nothing to this process's environment."""
        state = f"{home}/.local/state/ecluse"
        return cls(home, f"{home}/.config/ecluse", state, f"{state}/run")

    @property
    def user_policy(self) -> str:
        return os.path.join(self.config, "policy.toml")

    @cached_property
    def homes(self) -> frozenset[str]:
        return _spellings([self.home])

    @cached_property
    def socket_folders(self) -> frozenset[str]:
        return _spellings([self.sockets])

    @cached_property
    def private(self) -> frozenset[str]:
        """What a command has no business seeing."""
        return _spellings([self.state, self.sockets])

    @cached_property
    def own(self) -> frozenset[str]:
        """What a command may not change."""
        code = [*ecluse.__path__, *ecluse_classifiers.__path__]
        programs = [os.path.join(os.path.dirname(sys.executable), name) for name in _PROGRAMS]
        policy = [self.config, self.user_policy, *self.extra_policies]
        organisation = os.path.dirname(locations.ORGANISATION_POLICY_FOLDER)
        return self.private | _spellings([*code, *programs, *policy, organisation])


def _spellings(paths: Iterable[str]) -> frozenset[str]:
    """Each path before and after resolving symlinks."""
    return frozenset(spell(path) for path in paths for spell in (os.path.abspath, os.path.realpath))
