"""One system call that a sandbox's filter holds: its arguments, and what they name."""

import ctypes
import errno
import os
import re
import stat
import struct
import sys
from contextlib import ExitStack
from functools import partial

from msgspec import Struct

from ecluse.api.jobs import Exec
from ecluse.sandbox.inside.enter import MARKERS
from ecluse.sandbox.inside.kernel import SYSCALLS
from ecluse.sandbox.network.connections import ConnectCall

EXECS = ("execve", "execveat")
#: After one of these, a process may see other things at a path than its sandbox does.
MOUNTS = ("mount", "move_mount", "open_tree", "open_tree_attr", "pivot_root", "chroot", "setns")
CURRENT_FOLDER = -100

_NAMES = {number: name for name, number in SYSCALLS.items()}
REQUEST = struct.Struct("QIIiIQ6Q")
_RESOLVE_IN_ROOT, _RESOLVE_NO_SYMLINKS = 0x10, 0x4
_ONLY_PATH = os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC
_PLAIN = struct.pack("QQQ", _ONLY_PATH, 0, _RESOLVE_IN_ROOT | _RESOLVE_NO_SYMLINKS)
_MOST_LINKS = 40  # as many as the kernel follows
_PAGE = 4096
_LONGEST_ADDRESS = 128
_LONGEST_STRING, _MOST_BYTES = 128 << 10, 6 << 20  # as the kernel allows an exec
_OF_A_PROCESS = re.compile(r"/proc/\d+(/|$)")
_IS_NOT_NORMAL = re.compile(r"/(\.\.?)?(/|$)").search
_libc = ctypes.CDLL(None, use_errno=True)


class Found(Struct, gc=False):
    """What a path leads to."""

    #: As the sandbox spells it, without links. Empty for a pipe or a file that has been deleted.
    path: str
    status: os.stat_result | None
    #: It was named by a descriptor, so the call would not reach a new file at the path.
    is_descriptor: bool = False
    #: Known only where the path had to be followed step by step.
    folder_status: os.stat_result | None = None


class Reader:
    """Looks into the processes of one sandbox. This runs for every held call, so it is spare."""

    def __init__(self) -> None:
        #: A process has mounted something, or changed its root.
        self.has_own_mounts = False
        self._root: int | None = None
        self._page = ctypes.create_string_buffer(_PAGE)
        self._here = (ctypes.c_size_t * 2)(ctypes.addressof(self._page), _PAGE)
        self._there = (ctypes.c_size_t * 2)()
        self._one, self._none, self._size = map(ctypes.c_long, (1, 0, len(_PLAIN)))

    def close(self) -> None:
        if self._root is not None:
            os.close(self._root)

    def read(self, pid: int, address: int, size: int) -> "ctypes.Array[ctypes.c_char]":
        """At most a page. What it gives is good until the next call."""
        there, one = self._there, self._one
        there[0], there[1] = address, size
        if _libc.process_vm_readv(pid, self._here, one, there, one, self._none) != size:
            raise OSError(ctypes.get_errno() or errno.EFAULT, "its memory cannot be read")
        return self._page

    def status(self, pid: int, path: str) -> os.stat_result | None:
        """Of an absolute path. Raises OSError with ELOOP if a link lies on the way.

        A path with `..` gives EAGAIN if anything on the machine is renamed or mounted meanwhile.
        """
        if self._root is None:
            self._root = os.open(f"/proc/{pid}/root", os.O_PATH | os.O_CLOEXEC)
        name = os.fsencode(path)
        if (found := _libc.syscall(SYSCALLS["openat2"], self._root, name, _PLAIN, self._size)) < 0:
            if (error := ctypes.get_errno()) == errno.ENOENT:
                return None
            raise OSError(error, os.strerror(error))
        try:
            return os.fstat(found)
        finally:
            os.close(found)


