"""Changes files at random, with every system call that can. It runs alone, also in a sandbox.

Usage: random_writer.py SEED PREFIX COUNT PAUSE NUMBERS. It keeps to the entries of the shared
folders whose names begin with PREFIX, and prints the calls that succeeded.
"""

import ctypes
import json
import mmap
import os
import socket
import stat
import struct
import sys
import time
from contextlib import suppress
from random import Random

SHARED = (".", "shared", "shared/node_modules")
HERE, EXCHANGE, FOLLOW, EMPTY_PATH, REMOVE_FOLDER = -100, 2, 0x400, 0x1000, 0x200
WRITE = os.O_WRONLY | os.O_CREAT
libc = ctypes.CDLL(None, use_errno=True)


def acl(mode):
    """An access list that sets a file's mode."""
    entries = zip((1, 4, 0x20), (mode >> 6, mode >> 3 & 7, mode & 7), strict=True)
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each, -1) for each in entries)


class RandomWriter:
    def __init__(self, seed, prefix, numbers):
        self.random, self.prefix, self.numbers = Random(seed), prefix, numbers
        self.used = set()
        self.kept_open = []

    def call(self, name, *arguments):
        if name not in self.numbers:
            raise OSError("this machine has no such call")
        words = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
        words = [ctypes.c_long(each) if isinstance(each, int) else each for each in words]
        if (result := libc.syscall(ctypes.c_long(self.numbers[name]), *words)) < 0:
            raise OSError(ctypes.get_errno(), name)
        self.used.add(name)
        return result

    def own(self):
        found = [
            f"{top}/{n}" for top in SHARED for n in sorted(os.listdir(top)) if n[0] == self.prefix
        ]
        for path in found:
            if stat.S_ISDIR(os.lstat(path).st_mode):
                found += [f"{path}/{name}" for name in sorted(os.listdir(path))]
        return found

    def step(self):
        random, own = self.random, self.own()
        folders = [*SHARED, *(path for path in own if stat.S_ISDIR(os.lstat(path).st_mode))]
        new = f"{random.choice(folders)}/{self.prefix}{random.choice('abcdeé *')}"
        old = random.choice(
            [path for path in own if not stat.S_ISFIFO(os.lstat(path).st_mode)] or [new]
        )
        either = random.choice([old, new])
        if os.path.exists(either) and not (os.path.isfile(either) or os.path.isdir(either)):
            either = old if os.path.isfile(old) else new + "x"  # opening a pipe would block
        opened = []
        with suppress(OSError, ValueError):
            random.choice(self.choices(old, new, either, opened))()
        for descriptor in opened:
            os.close(descriptor)

    def choices(self, old, new, either, opened):
        call, random = self.call, self.random
        mode = random.choice([0o700, 0o750, 0o755, 0o711])
        group = random.choice([-1, os.getgid()])

        def handle(path, flags=os.O_RDONLY | os.O_NONBLOCK):
            opened.append(os.open(path, flags))
            return opened[-1]

        def at(path):
            return handle(os.path.dirname(path)), os.path.basename(path)

        def fill(descriptor):
            os.write(descriptor, random.randbytes(random.choices([1, 40, 300_000], [3, 9, 1])[0]))
            (self.kept_open if random.random() < 0.1 else opened).append(descriptor)

        def mapped():
            with open(old, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
                file.close()
                memory[:1] = bytes([memory[0] ^ 1])

        def unnamed(by_descriptor):
            os.write(file := handle(os.path.dirname(new), os.O_WRONLY | os.O_TMPFILE), b"unnamed")
            os.fchmod(file, 0o644)
            named = (file, "") if by_descriptor else (HERE, f"/proc/self/fd/{file}")
            call("linkat", *named, HERE, new, EMPTY_PATH if by_descriptor else FOLLOW)

        def bind():
            with socket.socket(socket.AF_UNIX) as server:
                address = struct.pack("H", socket.AF_UNIX) + os.fsencode(new)
                call("bind", server.fileno(), address, len(address))
            os.unlink(new)  # a socket cannot be made again

        how = struct.pack("QQQ", WRITE | os.O_TRUNC, 0o644, 0)
        access = "system.posix_acl_access", acl(mode), 28, 0
        value = ctypes.create_string_buffer(acl(mode))
        at_access = access[0], struct.pack("QII", ctypes.addressof(value), 28, 0), 16
        return [
            lambda: fill(call("open", either, WRITE | os.O_APPEND, 0o644)),
            lambda: fill(call("openat", *at(either), WRITE | os.O_TRUNC, 0o644)),
            lambda: fill(call("openat2", HERE, os.path.abspath(either), how, len(how))),
            lambda: fill(call("creat", f"shared/../{either}", 0o600)),
            lambda: fill(os.open(f"/proc/self/fd/{handle(either)}", os.O_RDWR)),
            lambda: os.write(random.choice(self.kept_open or [-1]), b"later"),
            lambda: call("truncate", old, random.randrange(50)),
            lambda: call("mkdir", new, 0o755),
            lambda: call("mkdirat", *at(new), 0o700),
            lambda: call("mknod", new, stat.S_IFREG | 0o644, 0),
            lambda: call("mknodat", *at(new), stat.S_IFIFO | 0o644, 0),
            lambda: call("symlink", self.prefix + "a", new),
            lambda: call("symlinkat", self.prefix + "b", *at(new)),
            lambda: call("link", old, new),
            lambda: call("rename", old, new),
            lambda: call("renameat", *at(old), *at(new)),
            lambda: call(
                "renameat2", HERE, old, HERE, random.choice(self.own() or [new]), EXCHANGE
            ),
            lambda: call("unlink", old),
            lambda: call("rmdir", old),
            lambda: call("unlinkat", *at(old), REMOVE_FOLDER * os.path.isdir(old)),
            lambda: call("chmod", old, mode),
            lambda: call("fchmod", handle(old), mode),
            lambda: call("fchmodat", *at(old), mode),
            lambda: call("fchmodat2", handle(old, os.O_PATH), "", mode, EMPTY_PATH),
            lambda: call("chown", old, -1, group),
            lambda: call("lchown", old, -1, group),
            lambda: call("fchown", handle(old), -1, group),
            lambda: call("fchownat", *at(old), -1, group, 0),
            lambda: call("setxattr", old, *access),
            lambda: call("lsetxattr", old, *access),
            lambda: call("fsetxattr", handle(old), *access),
            lambda: call("setxattrat", *at(old), 0, *at_access) and value,
            lambda: call("removexattr", old, access[0]),
            lambda: call("lremovexattr", old, access[0]),
            lambda: call("fremovexattr", handle(old), access[0]),
            lambda: call("removexattrat", *at(old), 0, access[0]),
            lambda: call("utime", old, None),
            lambda: call("utimes", old, None),
            lambda: call("futimesat", *at(old), None),
            lambda: call("utimensat", handle(old), None, None, 0),
            lambda: unnamed(True),
            lambda: unnamed(False),
            mapped,
            bind,
        ]


if __name__ == "__main__":
    seed, prefix, count, pause, numbers = sys.argv[1:]
    writer = RandomWriter(int(seed), prefix, json.loads(numbers))
    for _ in range(int(count)):
        writer.step()
        if writer.random.random() < 0.03:
            time.sleep(float(pause))
    print(*sorted(writer.used))
