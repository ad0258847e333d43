"""A daemon that has been used, with a session still open, and is now left alone."""

import time

import psutil

from ecluse.client import Write
from ecluse.sandbox.process.pool import IDLE_SECONDS
from tests.reliability.usage import usage_of
from tests.support.calls import run
from tests.support.daemon import Daemon

MOST_MEGABYTES = 80
MOST_CPU_SHARE = 0.002


def idle(folder, short):
    with Daemon(folder) as daemon:
        session, process = daemon.open("auto"), psutil.Process(daemon.process.pid)
        daemon.agent.access_file(session, Write("a.txt", "a\n"))
        for command in ("cat a.txt", "cp a.txt b.txt"):
            assert run(daemon, session, command).outcome.status == 0
        if not short:
            daemon.agent.access_file(session, Write("large.txt", "a line\n" * 2_000_000))
            daemon.agent.check(session, "echo word;" * 100_000)
        yield f"just used: {usage_of(daemon)}"
        if not short:
            time.sleep(IDLE_SECONDS + 5)
            before, seconds = sum(process.cpu_times()[:2]), 30
            time.sleep(seconds)
            share = (sum(process.cpu_times()[:2]) - before) / seconds
            yield f"idle: {usage_of(daemon)}, {share:.2%} of a core"
            assert share <= MOST_CPU_SHARE
            assert usage_of(daemon).processes == 0
        assert usage_of(daemon).megabytes <= MOST_MEGABYTES
        assert run(daemon, session, "cat b.txt").stdout == b"a\n"
