"""Which calls of ssh may run on the host: those to a granted remote, with harmless options."""

import getopt
import os
import re
import shlex
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from ecluse.grants.model import Grants
from ecluse_classifiers.addresses import Address, parse_address

_OPTIONS = "46CnqsTtvxaF:i:l:o:p:"
_HARMLESS_SETTING = re.compile(
    r"(?:(?:BatchMode|CheckHostIP|Compression|ConnectTimeout|ConnectionAttempts|IdentitiesOnly"
    r"|LogLevel|PasswordAuthentication|PreferredAuthentications|RequestTTY|ServerAlive\w+"
    r"|StrictHostKeyChecking)[= ][\w,-]+"
    r"|SendEnv=GIT_PROTOCOL|ClearAllForwardings[= ]yes|RemoteCommand[= ]none"
    r"|(?:Forward\w+|PermitLocalCommand|ControlMaster)[= ]no)",
    re.IGNORECASE,
)
_KNOWN_HOSTS = re.compile(r"UserKnownHostsFile[= ](/[\w./-]+)", re.IGNORECASE)
_DESTINATION = re.compile(r"(?:(\w[\w.@-]*)@)?(\w[\w.-]*|[\da-fA-F:]+)")
# These come first, since the first value of a setting is the one that counts.
_FORCED = ("-e", "none", "-o", "ClearAllForwardings=yes")
_FETCHES = ("git-upload-pack", "git-upload-archive", "git-lfs-authenticate", "git-lfs-transfer")


class SshCall(Struct, frozen=True):
    arguments: tuple[str, ...]
    address: Address
    for_git: bool


def permitted_call(arguments: Sequence[str], grants: Grants) -> SshCall | None:
    """The call is built anew from what was understood, so nothing else can be in it."""
    try:
        options, (destination, *command) = getopt.getopt(list(arguments), _OPTIONS)
        named = _DESTINATION.fullmatch(destination)
        kept = [word for option in options for word in _harmless(*option)]
        port = int(dict(options).get("-p", 22))
    except (getopt.GetoptError, ValueError):
        return None
    given = [name for name, _ in options]
    if not named or given.count("-p") > 1 or given.count("-l") > 1:
        return None
    address = Address(named[2].lower(), port)
    users = {user for user in (named[1], dict(options).get("-l")) if user}
    for remote in grants.remotes:
        if _covers(remote, address, users, " ".join(command), grants.push):
            built = (*_FORCED, *kept, "--", destination, *command)
            return SshCall(built, address, for_git=bool(urlsplit(remote).path))
    return None


def _harmless(option: str, value: str) -> list[str]:
    """Raises ValueError for an option that could run, write or forward something on the host."""
    if option == "-o" and (known := _KNOWN_HOSTS.fullmatch(value)):
        # Ssh adds to the user's file, but only reads the global one.
        return ["-o", f"GlobalKnownHostsFile={known[1]}", "-o", f"UserKnownHostsFile={os.devnull}"]
    if (
        (option == "-o" and not _HARMLESS_SETTING.fullmatch(value))
        or (option == "-F" and value != os.devnull)
        or (option == "-i" and not os.path.isabs(value))
        or (option == "-l" and not re.fullmatch(r"\w[\w.@-]*", value))
    ):
        raise ValueError(option)
    return [option, value] if f"{option[1]}:" in _OPTIONS else [option]


def _covers(remote: str, address: Address, users: set[str], command: str, push: bool) -> bool:
    """A remote with a path is a repository. One without is a host, for any command."""
    granted, parts = parse_address(remote), urlsplit(remote)
    if granted is None or "ssh" not in parts.scheme or granted.host != address.host:
        return False
    if not parts.path:
        return parts.port in (None, address.port)
    if granted.port != address.port or not users <= {parts.username}:
        return False
    return _is_git_command(command, unquote(parts.path), push)


def _is_git_command(command: str, path: str, push: bool) -> bool:
    match = re.fullmatch(r"(git-[a-z-]+) (?:'([^'!]*)'|([\w./~-]+))( download| upload)?", command)
    if not match or (match[2] or match[3] or "").lstrip("/") != path.lstrip("/"):
        return False
    if match[1] == "git-receive-pack" or match[4] == " upload":
        return push and match[1] in ("git-receive-pack", *_FETCHES)
    return match[1] in _FETCHES


def users_command(environment: dict[str, str], configured: str) -> str:
    """The shell words with which git would start ssh on the host."""
    program = shlex.quote(environment.get("GIT_SSH") or "ssh")
    return environment.get("GIT_SSH_COMMAND") or configured or program
