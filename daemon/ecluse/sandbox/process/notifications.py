"""Reads and answers the system calls that a sandbox's filter holds for the daemon."""

import ctypes
import errno
import fcntl
import os
import re
import select
import struct
import sys
from contextlib import suppress

from ecluse.api.jobs import Exec
from ecluse.sandbox.inside.kernel import SYSCALLS, call, syscall
from ecluse.sandbox.network.connections import ConnectCall

EXECS = ("execve", "execveat")
RENAMES = ("rename", "renameat", "renameat2")
#: The calls that can make a path, with the arguments that give its folder, if any, and its name.
CREATIONS = {
    **dict.fromkeys(("open", "creat", "mkdir", "mknod"), (None, 0)),
    **dict.fromkeys(("rename", "link", "symlink"), (None, 1)),
    **dict.fromkeys(("openat", "openat2", "mkdirat", "mknodat"), (0, 1)),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), (2, 3)),
    "symlinkat": (1, 2),
}

_NAMES = {number: name for name, number in SYSCALLS.items()}
_REQUEST, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = 1
_WAKE_ON_SAME_CPU = 1
_CURRENT_FOLDER = -100
_RESOLVE_IN_ROOT, _RESOLVE_NO_SYMLINKS = 0x10, 0x4
_MOST_LINKS = 40  # as many as the kernel follows
_PAGE = 4096
_LONGEST_ADDRESS = 128
_LONGEST_STRING, _MOST_BYTES = 128 << 10, 6 << 20  # as the kernel allows an exec


