"""What watching writes costs: on a very large workspace, and in real builds against bare ones."""

import json
import os
import resource
import shutil
import sys
import tarfile
import time
from statistics import median

import psutil

from tests.benchmarks.measuring import COMPARISON, compared, duration, figure, run, timed, within
from tests.support.calls import run as execute

HEADER = COMPARISON
_SMALL, _LARGE = 200, 200_000
_ROUNDS, _BUILD_ROUNDS = 40, 5
_OPAQUE = "echo $RANDOM > edited; /usr/bin/python3 -S -c pass"
_BAN = 'version = 1\n[[ban]]\npath = "private/**"\n'


def rows(inputs):
    yield from sizes(inputs)
    yield from builds(inputs)


def sizes(inputs):
    with (
        inputs.daemon(_tree(inputs, _SMALL)) as small,
        inputs.daemon(_tree(inputs, _LARGE)) as large,
    ):
        server = psutil.Process(large.process.pid)
        began, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
        sessions = {large: large.open("contained")}
        _succeed(large, sessions[large], _OPAQUE)
        yield within(f"First command on {_LARGE:,} files", time.perf_counter() - began, 1)
        yield figure("The daemon's CPU time for it", duration(sum(server.cpu_times()[:2]) - cpu))
        sessions[small] = small.open("contained")
        taken = [
            [timed(_succeed, each, sessions[each], _OPAQUE) for each in (large, small)]
            for _ in range(_ROUNDS)
        ]
        ours, baseline = map(median, zip(*taken, strict=True))
        yield compared("A later command there", ours, f"{_SMALL} files", baseline, 1.2)


def builds(inputs, only=None):
    for name, (program, prepare, most) in _BUILDS.items():
        if only and program not in only:
            continue
        if not shutil.which(program):
            yield figure(name, f"{program} is not installed")
            continue
        for banned in (False, True):
            daemon = inputs.daemon(inputs.new_folder())
            daemon.environment["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
            daemon.policy(_BAN if banned else "version = 1\n")
            with daemon, daemon.answering():
                bare, ours = _build(daemon, *prepare(daemon.workspace))
            what = name + ", with a path ban" * banned
            yield compared(what, ours[0], "bare", bare[0], most)
            yield compared(f"{what}: CPU time, the daemon's too", ours[1], "bare", bare[1])


def _build(daemon, command, reset):
    """The median wall and CPU seconds, bare and in the sandbox, after one round to warm up."""
    session, server = daemon.open("contained"), psutil.Process(daemon.process.pid)

    def bare():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run(daemon, "bash", "-c", command)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    def ours():
        before = sum(server.cpu_times()[:2])
        own = _succeed(daemon, session, command).outcome.cpu_time
        return own + sum(server.cpu_times()[:2]) - before

    taken = {bare: [], ours: []}
    for _ in range(_BUILD_ROUNDS + 1):
        for way, times in taken.items():
            run(daemon, "bash", "-c", reset)
            began, cpu = time.perf_counter(), way()
            times.append((time.perf_counter() - began, cpu))
    return [list(map(median, zip(*times[1:], strict=True))) for times in taken.values()]


def _succeed(daemon, session, command):
    done = execute(daemon, session, command)
    assert done.outcome.status == 0, done.stdout[-1000:] + done.stderr[-1000:]
    return done


def _tree(inputs, files):
    root = inputs.new_folder()
    for number in range(files // 20):
        (folder := root / f"package{number // 30}" / f"module{number}").mkdir(parents=True)
        for each in range(20):
            os.mknod(folder / f"file{each}.py")
    return root


def _pytest(root):
    test = "def test_{0}(tmp_path):\n    (tmp_path / 'a').write_text(str(sum(range(50000))))\n"
    for number in range(30):
        (root / f"test_{number}.py").write_text("".join(map(test.format, range(10))))
    return (
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q",
        "rm -rf __pycache__",
    )


def _make(root):
    body = (
        'int f{0}_{1}(int n) {{ for (int i = 0; i < n; i++) printf("%d", i * {1}); return n; }}\n'
    )
    for number in range(30):
        functions = "".join(body.format(number, each) for each in range(20))
        (root / f"m{number}.c").write_text(f"#include <stdio.h>\n{functions}")
    (root / "main.c").write_text("int main() { return 0; }\n")
    rule = "CFLAGS = -O2\napp: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n"
    (root / "Makefile").write_text(rule)
    return "make -s", "rm -f *.o app"


def _go(root):
    (root / "go.mod").write_text("module example.org/m\ngo 1.18\n")
    for number in range(4):
        (folder := root / f"p{number}").mkdir()
        (folder / "p_test.go").write_text(
            'package p\nimport "testing"\nfunc TestP(*testing.T) {}\n'
        )
    return "go test -count=1 ./...", "true"


def _npm(root):
    """2,000 files from 40 local archives."""
    for number in range(40):
        (package := root / "package").mkdir()
        (package / "package.json").write_text(
            json.dumps({"name": f"p{number}", "version": "1.0.0"})
        )
        for each in range(50):
            (package / f"f{each}.js").write_text(f"exports.a = {number * each};\n" * 200)
        with tarfile.open(root / f"p{number}.tgz", "w:gz") as archive:
            archive.add(package, "package")
        shutil.rmtree(package)
    needs = {f"p{number}": f"file:p{number}.tgz" for number in range(40)}
    (root / "package.json").write_text(json.dumps({"dependencies": needs}))
    return "npm install --offline --no-audit --no-fund", "rm -rf node_modules"


_BUILDS = {
    "pytest": ("python3", _pytest, 1.1),
    "make": ("make", _make, 1.1),
    "go test": ("go", _go, 1.1),
    "npm install": ("npm", _npm, 1.2),
}
