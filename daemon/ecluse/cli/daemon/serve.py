"""`ecluse serve`: the daemon, in the foreground."""

import codecs
import ctypes
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

import click

from ecluse import locations
from ecluse.api import sockets
from ecluse.audit.records import AuditError
from ecluse.build import Build
from ecluse.rpc import instance
from ecluse.settings import SettingsError
from ecluse.threads import count_imports_as_slow
from ecluse.workspace.model import Workspace

if TYPE_CHECKING:
    import asyncio

    from ecluse.sessions.registry import Sessions

# A thread that analyses a large command must hand the interpreter back to the event loop soon.
_SWITCH_SECONDS = 0.00005
_SOCKET_CHECK_SECONDS = 60
_IDLE_SECONDS = 1
# Left to itself, glibc keeps the peak of a large request for good, once for each thread.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC_OPTIONS = {_M_TRIM_THRESHOLD: 8 << 20, _M_MMAP_THRESHOLD: 2 << 20, _M_ARENA_MAX: 2}

log = logging.getLogger("ecluse")


@click.command()
def command() -> None:
    """Run the daemon in the foreground.

    SIGTERM or Ctrl-C ends every session and stops it. SIGHUP logs what is wrong with the policy
    and reads the audit retention again. SIGUSR1 stops it once it has no job. `ecluse run`
    starts a daemon by itself if none runs.
    """
    import asyncio

    from ecluse.agents.service import log_handler

    logging.basicConfig(handlers=[log_handler()])
    log.setLevel(logging.INFO)
    try:
        with instance.claim():
            _tune_process()
            asyncio.run(_serve())
    except (sockets.StartError, SettingsError, AuditError) as error:
        raise click.ClickException(str(error)) from None


def _tune_process() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    Workspace.watches = True
    count_imports_as_slow()
    codecs.lookup("utf-8-sig")  # an import, which reading a policy would make on the event loop
    # Children only exec, so gRPC need not stop its threads for each fork.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    if sys.platform == "linux":
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for option, value in _MALLOC_OPTIONS.items():
        _call_glibc("mallopt", option, value)


def _call_glibc(name: str, *arguments: int) -> None:
    """Does nothing with a C library that lacks the function."""
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)


async def _serve() -> None:
    import asyncio

    gc.disable()  # what an import makes stays, so no collection need look through it
    from ecluse.agents.server import serving_hooks
    from ecluse.agents.service import Supervisor
    from ecluse.rpc.daemon import running
    from ecluse.sessions.lifetime import reload

    gc.freeze()
    gc.enable()
    loop, stop, supervisor = asyncio.get_running_loop(), asyncio.Event(), Supervisor()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    outdated = asyncio.Event()
    loop.add_signal_handler(signal.SIGUSR1, outdated.set)
    signal.signal(signal.SIGHUP, lambda *_: None)  # until there is something to reload
    async with running(serving_hooks) as (sessions, has_tickets):
        loop.add_signal_handler(signal.SIGHUP, reload, sessions)
        status = f"Ready in {locations.socket_folder()}; sandbox: {sessions.shared.machine.level}"
        log.info("%s", status)
        # Once its folder is gone, as after logging out, nobody could reach or stop this daemon.
        stopping = asyncio.create_task(stop.wait())
        loop.run_in_executor(None, _load_the_rest)
        making_way = asyncio.create_task(_stop_when_idle(sessions, has_tickets, outdated, stop))
        with supervisor.ready(status):
            while not stop.is_set() and sockets.running_pid() == os.getpid():
                await asyncio.wait([stopping], timeout=_SOCKET_CHECK_SECONDS)
                _call_glibc("malloc_trim", 0)
                if Build().is_replaced:
                    outdated.set()
        making_way.cancel()
    log.info("Stopped")


def _load_the_rest() -> None:
    """What is read on first use may belong to another version by then."""
    from ecluse.grants import knowledge
    from ecluse_classifiers.programs import BUILT_IN

    for name in ("evaluate.interpreter", "languages.c_like", "languages.python"):
        import_module(f"ecluse_classifiers.{name}")
    for load in (knowledge.system, knowledge.tools, knowledge.logins, knowledge.protocols):
        load()
    BUILT_IN.find("git")


async def _stop_when_idle(
    sessions: "Sessions",
    has_tickets: Callable[[], bool],
    outdated: "asyncio.Event",
    stop: "asyncio.Event",
) -> None:
    import asyncio

    await outdated.wait()
    log.info("A newer Ecluse is installed; this daemon stops when its jobs have ended")
    while not stop.is_set():
        await asyncio.sleep(_IDLE_SECONDS)
        now, current = time.monotonic(), sessions.by_id.values()
        is_used = any(now - each.last_used < _IDLE_SECONDS for each in current)
        runs = [run for each in current for run in each.jobs.values()]
        has_work = any(run.job.alive or not run.finished.done() for run in runs)
        if not (is_used or has_work or has_tickets() or sessions.shared.approvals.waiting()):
            stop.set()
