"""Measures running jobs and stops those that pass a limit. It sleeps while none runs."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from operator import attrgetter

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.limits import Limits
from ecluse.sandbox.process.job import Job
from ecluse.sandbox.process.tree import Census, take_census

_log = logging.getLogger(__name__)
_SOONEST, _USUAL, _LATEST = 0.01, 0.05, 0.25
_BYTES_A_SECOND = 4 << 30  # how fast a process can fill memory
_STARTING_SECONDS, _YOUNG_SECONDS = 0.5, 10


class Watchdog:
    """One look at the machine's processes serves all sessions."""

    def __init__(self) -> None:
        #: Each is given a census, and says how soon it wants the next.
        self._watchers: set[Callable[[Census], float]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, watcher: Callable[[Census], float], limits: Limits) -> None:
        self._watchers.add(watcher)
        self._look_within(_pause(limits.memory, _USUAL))

    def remove(self, watcher: Callable[[Census], float]) -> None:
        self._watchers.discard(watcher)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _look_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + seconds:
            self.close()
            self._timer = loop.call_later(seconds, self._look)

    def _look(self) -> None:
        self._timer = None
        if not self._watchers:
            return
        pause, began = _USUAL, time.thread_time()
        try:
            census = take_census()
            pause = min(watcher(census) for watcher in list(self._watchers))
        except Exception:
            _log.exception("measuring commands failed")
        # With thousands of processes to measure, the daemon must still get its other work done.
        self._look_within(max(pause, 3 * (time.thread_time() - began)))


def enforce(jobs: Collection[Job], session: Limits, census: Census) -> float:
    """Applies each job's limits, and the session's to their sum. Says how soon to look again."""
    pause = _LATEST
    for job in jobs:
        tree = job.tree
        tree.measure(tree.pids(census))
        if limit := tree.limit_hit():
            job.stop_at(limit)
        headroom = tree.limits.memory - tree.memory
        pause = min(pause, _pause(headroom, _LATEST if _is_calm(job) else _USUAL))
    if len(jobs) > 1:
        _enforce_sum(jobs, session, "memory", lambda job: job.tree.memory)
        _enforce_sum(jobs, session, "processes", lambda job: job.tree.tasks)
    return pause


def _is_calm(job: Job) -> bool:
    """Each look passes over all of the machine's processes, which a long build would pay for."""
    age = time.monotonic() - job.tree.started
    if job.shell_ended.is_set():
        return age > _YOUNG_SECONDS
    return age > _STARTING_SECONDS and job.writes is not None and not job.writes.space.is_tight


def _enforce_sum(
    jobs: Collection[Job], session: Limits, name: str, use: Callable[[Job], int]
) -> None:
    allowed = max(session, *(job.command.limits for job in jobs), key=attrgetter(name))
    if sum(map(use, jobs)) > getattr(allowed, name):
        message = (
            f"Together the session's commands passed its {name} limit of {allowed.describe(name)}, "
            "so the largest was stopped. End another command, or ask for a higher limit."
        )
        max(jobs, key=use).stop_at(name, Blocked(Obstacle.LIMIT, name, message))


def _pause(headroom: int, longest: float) -> float:
    return min(max(headroom / _BYTES_A_SECOND, _SOONEST), longest)
