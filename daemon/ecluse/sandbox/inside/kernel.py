"""The system calls that Python's standard library lacks."""

import ctypes
import os

#: The kernel inherits this resource limit but has not applied it since Linux 2.4. Its value marks
#: the processes of one command: unlike a parent or a session, `setsid` does not shed it.
RLIMIT_TAG = 10  # RLIMIT_LOCKS

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

MACHINES = ("x86_64", "aarch64")
#: System call numbers, in the order of MACHINES. None: that machine has no such call.
_NUMBERS = {
    "open": (2, None),
    "socket": (41, 198),
    "connect": (42, 203),
    "bind": (49, 200),
    "listen": (50, 201),
    "socketpair": (53, 199),
    "execve": (59, 221),
    "kill": (62, 129),
    "truncate": (76, 45),
    "rename": (82, None),
    "mkdir": (83, None),
    "rmdir": (84, None),
    "creat": (85, None),
    "link": (86, None),
    "unlink": (87, None),
    "symlink": (88, None),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "rt_sigqueueinfo": (129, 138),
    "utime": (132, None),
    "mknod": (133, None),
    "pivot_root": (155, 41),
    "setrlimit": (160, 164),
    "chroot": (161, 51),
    "mount": (165, 40),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "utimes": (235, None),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "openat": (257, 56),
    "mkdirat": (258, 34),
    "mknodat": (259, 33),
    "fchownat": (260, 54),
    "futimesat": (261, None),
    "unlinkat": (263, 35),
    "renameat": (264, 38),
    "linkat": (265, 37),
    "symlinkat": (266, 36),
    "fchmodat": (268, 53),
    "utimensat": (280, 88),
    "rt_tgsigqueueinfo": (297, 240),
    "prlimit64": (302, 261),
    "setns": (308, 268),
    "renameat2": (316, 276),
    "seccomp": (317, 277),
    "execveat": (322, 281),
    "io_uring_setup": (425, 425),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "pidfd_open": (434, 434),
    "openat2": (437, 437),
    "landlock_create_ruleset": (444, 444),
    "landlock_add_rule": (445, 445),
    "landlock_restrict_self": (446, 446),
    "fchmodat2": (452, 452),
    "setxattrat": (463, 463),
    "removexattrat": (466, 466),
    "open_tree_attr": (467, 467),
}
MACHINE = os.uname().machine
SYSCALLS = {
    name: number
    for name, numbers in _NUMBERS.items()
    if MACHINE in MACHINES and (number := numbers[MACHINES.index(MACHINE)]) is not None
}

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    """Calls the C library, and raises OSError as `os` would."""
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(name: str, *arguments: object) -> int:
    return call("syscall", SYSCALLS[name], *arguments)


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)
