"""Builds and installs the system call filter that every command inherits."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable

from .kernel import MACHINE, PR_SET_NO_NEW_PRIVS, RLIMIT_TAG, SYSCALLS, prctl, syscall

#: An offset into `struct seccomp_data`, a mask, a value, and whether the two must be equal.
Condition = tuple[int, int, int, bool]
#: A system call, what to do about it, and conditions that must all hold.
Rule = tuple[str, int, list[Condition]]

_ALLOW, _NOTIFY, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_X32_CALLS = 0x40000000
_WORD = 0xFFFFFFFF
_SOCKET_TYPE = 0xF  # the rest of that argument is flags
#: An open with one of these flags can change a file.
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
NEW_SOCKETS = ("socket", "socketpair")
_OPEN_FLAGS = {"open": 1, "openat": 2}  # which argument they are
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32


def _is(argument: int, value: int, mask: int = _WORD) -> Condition:
    return _ARGUMENTS + 8 * argument, mask, value & _WORD, True


def _is_not(argument: int, value: int, mask: int = _WORD) -> Condition:
    return _ARGUMENTS + 8 * argument, mask, value & _WORD, False


def _datagrams() -> list[Condition]:
    return [_is_not(1, kind, _SOCKET_TYPE) for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)]


def _fail(name: str, code: int, *conditions: Condition) -> Rule:
    return name, _ERRNO | code, list(conditions)


def notify(names: Iterable[str], reads: bool) -> list[Rule]:
    """The daemon is asked about each of these calls. It is asked about an open only if that may
    write, and about a new socket only if that can send datagrams to a path."""
    rules: list[Rule] = []
    for name in names:
        if name in NEW_SOCKETS:
            rules.append((name, _NOTIFY, [_is(0, socket.AF_UNIX), *_datagrams()]))
            continue
        flags = _OPEN_FLAGS.get(name)
        rules.append((name, _NOTIFY, [] if flags is None else [_is_not(flags, 0, WRITING)]))
        if reads and flags is not None:
            rules.append((name, _NOTIFY, [_is(flags, 0, os.O_DIRECTORY | os.O_PATH)]))
    # These would change files with no call that can be held. Programs do without them.
    return rules + [_fail(name, errno.ENOSYS) for name in ("io_uring_setup", "fsopen")]


def keep_limits(helper: int) -> list[Rule]:
    """No process changes its tag, or the limits that later commands inherit from the helper."""
    low_half, high_half = _is_not(2, 0), (_ARGUMENTS + 8 * 2 + 4, _WORD, 0, False)
    # A new tag seems to succeed, since programs like `su` set every limit and stop at an error.
    rules = [_fail("setrlimit", 0, _is(0, RLIMIT_TAG))]
    for sets_a_limit in (low_half, high_half):
        rules.append(_fail("prlimit64", 0, _is(1, RLIMIT_TAG), sets_a_limit))
        rules.append(_fail("prlimit64", errno.EPERM, _is(0, helper), sets_a_limit))
    return rules


def close_side_doors() -> list[Rule]:
    """Ways out that neither namespaces nor Landlock close: keyrings and a hypervisor's sockets."""
    rules = [_fail(name, errno.ENOSYS) for name in ("add_key", "request_key", "keyctl")]
    return [*rules, _fail("socket", errno.EACCES, _is(0, socket.AF_VSOCK))]


def shield(processes: Iterable[int]) -> list[Rule]:
    """No signal reaches these processes, alone, in their groups or with all others."""
    names = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_open")
    targets = {-1, *(sign * pid for pid in processes for sign in (1, -1))}
    return [_fail(name, errno.EPERM, _is(0, target)) for name in names for target in targets]


def no_unix_sockets() -> list[Rule]:
    """Connected pairs remain, which asyncio needs. A datagram pair could still send anywhere."""
    return [
        _fail("socket", errno.EACCES, _is(0, socket.AF_UNIX)),
        _fail("socketpair", errno.EACCES, *_datagrams()),
    ]


def no_network() -> list[Rule]:
    return [_fail("socket", errno.EACCES, _is_not(0, socket.AF_UNIX))]


def only_tcp() -> list[Rule]:
    """Landlock's rules on ports cover no other protocol."""
    remote = _is_not(0, socket.AF_UNIX)
    others = [
        (_is_not(0, socket.AF_INET), _is_not(0, socket.AF_INET6)),
        (_is_not(1, socket.SOCK_STREAM, _SOCKET_TYPE),),
        (_is_not(2, 0), _is_not(2, socket.IPPROTO_TCP)),
    ]
    return [_fail("socket", errno.EACCES, remote, *conditions) for conditions in others]


def refuse(name: str) -> list[Rule]:
    return [_fail(name, errno.EACCES)]


def install(rules: Iterable[Rule]) -> int:
    """Applies the rules to this process and its children. Gives the descriptor to listen on."""
    instructions = _compile(rules)
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    try:
        return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)
    except OSError:  # before Linux 5.19, a signal interrupts a call that waits for its answer
        return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER, program)


def _compile(rules: Iterable[Rule]) -> list[bytes]:
    # Calls of another architecture have other numbers, and would pass every rule.
    program = [
        _instruction(_LOAD, _ARCHITECTURE),
        _instruction(_JUMP_IF_EQUAL, _ARCHITECTURES[MACHINE], otherwise=2),
        _instruction(_LOAD, _NUMBER),
        _instruction(_JUMP_IF_AT_LEAST, _X32_CALLS, otherwise=1),
        _instruction(_RETURN, _ERRNO | errno.ENOSYS),
    ]
    for name, action, conditions in rules:
        if name in SYSCALLS:
            program += _block([(_NUMBER, _WORD, SYSCALLS[name], True), *conditions], action)
    return [*program, _instruction(_RETURN, _ALLOW)]


def _block(conditions: list[Condition], action: int) -> list[bytes]:
    """Returns the action if all conditions hold, and else goes on after its last instruction."""
    block = [_instruction(_RETURN, action)]
    for offset, mask, value, equal in reversed(conditions):
        jumps = (0, len(block)) if equal else (len(block), 0)
        test = _instruction(_JUMP_IF_EQUAL, value, *jumps)
        block = [_instruction(_LOAD, offset), _instruction(_AND, mask), test, *block]
    return block


def _instruction(code: int, value: int, then: int = 0, otherwise: int = 0) -> bytes:
    return struct.pack("HBBI", code, then, otherwise, value)
