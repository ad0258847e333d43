"""All the processes of one command, wherever they have forked to, and what they use."""

import asyncio
import os
import resource
import secrets
import signal
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from ecluse.limits import Limits
from ecluse.sandbox.inside.kernel import RLIMIT_TAG
from ecluse.sandbox.process.cgroups import Cgroup

#: Process ids by tag.
Census = dict[int, list[int]]
_KILL_ROUNDS = 200


def tag_of(pid: int) -> int:
    try:
        return resource.prlimit(pid, RLIMIT_TAG)[1]
    except PermissionError:
        if os.geteuid() != 0:
            raise
    # Root's commands can become other users, and root may lack the capability to ask about those.
    with open(f"/proc/{pid}/limits") as limits:
        hard = next((line.split()[4] for line in limits if line.startswith("Max file locks")), "")
    return int(hard) if hard.isdigit() else resource.RLIM_INFINITY


def take_census() -> Census:
    census: Census = defaultdict(list)
    for name in os.listdir("/proc"):
        if name.isdigit():
            try:
                census[tag_of(int(name))].append(int(name))
            except OSError:  # it has ended, or is another user's
                continue
    return census


class ProcessTree:
    def __init__(self, limits: Limits, cgroups: Path | None) -> None:
        self.tag = secrets.randbits(62)
        self.limits = limits
        self.started = time.monotonic()
        self.memory = self.peak_memory = self.tasks = 0
        self.cpu_time = self._reaped_cpu_time = 0.0
        self._cgroups = cgroups
        self._cgroup: Cgroup | None = None
        self._outsider = 0
        #: How many bytes its living processes have written anywhere.
        self.written = 0
        self.has_started = False

    def start(self, pid: int, other_tasks: int | None, is_member: bool = True) -> None:
        """Limits the process that all others will descend from, before it runs anything.

        The kernel counts a user's tasks in each user namespace. `other_tasks` is how many that
        count includes besides, or None where it would include the user's whole desktop.
        """
        ceilings = {
            RLIMIT_TAG: self.tag,
            resource.RLIMIT_FSIZE: self.limits.file_size,
            resource.RLIMIT_NOFILE: self.limits.open_files,
            resource.RLIMIT_CORE: 0,
        }
        if other_tasks is not None:
            # One more than the limit, so that the breach can be seen and named.
            ceilings[resource.RLIMIT_NPROC] = other_tasks + self.limits.processes + 1
        for kind, ceiling in ceilings.items():
            inherited = resource.prlimit(pid, kind)[1]
            if kind != RLIMIT_TAG and inherited != resource.RLIM_INFINITY:
                ceiling = min(ceiling, inherited)
            resource.prlimit(pid, kind, (ceiling, ceiling))
        if self._cgroups is not None:
            self._cgroup = self._cgroup or Cgroup(self._cgroups / f"job-{self.tag:x}", self.limits)
            self._cgroup.add(pid)
        self._outsider = 0 if is_member else pid
        self.started, self.has_started = time.monotonic(), True

    def pids(self, census: Census | None = None) -> list[int]:
        tagged = (take_census() if census is None else census).get(self.tag, [])
        return [pid for pid in tagged if pid != self._outsider]

    def signal(self, number: int) -> None:
        if number == signal.SIGKILL and self._cgroup is not None and not self._outsider:
            self._cgroup.kill()
        for pid in self.pids():
            with suppress(ProcessLookupError, PermissionError):
                if number == signal.SIGKILL and not self._outsider:
                    os.killpg(os.getpgid(pid), number)  # at once, so that no fork slips through
                os.kill(pid, number)

    async def kill_orphans(self) -> None:
        """Kills what outlived its helper. Nobody will report its end, so this looks."""
        for _ in range(_KILL_ROUNDS):
            if not any(map(_is_running, self.pids())):
                return
            self.signal(signal.SIGKILL)
            await asyncio.sleep(0.005)

    def count_reaped(self, cpu_time: float, peak_memory: int) -> None:
        self._reaped_cpu_time += cpu_time
        self.cpu_time = max(self.cpu_time, self._reaped_cpu_time)
        self.peak_memory = max(self.peak_memory, peak_memory)

    def measure(self, pids: Iterable[int]) -> None:
        cpu_time, self.tasks, self.written = self._reaped_cpu_time, 0, 0
        resident: dict[psutil.Process, int] = {}
        for pid in pids:
            with suppress(psutil.Error), (process := psutil.Process(pid)).oneshot():
                cpu_time += sum(process.cpu_times()[:4])  # its own, and its reaped children's
                self.tasks += process.num_threads()
                resident[process] = process.memory_info().rss
                self.written += _bytes_written(process)
        self.memory = sum(resident.values())
        if self.memory > self.limits.memory and len(resident) > 1:
            self.memory = sum(_own_share(process, size) for process, size in resident.items())
        self.cpu_time = max(self.cpu_time, cpu_time)
        self.peak_memory = max(self.peak_memory, self.memory)

    def limit_hit(self) -> str:
        """The name of a limit that the last measurement exceeds."""
        used = {
            "processes": self.tasks,
            "memory": self.memory,
            "cpu_time": self.cpu_time,
            "wall_time": time.monotonic() - self.started,
        }
        exceeded = (name for name in used if used[name] > getattr(self.limits, name))
        return self.kernel_limit_hit() or next(exceeded, "")

    def kernel_limit_hit(self) -> str:
        return self._cgroup.limit_hit() if self._cgroup else ""

    def release(self) -> None:
        if self._cgroup is not None:
            self._cgroup.remove()
            self._cgroup = None


def _bytes_written(process: psutil.Process) -> int:
    try:
        return int(process.io_counters().write_chars)
    except (psutil.Error, AttributeError):  # the kernel may not count, or not say
        return 0


def _own_share(process: psutil.Process, resident: int) -> int:
    """Counts pages that processes share only once. It is too slow to do every time."""
    try:
        return int(process.memory_full_info().pss)
    except psutil.AccessDenied:
        return resident
    except psutil.Error:
        return 0


def _is_running(pid: int) -> bool:
    with suppress(psutil.Error):
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return False
