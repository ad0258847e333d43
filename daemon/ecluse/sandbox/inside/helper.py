"""The first process of a sandbox. It starts commands, reaps them, and ends with the daemon."""

import os
import resource
import select
import signal
import socket
import termios
from collections.abc import Callable
from contextlib import suppress

from . import channel, landlock, seccomp
from .kernel import PR_SET_CHILD_SUBREAPER, PR_SET_DUMPABLE, RLIMIT_TAG, prctl
from .mounts import MountWatch

_CATCHABLE = [int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]
_LOOK_AGAIN_MS = 500


def main() -> None:
    """Standard input is the channel to the daemon."""
    daemon = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    (notified, reads, wide, rights), _ = channel.receive(daemon)
    helper = Helper(daemon)
    handles = [os.pidfd_open(os.getpid()), os.open("/proc/self/ns/mnt", os.O_RDONLY)]
    if notified:
        handles.append(_confine(notified, reads, wide, rights))
    prctl(PR_SET_DUMPABLE, 0)  # so that no command can trace it or take its descriptors
    try:
        channel.send(daemon, ("ready",), handles)
    finally:  # if the daemon has gone, its own held calls would wait for ever on this listener
        for descriptor in handles:
            os.close(descriptor)
    try:
        helper.serve()
    finally:
        _end_descendants()


def _confine(notified: list[str], reads: bool, wide: bool, rights: channel.Message | None) -> int:
    rules = seccomp.notify(notified, reads) + seccomp.keep_limits(os.getpid())
    if not wide:
        rules += seccomp.close_side_doors()
    if rights:
        rules += landlock.restrict(*rights)
    return seccomp.install(rules)


class Helper:
    def __init__(self, daemon: socket.socket) -> None:
        self._daemon = daemon
        self._shells: dict[int, int] = {}  # the tag of each running shell, by process id
        self._busy = False
        self._paused = False
        self._mounts = MountWatch()
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._child_ended = _only_hear_of_children()
        self._on(self._child_ended, select.POLLIN, self._reap)
        self._on(self._mounts.table, select.POLLPRI, self._check_mounts)
        self._poll.register(daemon, select.POLLIN)
        prctl(PR_SET_CHILD_SUBREAPER, 1)

    def serve(self) -> None:
        requests: dict[str, Callable[..., None]] = {
            "run": self._run,
            "pause": self._pause,
            "expect": self._expect,
        }
        while True:
            events = self._poll.poll(_LOOK_AGAIN_MS if self._busy else None)
            if not events:
                self._check_mounts()
            for descriptor, _ in events:
                if descriptor in self._handlers:
                    self._handlers[descriptor]()
                    continue
                message, descriptors = channel.receive(self._daemon)
                if not message:
                    return
                requests[message[0]](*message[1:], *descriptors)

    def _on(self, descriptor: int, event: int, handler: Callable[[], None]) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, event)

    def _run(
        self,
        tag: int,
        argv: list[str],
        environment: dict[str, str],
        cwd: str,
        terminal: tuple[int, int] | None,
        numbers: list[int],
        *descriptors: int,
    ) -> None:
        """Starts a shell that has each of the descriptors under its number."""
        opened = list(descriptors)
        try:
            if not self._mounts.is_intact():
                channel.send(self._daemon, ("stale",))
                return
            os.chdir(cwd)
            masters, tty = [], ""
            if terminal is not None:
                master, slave = os.openpty()
                opened += master, slave
                termios.tcsetwinsize(master, terminal)
                masters, tty = [master], os.ttyname(slave)
            pid = _spawn(argv, environment, dict(zip(numbers, descriptors, strict=True)), tty)
            self._shells[pid], self._busy = tag, True
            channel.send(self._daemon, ("started",), masters)
        except (OSError, ValueError) as error:
            channel.send(self._daemon, ("failed", str(error)))
        finally:
            os.chdir("/")
            for descriptor in opened:
                os.close(descriptor)

    def _reap(self) -> None:
        os.read(self._child_ended, 4096)
        ended = []
        try:
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                is_shell = child.si_pid in self._shells
                tag = self._shells.pop(child.si_pid) if is_shell else _tag_of(child.si_pid)
                _, status, usage = os.wait4(child.si_pid, 0)
                code = os.waitstatus_to_exitcode(status) if is_shell else None
                ended.append((tag, code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024))
        except ChildProcessError:
            self._busy = False
        if ended:
            self._read_file_events()
            channel.send(self._daemon, ("ended", ended, self._busy, self._mounts.take_followed()))

    def _read_file_events(self) -> None:
        if self._mounts.read_events():
            self._check_mounts()

    def _check_mounts(self) -> None:
        self._mounts.doubt()
        if self._busy and not self._paused and (exposed := self._mounts.exposed()):
            self._pause()
            channel.send(self._daemon, ("exposed", exposed))

    def _pause(self) -> None:
        self._paused = True
        _signal_all(signal.SIGSTOP)

    def _expect(self, mounts: list[str], masks: list[str]) -> None:
        """The daemon has mounted these. Paused commands go on, if nothing else is exposed."""
        self._mounts.expect(mounts, masks)
        if self._mounts.inotify:
            self._on(self._mounts.inotify.descriptor, select.POLLIN, self._read_file_events)
        was_paused, self._paused = self._paused, False
        self._check_mounts()
        if was_paused and not self._paused:
            _signal_all(signal.SIGCONT)


def _only_hear_of_children() -> int:
    """Ignores all signals but SIGCHLD, which makes the descriptor that it returns readable."""
    for number in _CATCHABLE:
        signal.signal(number, signal.SIG_IGN)
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return readable


def _spawn(argv: list[str], environment: dict[str, str], files: dict[int, int], tty: str) -> int:
    actions: list[channel.Message] = []
    if tty:  # the first terminal that a new session opens comes to control it
        actions.append((os.POSIX_SPAWN_OPEN, 0, tty, os.O_RDWR, 0))
        files = {1: 0, 2: 0, **files}
    actions += [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in files.items()]
    return os.posix_spawn(
        argv[0], argv, environment, file_actions=actions, setsid=True, setsigdef=_CATCHABLE
    )


def _tag_of(pid: int) -> int:
    try:
        return resource.prlimit(pid, RLIMIT_TAG)[1]
    except OSError:
        return 0


def _signal_all(number: int) -> None:
    # Outside a PID namespace, -1 would mean every process of the user's.
    if os.getpid() == 1:
        with suppress(ProcessLookupError):
            os.kill(-1, number)


def _end_descendants() -> None:
    """In a PID namespace the kernel does this. Elsewhere each orphan becomes a child in turn."""
    while os.getpid() != 1 and (killed := [pid for pid in _children() if _kill(pid)]):
        for pid in killed:
            os.waitpid(pid, 0)


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:  # it has become another user's, as through sudo
        return False
    return True
