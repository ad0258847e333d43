"""Joins a sandbox's namespaces from outside, to do one thing that needs capabilities there.

Whoever made a user namespace has every capability in it, so nothing inside needs any.
"""

import fcntl
import os
import socket
import stat
import sys
from collections.abc import Callable
from contextlib import suppress

from . import channel
from .kernel import call, syscall

#: A hidden file is a dangling link, and a closed one cannot be opened. Neither reads as empty.
HIDE, CLOSE, FREEZE, PIN, REPLACE = "hide", "close", "freeze", "pin", "replace"
#: Where the link in place of a hidden file leads: to a second one, which shows when it is followed.
MARKERS = "/proc/fs/hidden-by-ecluse"
NO_OVERLAY = "cannot mount an overlay"

_OWNER_OF_NAMESPACE = 0xB701
_NEW_MOUNT_NAMESPACE = 0x20000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _DETACH = 1, 32, 4096, 16384, 2
#: A folder that every sandbox has. New files wait there until they are mounted in their places.
_WORKBENCH = "/proc/tty"
_STRICT_ATIME, _CLONE, _NO_FOLLOW, _FROM_DESCRIPTOR, _CURRENT_FOLDER = 1 << 24, 1, 0x100, 4, -100


def main() -> None:
    """Standard input is the channel to the daemon. Its first message says what to do."""
    daemon = socket.socket(fileno=0)
    (action, as_owner, *arguments), (namespace,) = channel.receive(daemon)
    actions: dict[str, Callable[..., None]] = {
        "sockets": _make_sockets,
        "launch": _launch,
        "cover": _cover,
    }
    try:
        if as_owner:
            call("setns", fcntl.ioctl(namespace, _OWNER_OF_NAMESPACE), 0)
        call("setns", namespace, 0)
        actions[action](daemon, *arguments)
    except OSError as error:
        sys.exit(str(error))
    os._exit(0)  # the daemon waits, and a tidy end takes milliseconds


def _make_sockets(daemon: socket.socket, family: int, count: int) -> None:
    channel.send(daemon, ("sockets",), [socket.socket(family).detach() for _ in range(count)])


def _launch(_: socket.socket, overlays: list[tuple[str, str, str, bool]], argv: list[str]) -> None:
    """Starts bubblewrap where it can see the overlays. Its own options for them are too new."""
    if overlays:
        call("unshare", _NEW_MOUNT_NAMESPACE)
    for lower, upper, folder, required in overlays:
        merged = os.path.join(folder, "merged")
        try:
            _overlay(lower, upper, os.path.join(folder, "work"), merged)
        except OSError as error:
            if required:
                sys.exit(f"{NO_OVERLAY} on {lower}: {error.strerror}")
            _bind(lower, merged, read_only=True)
    os.execv(argv[0], argv)


def _overlay(lower: str, upper: str, work: str, merged: str) -> None:
    # By descriptor, since the options have no safe spelling for every path. Without `volatile`,
    # unmounting would flush the whole disk.
    folders = {"lowerdir": lower, "upperdir": upper, "workdir": work}
    options = [f"{key}=/proc/self/fd/{os.open(path, os.O_PATH)}" for key, path in folders.items()]
    _mount("overlay", merged, "overlay", 0, ",".join([*options, "userxattr", "volatile"]))


def _cover(_: socket.socket, covers: list[tuple[str, str, bytes]]) -> None:
    """Every source is in the sandbox's own view, so no symlink can bring in a host path."""
    _mount("tmpfs", _WORKBENCH, "tmpfs", 0, "mode=755")
    for index, (path, how, text) in enumerate(covers):
        try:
            if how != PIN:
                _cover_one(path, how, text, f"{_WORKBENCH}/{index}")
        except FileNotFoundError:
            continue  # the helper notices if it comes back
        except OSError as error:
            sys.exit(f"cannot {how} {path}: {error.strerror}")
    if pins := [path for path, how, _ in covers if how == PIN]:
        _pin(pins)
    else:
        call("umount2", os.fsencode(_WORKBENCH), _DETACH)


def _pin(folders: list[str]) -> None:
    """Keeps folders from being renamed, as no mount point can be.

    They become mount points in a second view that is then buried. In the view that commands use
    they stay plain folders, so files can still be linked and renamed into them.
    """
    top = os.path.commonpath(map(os.path.dirname, folders))
    view, empty = f"{_WORKBENCH}/view", f"{_WORKBENCH}/empty"
    os.mkdir(view)
    os.mkdir(empty)
    _bind(top, view, read_only=False)
    for folder in sorted(folders, reverse=True):
        with suppress(FileNotFoundError):
            _bind(empty, os.path.join(view, os.path.relpath(folder, top)), read_only=False)
    _bind(empty, _WORKBENCH, read_only=True)


def _cover_one(path: str, how: str, text: bytes, stand_in: str) -> None:
    mode = os.lstat(path).st_mode
    if os.path.realpath(path) != path:
        raise OSError(0, "it has become a symbolic link")
    if how == FREEZE:
        _bind(path, path, read_only=True)
        return
    if how == HIDE and not stat.S_ISDIR(mode):
        os.symlink(_new_marker(), stand_in)
        link = syscall("open_tree", _CURRENT_FOLDER, stand_in.encode(), _CLONE | _NO_FOLLOW)
        syscall("move_mount", link, b"", _CURRENT_FOLDER, os.fsencode(path), _FROM_DESCRIPTOR)
        os.close(link)
        return
    if stat.S_ISDIR(mode):
        os.mkdir(stand_in)
        os.symlink(_new_marker(), f"{stand_in}/{os.path.basename(MARKERS)}")
    else:
        with open(stand_in, "xb") as file:
            file.write(text)
    if how == CLOSE:
        os.chmod(stand_in, 0)
    _bind(stand_in, path, read_only=True)


def _new_marker() -> str:
    if not os.path.isdir(MARKERS):
        _mount("tmpfs", os.path.dirname(MARKERS), "tmpfs", _STRICT_ATIME, "mode=755,size=1m")
        os.mkdir(MARKERS)
    marker = f"{MARKERS}/secret-{os.urandom(4).hex()}"
    os.symlink("/proc/ask-for-the-grant", marker)
    os.utime(marker, (0, 0), follow_symlinks=False)
    return marker


def _bind(source: str, target: str, read_only: bool) -> None:
    _mount(source, target, "", _BIND | _RECURSIVE)
    if read_only:
        # A user namespace may not clear these. Their values are the same in both calls.
        kept = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        _mount("", target, "", _REMOUNT | _BIND | _READ_ONLY | kept)


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())
