"""Warm sandboxes: overlays, faults, and letting go."""

import asyncio
import gc
import os
import signal
import stat
import subprocess
import sys
import weakref

import psutil
import pytest

from ecluse.api.jobs import Obstacle
from ecluse.sandbox.inside import channel
from ecluse.sandbox.inside_code import archive, python_running
from ecluse.sandbox.model import NoOverlayError, SandboxError
from ecluse.sandbox.process import pool
from ecluse.sandbox.writes.calls import WRITES
from tests.support.sandbox import SECRET, Sleeper, finish, needs_sandbox, until


def helper_of(job):
    return psutil.Process(job.tree.pids()[0]).parent()


async def test_a_sandbox_is_kept_warm_and_then_let_go(box, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.5)
    others = set(psutil.Process().children(recursive=True))  # of fixtures that other tests share
    await box.run("true")
    helpers = set(psutil.Process().children(recursive=True)) - others
    await box.run("true")
    assert set(psutil.Process().children(recursive=True)) - others == helpers != set()
    await until(lambda: not any(helper.is_running() for helper in helpers))
    assert (await box.run("echo again")).out == "again\n"


async def test_a_killed_helper_takes_its_jobs_along_and_is_replaced(either):
    sleeper = Sleeper()
    job = await either.start(str(sleeper))
    await until(sleeper.count)
    helper_of(job).kill()
    result = await finish(job)
    assert result.signal == signal.SIGKILL and result.blocked[0].obstacle is Obstacle.STOPPED
    assert not sleeper.count()
    assert (await either.run("echo again")).out == "again\n"


async def test_a_helper_that_dies_while_idle_costs_no_command(either):
    job = await either.start("read", interactive=True)
    helper = helper_of(job)
    job.close_input()
    await finish(job)
    helper.kill()
    assert (await either.run("echo once >> log; cat log")).out == "once\n"


DAEMON = """
import asyncio, pathlib, sys
from ecluse.grants.model import Grants
from ecluse.api.jobs import Level
from tests.support.sandbox import Box
async def main(folder, level, command):
    box = Box(pathlib.Path(folder), Level(level))
    await box.start(command, Grants(unconfined=level == "none"))
    await asyncio.sleep(30)
asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("level", ["full", "landlock", "none"])
async def test_no_process_outlives_a_killed_daemon(box, level, request):
    sleeper = Sleeper()
    arguments = str(box.outside), level, f"(setsid {sleeper} &); {sleeper}"
    daemon = await asyncio.create_subprocess_exec(
        sys.executable, "-c", DAEMON, *arguments, cwd=request.config.rootpath
    )
    await until(lambda: sleeper.count() == 2, 30)
    descendants = psutil.Process(daemon.pid).children(recursive=True)
    daemon.kill()
    await daemon.wait()
    await until(lambda: not any(map(is_running, descendants)))


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_a_workspace_that_goes_and_comes_back(either):
    await either.run("true")
    either.workspace.rename(either.folder / "moved")
    with pytest.raises(SandboxError, match="is gone"):
        await either.run("touch stray")
    either.write("new")
    assert (await either.run("ls")).out == "new\n"


async def test_a_closed_session_starts_nothing(box):
    starting = asyncio.create_task(box.run("sleep 20"))
    await asyncio.sleep(0.01)
    await box.sandbox.close()
    await asyncio.gather(starting, return_exceptions=True)
    with pytest.raises(SandboxError, match="closed"):
        await box.run("true")


async def test_a_preview_changes_only_its_overlay(box):
    box.write("changed", "old")
    box.write("deleted")
    box.write(".env", SECRET)
    preview = box.state / "a,b:c"
    preview.mkdir()
    command = (
        "cat .env; echo new > changed; rm deleted; touch /tmp/note .envrc; git push; sleep 30 &"
    )
    result = await box.run(command, preview=str(preview))
    assert result.out == "" and not result.left_running
    assert (box.workspace / "changed").read_text() == "old"
    assert sorted(os.listdir(box.workspace)) == [".env", "changed", "deleted"]
    assert (preview / "upper/changed").read_text() == "new\n"
    assert stat.S_ISCHR((preview / "upper/deleted").stat().st_mode)
    assert [program.argv[0] for program in result.execs] == ["cat", "rm", "touch", "sleep"]
    assert Obstacle.BAN in [blocked.obstacle for blocked in result.blocked]
    assert (await box.run("cat /tmp/note")).status != 0


async def test_a_preview_says_so_where_there_are_no_overlays(landlocked):
    with pytest.raises(NoOverlayError):
        await landlocked.run("touch made", preview=str(landlocked.outside))


async def test_a_preview_says_so_when_the_overlay_fails(box):
    (box.outside / "upper").symlink_to("/proc")
    with pytest.raises(NoOverlayError, match="overlay"):
        await box.run("touch made", preview=str(box.outside))
    assert not (box.workspace / "made").exists()


async def test_writes_to_a_cache_go_to_a_lasting_layer(box):
    cache = box.home / ".cache/go-build"
    cache.mkdir(parents=True)
    (cache / "old").write_text("old ")
    assert (await box.run(f"echo new > {cache}/new")).status == 0
    await box.sandbox.close()
    box.new_session()
    assert (await box.run(f"cat {cache}/old {cache}/new")).out == "old new\n"
    assert os.listdir(cache) == ["old"]


@needs_sandbox
def test_a_helper_ends_if_the_daemon_goes_before_it_is_ready():
    ours, theirs = channel.pair()
    with ours:
        channel.send(ours, ([*WRITES], True, False, None))
    with theirs:
        streams = {"stdin": theirs.fileno(), "capture_output": True, "pass_fds": [archive()]}
        done = subprocess.run(python_running("helper"), timeout=20, **streams)
    assert b"BrokenPipeError" in done.stderr


async def test_nothing_of_a_command_that_wrote_stays_in_memory(box):
    job = await box.start("echo a > a; echo b > .vscode")
    await finish(job)
    watcher = weakref.ref(job.writes._folders)
    del job
    await box.run("true")
    await box.sandbox.close()
    gc.collect()
    assert watcher() is None
