"""Git's configuration: the part that a sandbox may see, and the part that it may change."""

import os
import re
from collections import Counter
from contextlib import suppress

from ecluse.disk.nofollow import open_parent
from ecluse.grants.user import User
from ecluse.text.masking import find_secrets
from ecluse.workspace.git import GitError, git_environment
from ecluse.workspace.git_settings import ListedSettings, settings_in, settings_of
from ecluse.workspace.repository import Repository
from ecluse_classifiers.addresses import parse_address

_Entry = tuple[str, str]  # a key, with its section and name in lower case, and its value

_PRIVATE_KEY = re.compile(
    r"(include|includeif|credential|sendemail|imap)\..*|core\.(askpass|sshcommand)"
    r"|http\.(.*\.)?(extraheader|cookiefile|proxy|sslkey|sslcert)|.*\.[^.]*(token|passw|secret)[^.]*"
)
_PATH_KEY = re.compile(
    r"core\.(excludesfile|attributesfile|hookspath)|commit\.template|init\.templatedir"
    r"|http\.(.*\.)?sslca(info|path)|gpg\.ssh\.allowedsignersfile|blame\.ignorerevsfile"
)
_LOGIN_KEY = re.compile(r"(?:url|http)\.(.+)\.(?:insteadof|pushinsteadof|extraheader)")
_BRANCH_KEY = re.compile(r"branch\..+\.(merge|rebase|description|[a-z]+-merge-base)")
_BRANCH_REMOTE_KEY = re.compile(r"branch\..+\.(remote|pushremote)")
_LARGEST_CONFIG = 1 << 20


class GitConfig:
    """What git on the host makes of its configuration for the workspace, with all includes."""

    def __init__(self, user: User) -> None:
        environment = git_environment(user.home, user.environment)
        repository, settings = Repository.around(user.workspace, environment), ListedSettings()
        # Where git cannot read them, it does not get so far as to need them in a sandbox either.
        with suppress(GitError):
            settings = settings_in("/", (), environment)
            settings = repository.settings() if repository else settings
        self._entries = settings.entries
        scoped = zip(settings.scopes, settings.entries, strict=True)
        self._users = [entry for scope, entry in scoped if scope in ("global", "command")]

    def get(self, key: str) -> str:
        return dict(self._entries).get(key, "")

    def public_text(self) -> str:
        """The user's own configuration as one file, less all that may hold a login."""
        lines = []
        for key, value in self._users:
            if not _is_private(key, value):
                section, _, rest = key.partition(".")
                subsection, dot, name = rest.rpartition(".")
                header = f"{section} {_quoted(subsection)}" if dot else section
                lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
        return "".join(lines)

    def logins_for(self, hosts: set[str]) -> list[_Entry]:
        """The user's entries that hold a login for one of the hosts, and for no other."""
        return [
            (key, value)
            for key, value in self._users
            if _is_private(key, value)
            and (match := _LOGIN_KEY.fullmatch(key))
            and (address := parse_address(match[1]))
            and address.host in hosts
        ]

    def paths(self, home: str) -> list[str]:
        """Those that the user's own entries name. A repository's do not get a path mounted."""
        return self._paths(_PATH_KEY, home)

    def lfs_storage(self, home: str) -> list[str]:
        return self._paths(re.compile(r"lfs\.storage"), home)[-1:]

    def _paths(self, keys: re.Pattern[str], home: str) -> list[str]:
        named = [value for key, value in self._users if keys.fullmatch(key)]
        named = [home + path[1:] if path.startswith("~/") else path for path in named]
        return [os.path.normpath(path) for path in named if os.path.isabs(path)]

    def rewritten(self, url: str, push: bool) -> str:
        """The URL that git really uses, after `insteadOf` and `pushInsteadOf`."""
        for name in [".pushinsteadof"] * push + [".insteadof"]:
            fitting = [
                (prefix, key[len("url.") : -len(name)])
                for key, prefix in self._entries
                if key.startswith("url.") and key.endswith(name) and url.startswith(prefix)
            ]
            if fitting:
                prefix, base = max(fitting, key=lambda pair: len(pair[0]))
                return base + url[len(prefix) :]
        return url


def record_branch_keys(config: str, new: bytes) -> bool:
    """Does git's rename of `config.lock`, which holds `new`, if only branches' upstreams differ.

    The file is written in place, since replacing it would take its read-only mount away.
    """
    try:
        with open_parent(config) as (folder, name):
            descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder)
            with open(descriptor, "r+b") as file:
                if len(new) > _LARGEST_CONFIG or not _only_branches_differ(file.read(), new):
                    return False
                file.seek(0)
                file.write(new)
                file.truncate()
            os.unlink(f"{name}.lock", dir_fd=folder)
    except (OSError, GitError):
        return False
    return True


def _only_branches_differ(old_text: bytes, new_text: bytes) -> bool:
    old, new = list(settings_of(old_text).entries), list(settings_of(new_text).entries)

    def fixed(entries: list[_Entry]) -> list[_Entry]:
        return [entry for entry in entries if not entry[0].startswith("branch.")]

    remotes = {match[1] for key, _ in old if (match := re.fullmatch(r"remote\.(.+)\.url", key))}
    # A renamed branch takes along whatever it had.
    known = {(key.rpartition(".")[2], value) for key, value in old if key.startswith("branch.")}
    return fixed(old) == fixed(new) and all(
        _BRANCH_KEY.fullmatch(key)
        or (_BRANCH_REMOTE_KEY.fullmatch(key) and value in {".", *remotes})
        or (key.rpartition(".")[2], value) in known
        for key, value in Counter(new) - Counter(old)
    )


def _is_private(key: str, value: str) -> bool:
    text = f"{key} {value}"
    has_login = re.search(r"https?://[^/@\s]+@", text)
    return bool(_PRIVATE_KEY.fullmatch(key) or has_login or find_secrets(value))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
