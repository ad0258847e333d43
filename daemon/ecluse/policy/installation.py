"""Where Ecluse itself lives: what the policy is read from, and what nobody may tamper with."""

import os
import sys
from collections.abc import Iterable
from functools import cached_property

import ecluse
import ecluse_classifiers
from ecluse import locations
from ecluse.workspace.git import GitEnvironment, git_environment

# Guarded whatever the XDG variables say here, since the daemon may have been started without them.
_CONFIG = "/.config/ecluse"
_STATE = "/.local/state/ecluse"
_UNITS = ("/.config/systemd/user/ecluse.service", "/.config/systemd/user/ecluse.service.d")
_PROGRAMS = ("ecluse", "ecluse-hook")


class Installation:
    """The user's home and Ecluse's folders in it."""

    def __init__(
        self,
        home: str,
        config: str,
        state: str,
        sockets: str,
        extra_policies: Iterable[str] = (),
        git: GitEnvironment = (),
        client_config: str = "",
    ) -> None:
        self.home = os.path.normpath(home)
        self.git = git or git_environment(self.home, {})
        self.config = config
        #: The policy in a client's own configuration folder, if that is another. It only tightens.
        is_other = client_config and os.path.realpath(client_config) != os.path.realpath(config)
        self.client_policies = [os.path.join(client_config, "policy.toml")] if is_other else []
        self.state = state
        self.sockets = sockets
        self.has_zsh = False  # an agent's own shell may be zsh
        self.extra_policies = sorted({os.path.abspath(path) for path in extra_policies if path})

    @classmethod
    def current(
        cls, extra_policy: str = "", git: GitEnvironment = (), client_config: str = ""
    ) -> "Installation":
        """With what a client's environment says. Its policies add to this process's own."""
        machine = cls(
            os.path.expanduser("~"),
            locations.config_folder(),
            locations.state_folder(),
            locations.socket_folder(),
            [os.environ.get("ECLUSE_ORG_POLICY", ""), extra_policy],
            git or git_environment(os.path.expanduser("~"), os.environ),
            client_config,
        )
        machine.has_zsh = sys.platform == "darwin" or os.environ.get("SHELL", "").endswith("zsh")
        return machine

    @classmethod
    def with_home(cls, home: str) -> "Installation":
        """A machine that owes nothing to this process's environment."""
        return cls(home, home + _CONFIG, home + _STATE, f"{home}{_STATE}/run")

    @property
    def user_policy(self) -> str:
        return os.path.join(self.config, "policy.toml")

    @cached_property
    def homes(self) -> frozenset[str]:
        return _spellings([self.home])

    @cached_property
    def socket_folders(self) -> frozenset[str]:
        return _spellings([self.sockets, f"/run/user/{os.getuid()}/ecluse"])

    @cached_property
    def private(self) -> frozenset[str]:
        """What a command has no business seeing."""
        return self.socket_folders | _spellings([self.state, self.home + _STATE])

    @cached_property
    def own(self) -> frozenset[str]:
        """What a command may not change."""
        code = [*ecluse.__path__, *ecluse_classifiers.__path__]
        programs = [os.path.join(os.path.dirname(sys.executable), name) for name in _PROGRAMS]
        policy = [self.config, self.home + _CONFIG, self.user_policy, *self.extra_policies]
        policy += map(os.path.dirname, self.client_policies)
        organisation = os.path.dirname(locations.ORGANISATION_POLICY_FOLDER)
        return self.private | _spellings(
            [*code, *programs, *policy, organisation, *(self.home + unit for unit in _UNITS)]
        )

    @cached_property
    def real_paths(self) -> tuple[frozenset[str], frozenset[str]]:
        """`private` and the rest of `own`, with symlinks resolved."""
        private = frozenset(map(os.path.realpath, self.private))
        return private, frozenset(map(os.path.realpath, self.own)) - private


def _spellings(paths: Iterable[str]) -> frozenset[str]:
    """Each path before and after resolving symlinks."""
    return frozenset(spell(path) for path in paths for spell in (os.path.abspath, os.path.realpath))
