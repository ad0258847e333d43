"""The system calls that can change a file, and what each of them asks for.

Calls that write through a descriptor are not here: the open that gave it was held.
"""

import errno
import os
import socket
import stat
import struct
from collections.abc import Callable
from enum import Enum, auto

from msgspec import Struct

from ecluse.sandbox.inside.seccomp import WRITING
from ecluse.sandbox.process.notifications import CURRENT_FOLDER, Found, HeldCall

_NO_FOLLOW, _REMOVES_FOLDER, _FOLLOW = 0x100, 0x200, 0x400
NO_REPLACE, EXCHANGE = 1, 2
_IN_ROOT = 0x10
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_KEEPS_OWNER = 0xFFFFFFFF


class Verb(Enum):
    READ = auto()
    OPEN = auto()
    MAKE_FOLDER = auto()
    MAKE_NODE = auto()
    SYMLINK = auto()
    LINK = auto()
    RENAME = auto()
    REMOVE = auto()
    MODE = auto()
    OWNER = auto()
    ATTRIBUTE = auto()
    TIMES = auto()

    __hash__ = object.__hash__  # an enum's own is slow, and these are looked up for each call


class _Form(Struct, frozen=True):
    """Which of a call's arguments are what. A missing folder is the current one."""

    verb: Verb
    folder: int | None
    path: int | None
    #: Its flags, and for a change of mode or owner the new value.
    flags: int | None = None
    value: int = 0
    follows: bool = False
    source: tuple[int | None, int] | None = None


def _family(verb: Verb, name: str, at_name: str, at_flags: int | None) -> dict[str, _Form]:
    """A call on a path, with its forms for a link, a descriptor and a path below a folder."""
    return {
        name: _Form(verb, None, 0, value=1, follows=True),
        f"l{name}": _Form(verb, None, 0, value=1),
        f"f{name}": _Form(verb, 0, None, value=1),
        at_name: _Form(verb, 0, 1, at_flags, value=2, follows=True),
    }


WRITES = {
    "openat": _Form(Verb.OPEN, 0, 1, flags=2),
    "open": _Form(Verb.OPEN, None, 0, flags=1),
    "openat2": _Form(Verb.OPEN, 0, 1),
    "creat": _Form(Verb.OPEN, None, 0),
    "truncate": _Form(Verb.OPEN, None, 0),
    "mkdir": _Form(Verb.MAKE_FOLDER, None, 0),
    "mkdirat": _Form(Verb.MAKE_FOLDER, 0, 1),
    "mknod": _Form(Verb.MAKE_NODE, None, 0),
    "mknodat": _Form(Verb.MAKE_NODE, 0, 1),
    "bind": _Form(Verb.MAKE_NODE, None, None),
    "symlink": _Form(Verb.SYMLINK, None, 1),
    "symlinkat": _Form(Verb.SYMLINK, 1, 2),
    "link": _Form(Verb.LINK, None, 1, source=(None, 0)),
    "linkat": _Form(Verb.LINK, 2, 3, flags=4, source=(0, 1)),
    "rename": _Form(Verb.RENAME, None, 1, source=(None, 0)),
    "renameat": _Form(Verb.RENAME, 2, 3, source=(0, 1)),
    "renameat2": _Form(Verb.RENAME, 2, 3, flags=4, source=(0, 1)),
    "unlink": _Form(Verb.REMOVE, None, 0),
    "rmdir": _Form(Verb.REMOVE, None, 0),
    "unlinkat": _Form(Verb.REMOVE, 0, 1, flags=2),
    **_family(Verb.MODE, "chmod", "fchmodat2", 3),
    "fchmodat": _Form(Verb.MODE, 0, 1, value=2, follows=True),
    **_family(Verb.OWNER, "chown", "fchownat", 4),
    **_family(Verb.ATTRIBUTE, "setxattr", "setxattrat", 2),
    **_family(Verb.ATTRIBUTE, "removexattr", "removexattrat", 2),
    "utime": _Form(Verb.TIMES, None, 0, follows=True),
    "utimes": _Form(Verb.TIMES, None, 0, follows=True),
    "futimesat": _Form(Verb.TIMES, 0, 1, follows=True),
    "utimensat": _Form(Verb.TIMES, 0, 1, flags=3, follows=True),
}
_IMPLIED_FLAGS = {"creat": os.O_WRONLY | os.O_CREAT | os.O_TRUNC, "truncate": os.O_WRONLY}
_CREATING = (Verb.MAKE_FOLDER, Verb.MAKE_NODE, Verb.SYMLINK, Verb.LINK)