class HeldCall:
    """One system call. Its process waits, and reading its memory may raise OSError."""

    def __init__(self, request: bytearray) -> None:
        self.id, self.pid, _, number, _, _, *arguments = _REQUEST.unpack(request)
        self.name = _NAMES[number]
        self._arguments: list[int] = arguments
        self._pages: dict[int, bytes] = {}

    def starts_nothing(self) -> bool:
        """Whether an exec names a file that is surely absent, as most do in a search along PATH."""
        if self.name != "execve" or not os.path.isabs(path := self._string(self._arguments[0])):
            return False
        # A link such as /proc/self may lead somewhere for that process, and nowhere for us.
        if (found := self._open(path, _RESOLVE_NO_SYMLINKS)) >= 0:
            os.close(found)
        return found == -errno.ENOENT

    def program(self) -> Exec:
        """What an exec would start."""
        folder, path, argv = self._arguments[:3]
        if self.name == "execve":
            folder, path, argv = _CURRENT_FOLDER, folder, path
        named = self._string(path)
        real = self._resolved(os.path.join(self._folder(folder), named))
        return Exec(named or real, real, self._strings(argv), self._folder(_CURRENT_FOLDER))

    def destination(self) -> str:
        """The path that one of CREATIONS would make or replace, with its folder resolved."""
        folder, name = CREATIONS[self.name]
        path = self._string(self._arguments[name]).rstrip("/")
        if not os.path.isabs(path):
            start = _CURRENT_FOLDER if folder is None else self._arguments[folder]
            path = os.path.join(self._folder(start), path)
        for _ in range(_MOST_LINKS):
            path = os.path.join(self._resolved(os.path.dirname(path)), os.path.basename(path))
            if not (self.name.startswith(("open", "creat")) and os.path.islink(self._seen(path))):
                break
            path = os.path.join(os.path.dirname(path), os.readlink(self._seen(path)))
        return path

    def connection(self) -> ConnectCall:
        """What a `connect` asks for."""
        descriptor, start, length = self._arguments[:3]
        if not 0 <= (length := ctypes.c_int(length).value) <= _LONGEST_ADDRESS:
            raise OSError(errno.EINVAL, "no address is that long")
        pages = range(start // _PAGE, (start + length - 1) // _PAGE + 1)
        address = b"".join(map(self._page, pages))[start % _PAGE :][:length]
        return ConnectCall(self.pid, ctypes.c_int(descriptor).value, address, self._open_socket)

    def _open_socket(self, path: str) -> int:
        # A path that is too long for an address is often spelled from a folder's descriptor.
        if short := re.fullmatch(r"/(?:proc/self|dev)/fd/(\d{1,9})(/.*)?", path):
            path = self._folder(int(short[1])) + (short[2] or "")
        if (found := self._open(os.path.join(self._folder(_CURRENT_FOLDER), path))) < 0:
            raise OSError(-found, os.strerror(-found))
        return found

    def would_create(self, path: str) -> bool:
        """Whether the call would make its destination anew, if it went ahead."""
        if self.name == "openat2" and not self._number(self._arguments[2]) & os.O_CREAT:
            return False
        is_open = os.access(self._seen(os.path.dirname(path)), os.W_OK)
        return is_open and not os.path.lexists(self._seen(path))

    def _seen(self, path: str) -> str:
        return f"/proc/{self.pid}/root{path}"

    def _folder(self, descriptor: int) -> str:
        number = ctypes.c_int(descriptor).value
        link = "cwd" if number == _CURRENT_FOLDER else f"fd/{number}"
        return os.readlink(f"/proc/{self.pid}/{link}")

    def _resolved(self, path: str) -> str:
        """Follows symlinks as that process would."""
        path = path.rstrip("/") or "/"
        for own in ("/proc/self/", "/dev/"):
            if path.startswith((f"{own}fd/", f"{own}exe")):
                with suppress(OSError):
                    return os.readlink(f"/proc/{self.pid}/{path.removeprefix(own)}")
        if (found := self._open(path)) < 0:
            return path
        try:
            return os.readlink(f"/proc/self/fd/{found}")
        finally:
            os.close(found)

    def _open(self, path: str, flags: int = 0) -> int:
        """A descriptor, or the negated error. Raises OSError if the process cannot be looked at."""
        root = os.open(f"/proc/{self.pid}/root", os.O_PATH)
        how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT | flags)
        try:
            return syscall("openat2", root, os.fsencode(path), how, len(how))
        except OSError as error:
            return -(error.errno or errno.EIO)
        finally:
            os.close(root)

    def _strings(self, address: int) -> tuple[str, ...]:
        strings, size = [], 0
        while address and (pointer := self._number(address)):
            strings.append(self._string(pointer))
            address, size = address + 8, size + len(strings[-1]) + 9
            if size > _MOST_BYTES:
                raise OSError(errno.E2BIG, "too many arguments")
        return tuple(strings)

    def _string(self, address: int) -> str:
        text = b""
        while len(text) <= _LONGEST_STRING:
            number, start = divmod(address + len(text), _PAGE)
            page = self._page(number)
            if (end := page.find(0, start)) >= 0:
                return os.fsdecode(text + page[start:end])
            text += page[start:]
        raise OSError(errno.E2BIG, "an argument is too long")

    def _number(self, address: int) -> int:
        page, start = divmod(address, _PAGE)
        data = self._page(page)[start : start + 8]
        if len(data) < 8:
            data += self._page(page + 1)[: 8 - len(data)]
        return int.from_bytes(data, sys.byteorder)

    def _page(self, number: int) -> bytes:
        if number not in self._pages:
            page = ctypes.create_string_buffer(_PAGE)
            here = struct.pack("QQ", ctypes.addressof(page), _PAGE)
            there = struct.pack("QQ", number * _PAGE, _PAGE)
            call("process_vm_readv", self.pid, here, 1, there, 1, 0)
            self._pages[number] = page.raw
        return self._pages[number]


class HeldCalls:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        with suppress(OSError):  # from Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_SAME_CPU)

    def receive(self) -> HeldCall | None:
        """The next call, if one waits. Raises EOFError once the sandbox has no process left."""
        events = sum(event for _, event in self._poll.poll(0))
        if events & select.POLLHUP:
            raise EOFError
        if not events & select.POLLIN:
            return None  # receiving would block
        request = bytearray(_REQUEST.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, request)
        except (FileNotFoundError, InterruptedError):
            return None
        return HeldCall(request)

    def answer(self, held: HeldCall, error: int | None) -> None:
        """None lets the call go ahead. Zero reports success without making it."""
        answer = _ANSWER.pack(held.id, 0, -(error or 0), _CONTINUE if error is None else 0)
        with suppress(FileNotFoundError):  # it was killed meanwhile
            fcntl.ioctl(self.descriptor, _SEND, answer)
