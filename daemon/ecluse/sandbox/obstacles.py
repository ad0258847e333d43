"""Works out what the sandbox stopped, from the errors that a command printed.

The kernel tells nobody when it refuses a path, so this is as much as can be known. Each guess is
checked against what the sandbox really showed.
"""

import os
import re
import signal
from collections.abc import Collection, Iterator, Mapping

from ecluse.api.jobs import Blocked, Level, Obstacle, Stream
from ecluse.grants.devices import is_device, is_own_device
from ecluse.grants.model import Grants
from ecluse.limits import Limits
from ecluse.sandbox.inside.enter import CLOSE, HIDE, PIN
from ecluse.sandbox.model import Bans
from ecluse.sandbox.mounts.masks import Mask
from ecluse.sandbox.mounts.mount import MountKind
from ecluse.sandbox.mounts.view import DEVICES, EMPTY, View
from ecluse.workspace.repository import Repository
from ecluse_classifiers.analysis import Access
from ecluse_classifiers.places import is_within

_REFUSED_WRITE = re.compile(r"read-only file system|(device or )?resource busy|EROFS|EBUSY", re.I)
_REFUSED = re.compile(
    rf"{_REFUSED_WRITE.pattern}|no such file|permission denied|ENOENT|EACCES"
    "|directory nonexistent|file exists|EEXIST",
    re.IGNORECASE,
)
_BAD_DESCRIPTOR = re.compile(rb"[Bb]ad file descriptor|EBADF")
_NO_NETWORK = re.compile(
    r"network is unreachable|failure in name resolution|could not resolve host"
    "|ENETUNREACH|EAI_AGAIN|UnknownHostException",
    re.IGNORECASE,
)
_LIMIT_SIGNS = {
    "file_size": re.compile(rb"File too large|File size limit exceeded|EFBIG"),
    "open_files": re.compile(rb"[Tt]oo many open files|EMFILE"),
}
_QUOTED_OR_WORD = re.compile(r"""['"‘`]([^'"‘’`]+)['"’]|([^\s:'"‘’`,()\[\]]+)""")  # noqa: RUF001
#: The first file that git writes for a change. The grant `git` does not open its settings.
_GIT_CHANGE = re.compile(r"/\.git/.*((?<!config)\.lock|FETCH_HEAD)$")
_CONNECTING = re.compile(r"\b(?:socket|connect(?:ion)?)\b ", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{?(\w+)")
_ASSIGNED = re.compile(r"\b(\w+)=")
_NAME = re.compile(r"\w{2,}")
_MOST_LINES = 20
_MOST_WORDS = 40


def over_limit(name: str, limits: Limits) -> Blocked:
    message = (
        f"The command reached its {name} limit of {limits.describe(name)}. "
        f"Ask for a higher {name} limit if it needs more."
    )
    return Blocked(Obstacle.LIMIT, name, message)


def limit_shown_by(status: int, output: Mapping[Stream, bytes]) -> str:
    """The limits that the kernel applies by failing a call."""
    if status == 128 + signal.SIGXFSZ:
        return "file_size"
    text = output[Stream.STDERR] + output[Stream.STDOUT] if status else b""
    return next((name for name, sign in _LIMIT_SIGNS.items() if text and sign.search(text)), "")


def failed_to_write(output: Mapping[Stream, bytes]) -> bool:
    """Whether it may have written to a file that it was given for reading alone."""
    return bool(_BAD_DESCRIPTOR.search(b"\n".join(output.values())))


def hidden_path(path: str) -> Blocked:
    return _path(path, "read", "is secret, so the sandbox hides it")


def left_out_of_git(grants: Grants, own: Collection[str]) -> list[Blocked]:
    """Git itself says nothing of them. `own` are the secrets that sandboxed code has made."""
    shown = [*grants.secrets_for_git, *own]
    paths = [path for path in grants.left_out if not any(is_within(path, s) for s in shown)]
    state = "is secret, so `git add` leaves it out. List it in .gitignore, unless it belongs in git"
    return [_path(path, "read", state) for path in paths[:_MOST_LINES]]


def secret_path(path: str) -> Blocked:
    return _path(path, "write", "is secret, so it cannot be changed")


def unless_banned(blocked: Blocked, bans: Bans) -> Blocked:
    """No grant lifts a ban, so the rule is named instead."""
    if blocked.obstacle is not Obstacle.PATH:
        return blocked
    path, is_read = blocked.target, blocked.grant.startswith("read:")
    accesses = [Access.READ] if is_read else [Access.WRITE, Access.DELETE, Access.READ]
    refusals = [bans.on_path(access, path) for access in accesses]
    # A ban also hides what its symlink leads to, and Ecluse hides its own state.
    refusals += ["A ban hides it." for hidden in bans.paths()[0] if is_within(path, hidden)]
    refusal = next(filter(None, refusals), None)
    return Blocked(Obstacle.PATH, path, f"{path} is closed. {refusal}") if refusal else blocked


def explain(
    status: int, output: Mapping[Stream, bytes], cwd: str, view: View, masks: Collection[Mask]
) -> Iterator[Blocked]:
    if view.level is Level.NONE or not any(output.values()):
        return
    errors, printed = (os.fsdecode(output[stream]) for stream in (Stream.STDERR, Stream.STDOUT))
    # Pipelines such as `make 2>&1 | tail` put errors on standard output, and exit 0.
    lines = [line for line in f"{errors}\n{printed}".splitlines() if _REFUSED.search(line)]
    for line in lines[-_MOST_LINES:]:
        paths = (_through_links(path, view) for path in _paths_in(line, cwd))
        found = (_stopped(path, line, view, masks) for path in paths)
        if blocked := next(filter(None, found), None):
            yield blocked
    if "not a git repository" in f"{errors}{printed}".lower():
        yield from _enclosing_repository(cwd, view)
    yield from _network(errors + printed if status else errors, view)


def lacked(
    status: int, output: Mapping[Stream, bytes], command: str, withheld: frozenset[str]
) -> Iterator[Blocked]:
    """The withheld variables that the command uses, or that its failure speaks of."""
    named = set(_VARIABLE.findall(command)) - set(_ASSIGNED.findall(command)) if withheld else set()
    if status and withheld:
        named.update(_NAME.findall(os.fsdecode(b"\n".join(output.values()))))
    for name in sorted(named & withheld)[:_MOST_LINES]:
        grant = f"variable:{name}"
        message = f"Your variable {name} is not passed on. Ask with the grant {grant}."
        yield Blocked(Obstacle.VARIABLE, name, message, grant)


def _enclosing_repository(cwd: str, view: View) -> Iterator[Blocked]:
    if (around := Repository.around(cwd)) and not _is_shown(f"{around.worktree}/.git", view):
        access = "write" if view.changes_git else "read"
        yield _path(around.worktree, access, "is the git repository, of which it sees only a part")


def _network(failure: str, view: View) -> Iterator[Blocked]:
    offline = not view.host_network or view.ports is not None
    if offline and _NO_NETWORK.search(failure):
        message = (
            "The sandbox knows only the hosts that it was granted. Ask with the grant host:NAME."
        )
        yield Blocked(Obstacle.NETWORK, "", message)


def _paths_in(line: str, cwd: str) -> list[str]:
    """The words that may be the path that an error is about, likeliest first."""
    refusal = _REFUSED.search(line)
    matches = list(_QUOTED_OR_WORD.finditer(line))[:_MOST_WORDS]
    quoted = [match[1] for match in matches if match[1]]
    # Shells write `bash: line 1: name: Read-only file system`.
    before = line[: refusal.start() if refusal else 0].rstrip(": ").rpartition(": ")[2].split()
    slashed = [match[2] for match in matches[1:] if "/" in (match[2] or "")]
    words = [*reversed(quoted), *(() if quoted else before[-1:]), *reversed(slashed)]
    return [os.path.normpath(os.path.join(cwd, word)) for word in words if "\0" not in word]


def _through_links(path: str, view: View) -> str:
    """A link in the workspace can lead out of the sandbox."""
    mount = view.mount_at(path)
    return os.path.realpath(path) if mount and mount.source == mount.target else path


def _stopped(path: str, line: str, view: View, masks: Collection[Mask]) -> Blocked | None:
    mount = view.mount_at(path)
    if not {Mask(path, CLOSE), Mask(path, HIDE)}.isdisjoint(masks) and not _REFUSED_WRITE.search(
        line
    ):
        return hidden_path(path)
    if _REFUSED_WRITE.search(line):
        if not view.changes_git and _GIT_CHANGE.search(path):
            message = "The git repository is read-only for this command. Ask with the grant git."
            return Blocked(Obstacle.PATH, path, message, "git")
        for mask in sorted(masks):
            if mask.how != PIN and (is_within(path, mask.path) or is_within(mask.path, path)):
                kind = "secret" if mask.how in (HIDE, CLOSE) else "protected"
                return _path(max(path, mask.path), "write", f"is {kind}, so it cannot be changed")
        if mount is None or mount.kind is MountKind.READ:
            return _path(path, "write", "is read-only for this command")
        return None
    if mount is not None and mount.source == mount.target:
        denied = (
            view.level is Level.LANDLOCK and "denied" in line and mount.kind is not MountKind.WRITE
        )
        return _path(path, "write", "is read-only for this command") if denied else None
    if _is_shown(path, view):
        return None
    if is_within(path, "/dev") and is_device(path):
        grant = f"device:{path}"
        return Blocked(
            Obstacle.PATH, path, f"{path} is a device. Ask with the grant {grant}.", grant
        )
    if os.path.lexists(path):
        return _path(path, "read", "exists, but is outside this command's sandbox")
    parent = os.path.dirname(path)
    # An absent socket means a server that is not running, which no grant would start.
    if os.path.isdir(parent) and not _is_shown(parent, view) and not _CONNECTING.search(line):
        return _path(path, "write", "does not exist, and cannot be created from this sandbox")
    return None


def _is_shown(path: str, view: View) -> bool:
    """Whether the sandbox has something at this path, be it the host's or its own."""
    if view.level is Level.FULL and any(is_within(mount.target, path) for mount in view.mounts):
        return True
    mount = view.mount_at(path)
    if mount is None or mount.source == EMPTY:
        return False
    if mount.source == DEVICES:
        return is_own_device(path)
    if mount.kind is MountKind.LINK or not os.path.isabs(mount.source):
        return True
    return os.path.lexists(mount.source + path.removeprefix(mount.target))


def _path(path: str, access: str, state: str) -> Blocked:
    grant = f"{access}:{path}"
    return Blocked(Obstacle.PATH, path, f"{path} {state}. Ask with the grant {grant}.", grant)
