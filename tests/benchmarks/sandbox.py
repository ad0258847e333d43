"""Commands in the sandbox, over gRPC, with an organisation's bans in force."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from ecluse.client import Chunk, collect
from tests.benchmarks import installation
from tests.benchmarks.measuring import COMPARISON, compared, figure, medians, outruns, run, timed
from tests.support.policy import rule

HEADER = COMPARISON
_POLICY = installation.CHECKOUT / "examples/policies/startup.toml"
_TEST_FILES = 20
_MAKEFILE = "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\nCFLAGS = -O2\n"
_HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n"
_FUNCTION = """int NAME(int count, char **words) {
    long sum = 0;
    for (int index = 0; index < count; index++)
        if ((sum += atol(words[index]) * index) % 7)
            printf("NAME %ld", sum);
    return sum > count;
}
"""
_TEST = """import pytest
@pytest.mark.parametrize("number", range(25))
def test_file(number, tmp_path):
    (tmp_path / "file").write_text(str(number))
    assert int((tmp_path / "file").read_text()) == number
"""


def rows(inputs):
    daemon = inputs.daemon(inputs.workspace(100))
    daemon.organisation(_POLICY.read_text())
    daemon.environment["PATH"] = f"{installation.VENV}/bin:/usr/local/bin:/usr/bin:/bin"
    with daemon:
        session = daemon.open("contained")
        yield from _true(inputs, daemon, session)
        yield from _streaming(daemon, session)
        for files, functions in ((20, 25), (60, 1)):
            folder = _write_c(daemon.workspace, files, functions)
            what = f"`make`, {files} C files of {functions * len(_FUNCTION.splitlines())} lines"
            yield _real_work(daemon, session, what, f"make -sB -j{os.cpu_count()} -C {folder}")
        for number in range(_TEST_FILES):
            (daemon.workspace / f"test_{number}.py").write_text(_TEST)
        what = f"`pytest`, {_TEST_FILES * 25:,} tests that each make three paths"
        yield _real_work(daemon, session, what, "pytest -q")
        daemon.policy("version = 1\n" + rule("ban", path="*.kdbx"))
        yield _real_work(daemon, session, "The same, with a ban on writing a path", "pytest -q")


def execute(daemon, session, command):
    done = collect(daemon.agent.execute(session, command))
    assert done.outcome and done.outcome.status == 0, done


def _true(inputs, daemon, session):
    argv = [shutil.which("bash"), "-c", "true"]
    bare, ours = medians(
        500,
        lambda _: subprocess.run(argv, env=daemon.environment, check=True),
        lambda _: execute(daemon, session, "true"),
    )
    yield compared("Execute `true`", ours, "`bash -c true`", bare, 2)

    def further(_):
        opened = daemon.open("contained")
        execute(daemon, opened, "true")
        daemon.agent.close_session(opened)

    warm, whole = medians(100, lambda _: execute(daemon, session, "true"), further)
    yield compared("A further session: open, `true`, close", whole, "a warm Execute", warm, 3)
    peer, workspace = None, inputs.workspace(100)
    script = Path(__file__).with_name("sandbox_runtime.mjs")
    argv = [shutil.which("node") or "node", script, installation.SANDBOX_RUNTIME]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        suppress(OSError, ValueError),  # it needs node, socat and ripgrep
        subprocess.Popen(argv, cwd=workspace, env=daemon.environment, **pipes) as node,
    ):
        turns = []
        for _ in range(50):
            node.stdin.write(b"\n")
            turns.append((float(node.stdout.readline()), timed(execute, daemon, session, "true")))
        peer, ours = map(median, zip(*turns, strict=True))
    yield outruns("Execute `true`, in turns with the peer", ours, "sandbox-runtime", peer, 10)


def _write_c(root, files, functions):
    folder = root / f"c{files}"
    folder.mkdir()
    (folder / "Makefile").write_text(_MAKEFILE)
    for file in range(files):
        names = [f"part{file}_{each}" if file or each else "main" for each in range(functions)]
        text = "".join(_FUNCTION.replace("NAME", name) for name in names)
        (folder / f"part{file}.c").write_text(_HEADERS + text)
    return folder.name


def _real_work(daemon, session, what, command):
    bare, ours = medians(
        5,
        lambda _: run(daemon, "bash", "-c", command),
        lambda _: execute(daemon, session, command),
    )
    return compared(what, ours, "bare", bare, 1.1)


def _streaming(daemon, session):
    process = psutil.Process(daemon.process.pid)
    before = most = process.memory_info().rss
    start, total = time.perf_counter(), 0
    for number, event in enumerate(daemon.agent.execute(session, "head -c 1000000000 /dev/zero")):
        total += len(event.data) if isinstance(event, Chunk) else 0
        most = most if number % 100 else max(most, process.memory_info().rss)
    speed, growth = total / 1e6 / (time.perf_counter() - start), (most - before) / 1e6
    assert total == 10**9, total
    yield figure("Streaming 1 GB", f"{speed:.0f} MB/s", "at least 200 MB/s", speed >= 200)
    yield figure("The daemon's memory meanwhile", f"{growth:+.0f} MB", "flat", growth < 10)