class HeldCall:
    """For the listener's thread. Its process waits, and looking into that may raise OSError."""

    __slots__ = ("_reader", "arguments", "id", "name", "pid")

    def __init__(self, request: bytearray, reader: Reader) -> None:
        self.id, self.pid, _, number, _, _, *arguments = REQUEST.unpack(request)
        self.name = _NAMES[number]
        self.arguments: list[int] = arguments
        self._reader = reader

    @property
    def may_see_otherwise(self) -> bool:
        """Whether its process could have mounts that the sandbox does not."""
        return self._reader.has_own_mounts

    def starts_nothing(self) -> bool:
        """Whether an exec names a file that is surely absent, as most do in a search along PATH."""
        if self.name != "execve" or self._reader.has_own_mounts:
            return False
        try:
            path = self.string(self.arguments[0])
            return os.path.isabs(path) and self._reader.status(self.pid, path) is None
        except OSError:
            return False

    def program(self) -> Exec:
        """What an exec would start."""
        folder, path, argv, variables = self.arguments[:4]
        if self.name == "execve":
            folder, path, argv, variables = CURRENT_FOLDER, folder, path, argv
        named = self.string(path)
        try:
            real = self.find(folder, named, follow=True).path or named
        except OSError:
            real = os.path.join(os.readlink(self._link(folder)), named)
        cwd = os.readlink(self._link(CURRENT_FOLDER))
        environment, root = partial(self._strings, variables), f"/proc/{self.pid}/root"
        return Exec(named or real, real, self._strings(argv), cwd, environment, root)

    def address(self) -> bytes:
        """What a `bind` or a `connect` names."""
        if not 0 <= (length := ctypes.c_int(self.arguments[2]).value) <= _LONGEST_ADDRESS:
            raise OSError(errno.EINVAL, "no address is that long")
        return self.read(self.arguments[1], length)

    def connection(self) -> ConnectCall:
        descriptor = ctypes.c_int(self.arguments[0]).value
        return ConnectCall(self.pid, descriptor, self.address(), self.open_path)

    def find(self, folder: int, path: str, follow: bool, is_root: bool = False) -> Found:
        """Resolves a path as that process would. An empty one names the descriptor `folder`."""
        if path and not (self._reader.has_own_mounts or is_root):
            full = path if path[0] == "/" else f"{os.readlink(self._link(folder))}/{path}"
            try:
                status = self._reader.status(self.pid, full)
            except OSError as error:
                if error.errno not in (errno.ELOOP, errno.EAGAIN):
                    raise
            else:
                if not (follow and status and stat.S_ISLNK(status.st_mode)):
                    return Found(_normal(full) if _IS_NOT_NORMAL(full) else full, status)
        with ExitStack() as opened:
            return self._follow(folder, path, follow, is_root, opened)[0]

    def seen(self, path: str) -> str:
        """A name under which the daemon finds what the process does at a path without links."""
        return f"/proc/{self.pid}/root{path}"

    def string(self, address: int) -> str:
        text = b""
        while len(text) <= _LONGEST_STRING:
            size = min(_PAGE - address % _PAGE, _PAGE if text else 512)
            part = self._reader.read(self.pid, address, size).value[:size]
            if len(part) < size:
                return os.fsdecode(text + part)
            text, address = text + part, address + size
        raise OSError(errno.E2BIG, "an argument is too long")

    def read(self, address: int, size: int) -> bytes:
        return self._reader.read(self.pid, address, size).raw[:size] if size else b""

    def _strings(self, address: int) -> tuple[str, ...]:
        strings, size = [], 0
        while address and (pointer := int.from_bytes(self.read(address, 8), sys.byteorder)):
            strings.append(self.string(pointer))
            address, size = address + 8, size + len(strings[-1]) + 9
            if size > _MOST_BYTES:
                raise OSError(errno.E2BIG, "too many arguments")
        return tuple(strings)

    def _link(self, descriptor: int) -> str:
        number = ctypes.c_int(descriptor).value
        return f"/proc/{self.pid}/{'cwd' if number == CURRENT_FOLDER else f'fd/{number}'}"

    def open_path(self, path: str) -> int:
        """An O_PATH descriptor. It reads no memory, so any thread may call it."""
        with ExitStack() as opened:
            found, descriptor = self._follow(CURRENT_FOLDER, path, True, False, opened)
            if found.status is None:
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
            return os.dup(descriptor)

    def _follow(
        self, start: int, path: str, follow: bool, is_root: bool, opened: ExitStack
    ) -> tuple[Found, int]:
        """Goes name by name, since links such as /proc/self lead elsewhere for the daemon."""

        def enter(name: str, at: int | None = None, flags: int = os.O_PATH) -> int:
            opened.callback(os.close, descriptor := os.open(name, flags, dir_fd=at))
            return descriptor

        def root() -> int:
            return enter(self._link(start) if is_root else f"/proc/{self.pid}/root")

        here = root() if path.startswith("/") else enter(self._link(start))
        # The last name is kept, since a file that is replaced meanwhile no longer tells it.
        folder, links, named = None, 0, ""
        ahead = [name for name in reversed(path.split("/")) if name]
        while ahead:
            name, place, named = ahead.pop(), _name_of(here), ""
            if place == "/proc" and name in ("self", "thread-self"):
                here = enter(f"/proc/{self.pid}")
                continue
            if name == ".." and os.path.sameopenfile(here, root()):
                continue
            try:
                folder, here = here, enter(name, here, _ONLY_PATH)
            except FileNotFoundError:
                if ahead:
                    raise
                return Found(os.path.join(place, name), None, False, os.fstat(here)), here
            if not stat.S_ISLNK(os.fstat(here).st_mode) or not (ahead or follow):
                named = "" if name in (".", "..") else os.path.join(place, name)
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            if _OF_A_PROCESS.match(place):  # such a link leads to a file, whatever its text says
                folder, here = None, enter(name, folder)
            elif not (target := os.readlink("", dir_fd=here)).startswith(MARKERS):
                here = root() if target.startswith("/") else folder
                ahead += [each for each in reversed(target.split("/")) if each]
            else:
                named = os.path.join(place, name)
        status, name = os.fstat(here), named or _name_of(here)
        is_named = name.startswith("/") and not (folder is None and name.endswith(" (deleted)"))
        above = None if folder is None else os.fstat(folder)
        return Found(name if is_named else "", status, folder is None, above), here


def _name_of(descriptor: int) -> str:
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _normal(path: str) -> str:
    return "/" + os.path.normpath(path).lstrip("/")
