"""The user's settings files as a sandbox sees them: copies without logins."""

import netrc
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from urllib.parse import quote

from ecluse.grants.git.config import GitConfig
from ecluse.grants.knowledge import tools
from ecluse.grants.settings import without_logins
from ecluse.grants.user import User, read_text
from ecluse.sandbox.mounts.mount import Mount, MountKind, link_mounts, reaching
from ecluse.sandbox.network.host_names import HostNames

#: For a command that may not sign. It can commit only in a repository of its own, as tests do.
_UNSIGNED = "[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n\tforceSignAnnotated = false\n"


def settings_mounts(user: User, folder: str, installing: Collection[str]) -> list[Mount]:
    """An install gets the real settings of its own registries."""
    mounts = []
    for name, tool in tools().items():
        for path in filter(os.path.isfile, user.paths(tool.settings)):
            if not user.may_show(path):
                continue
            text = read_text(path)
            real = os.path.realpath(path)
            public = without_logins(text)
            if name in installing or public == text:
                mounts += reaching(path, MountKind.READ)
            else:
                mounts += [*link_mounts(path), copy_of(public, real, folder)]
    return mounts


def git_mounts(user: User, config: GitConfig, folder: str, signs: bool) -> list[Mount]:
    """The user's identity, aliases, hooks and ignore list."""
    text, target = config.public_text(), os.path.join(user.home, ".gitconfig")
    mounts = [
        copy_of(text, target, folder, "signing-")
        if signs
        else copy_of(text + _UNSIGNED, target, folder)
    ]
    usual = ["$XDG_CONFIG_HOME/git/ignore", "$XDG_CONFIG_HOME/git/attributes"]
    for path in filter(user.may_show, [*user.paths(usual), *config.paths(user.home)]):
        mounts += reaching(path, MountKind.READ)
    return mounts


def netrc_mounts(user: User, hosts: Collection[str], folder: str) -> list[Mount]:
    """A ~/.netrc, as git, pip and go read it, with the entries of these hosts alone."""
    path = os.path.join(user.home, ".netrc")
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        entries = [
            f"machine {host} login {login} password {password}\n"
            for host, (login, _, password) in netrc.netrc(path).hosts.items()
            if host.lower() in hosts
        ]
        if entries:
            return [copy_of("".join(entries), path, folder)]
    return []


def hosts_mounts(names: HostNames, granted: Iterable[str], folder: str) -> list[Mount]:
    path = os.path.realpath("/etc/hosts")
    with names.lock:
        names.add(granted)
        return (
            [copy_of(names.added_to(read_text(path)), path, folder)] if os.path.isfile(path) else []
        )


def copy_of(text: str, target: str, folder: str, version: str = "") -> Mount:
    source = os.path.join(folder, version + quote(target, safe=""))
    if not os.path.exists(source) or read_text(source) != text:
        # In place, so that sandboxes that have it mounted see the change.
        with open(os.open(source, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(os.fsencode(text))
            file.truncate()  # last, so that a reader never finds it empty
    return Mount(MountKind.READ, source, target)