class WriteCall(Struct, gc=False):
    held: HeldCall
    verb: Verb
    target: Found
    flags: int = 0
    #: What is renamed or linked to the target.
    source: Found | None = None

    def certain_error(self) -> int | None:
        """How the kernel would refuse it as things stand, where that is plain."""
        verb, exists = self.verb, self.target.status is not None
        if self.source and self.source.status is None:
            return errno.ENOENT
        if verb is Verb.OPEN:
            if exists:
                return errno.EEXIST if self.flags & _EXCLUSIVE == _EXCLUSIVE else None
            return None if self.flags & os.O_CREAT else errno.ENOENT
        if verb in _CREATING or (verb is Verb.RENAME and self.flags & NO_REPLACE):
            taken = errno.EADDRINUSE if self.held.name == "bind" else errno.EEXIST
            return taken if exists else None
        may_be_absent = verb is Verb.RENAME and not self.flags & EXCHANGE
        return None if exists or may_be_absent else errno.ENOENT

    def raise_plainer_error(self) -> None:
        """For a call that is refused, but would have failed anyway. Programs count on those."""
        seen, status = self.held.seen(self.target.path), self.target.status
        os.stat(os.path.dirname(seen))
        is_folder = status is not None and stat.S_ISDIR(status.st_mode)
        if self.verb is Verb.REMOVE and is_folder and os.listdir(seen):
            removes_folder = self.held.name == "rmdir" or self.flags & _REMOVES_FOLDER
            raise OSError(errno.ENOTEMPTY if removes_folder else errno.EISDIR, self.target.path)

    def may_only_read(self) -> bool:
        """Formatters open each file for reading and writing, and write only to those they mend."""
        status, how = self.target.status, self.flags & (os.O_ACCMODE | os.O_TRUNC | os.O_APPEND)
        is_plain = status is not None and stat.S_ISREG(status.st_mode) and status.st_nlink == 1
        return self.verb is Verb.OPEN and how == os.O_RDWR and is_plain

    def open_for_reading(self) -> int:
        """The file that was judged, through the sandbox's own mounts."""
        found = self.held.open_path(self.target.path)
        try:
            if not (self.target.status and os.path.samestat(os.fstat(found), self.target.status)):
                raise OSError(errno.EROFS, self.target.path)
            return os.open(f"/proc/self/fd/{found}", os.O_RDONLY)
        finally:
            os.close(found)

    def changes_nothing(self) -> bool:
        """Opening a pipe or a device does not, nor setting what is set already."""
        if (status := self.target.status) is None:
            return False
        if self.verb is Verb.OPEN:
            return not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode))
        values = self.held.arguments[WRITES[self.held.name].value :]
        if self.verb is Verb.MODE:
            return stat.S_IMODE(values[0]) == stat.S_IMODE(status.st_mode)
        owners = zip(values, (status.st_uid, status.st_gid), strict=False)
        return self.verb is Verb.OWNER and all(
            new & _KEEPS_OWNER in (old, _KEEPS_OWNER) for new, old in owners
        )


def decode(held: HeldCall, is_public: Callable[[str], bool] | None = None) -> WriteCall | None:
    """None if it names no file, or only reads a path that `is_public` as it is spelled.

    Raises OSError if the way to the file cannot be followed.
    """
    form, arguments = WRITES[held.name], held.arguments
    verb, follows, is_root = form.verb, form.follows, False
    flags = _IMPLIED_FLAGS.get(held.name, 0) if form.flags is None else arguments[form.flags]
    if held.name == "bind":
        if not (path := _socket_path(held.address())):
            return None
    else:
        path = (
            held.string(arguments[form.path])
            if form.path is not None and arguments[form.path]
            else ""
        )
    if verb is Verb.OPEN:
        if path in ("/dev/null", "/dev/tty") and not held.may_see_otherwise:
            return None
        if held.name == "openat2":
            flags, _, resolving = struct.unpack("QQQ", held.read(arguments[2], 24))
            is_root = bool(resolving & _IN_ROOT)
        if flags & (os.O_PATH | os.O_DIRECTORY) or not path:  # O_TMPFILE makes no name either
            return None
        follows = not flags & os.O_NOFOLLOW and flags & _EXCLUSIVE != _EXCLUSIVE
        verb = verb if flags & WRITING else Verb.READ
        is_plain_read = verb is Verb.READ and not (is_root or held.may_see_otherwise)
        if is_plain_read and is_public and is_public(path):
            return None
    elif follows:
        follows = not flags & _NO_FOLLOW
    folder = CURRENT_FOLDER if form.folder is None else arguments[form.folder]
    call = WriteCall(held, verb, held.find(folder, path, follows, is_root), flags)
    if form.source:
        start, name = form.source
        folder = CURRENT_FOLDER if start is None else arguments[start]
        follows = verb is Verb.LINK and bool(flags & _FOLLOW)
        call.source = held.find(folder, held.string(arguments[name]), follows)
    return call


def _socket_path(address: bytes) -> str:
    is_unix = address[:2] == struct.pack("H", socket.AF_UNIX)
    return os.fsdecode(address[2:].partition(b"\0")[0]) if is_unix else ""
