"""Random sandboxed writers beside a random writer on the host. A full scan is the oracle."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from random import Random

import pytest

from ecluse.checkpoints import undo
from ecluse.checkpoints.model import OperationFilter
from ecluse.checkpoints.store import Store
from ecluse.sandbox.inside.kernel import SYSCALLS
from ecluse.sandbox.levels import kernel_version
from ecluse.sandbox.writes.calls import WRITES
from ecluse.workspace.model import Workspace
from ecluse_classifiers.places import Places
from tests.support import random_writer
from tests.support.calls import is_running, meanwhile, run
from tests.support.checkpoints import actions, difference, picture, shell
from tests.support.daemon import Daemon, eventually

SEEDS = int(os.environ.get("ECLUSE_TEST_SEEDS", "2"))
NUMBERS = json.dumps(SYSCALLS)
_NEWER_CALLS = {"fchmodat2": (6, 6), "setxattrat": (6, 13), "removexattrat": (6, 13)}


@pytest.fixture(scope="module", params=["full", "landlock"])
def machine(request, tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), ECLUSE_SANDBOX=request.param) as daemon:
        if daemon.agent.get_status().level != request.param:
            pytest.skip("this machine does not allow that level")
        with daemon.answering():
            yield daemon


def writer(seed, prefix, count, pause=0.03):
    return ["writer.py", str(seed), prefix, str(count), str(pause), NUMBERS]


def command(*arguments):
    return shlex.join(["/usr/bin/python3", "-S", *writer(*arguments)])


def prepare(root, seed, prefixes):
    (root / random_writer.SHARED[-1]).mkdir(parents=True)
    shutil.copy(random_writer.__file__, root / "writer.py")
    for prefix in prefixes:
        subprocess.run([sys.executable, *writer(-seed - 1, prefix, 150, 0)], cwd=root, check=True)


def part(root, prefix):
    """The picture of one writer's files."""
    found = {}
    for top in random_writer.SHARED:
        found |= picture(root / top, f"{top}/".removeprefix("./"), only=prefix)
    return found


@contextmanager
def person_at_work(root, seed):
    person = subprocess.Popen([sys.executable, *writer(seed, "p", 10**9, 0.01)], cwd=root)
    try:
        yield
    finally:
        person.kill()
        person.wait()


@contextmanager
def history_of(daemon, root):
    with closing(Store(str(daemon.state))) as store:
        yield store.history(Workspace(str(root), Places(str(daemon.home))))


def disagreement(changes, before, after):
    return actions(changes).items() ^ difference(before, after).items()


def take_back(history, **selection):
    outcome = undo.apply(history, undo.plan(history, OperationFilter(**selection)))
    assert outcome.refused + outcome.left == ()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_writer_gets_its_own_changes(machine, tmp_path, seed):
    prepare(root := tmp_path.resolve(), seed, "abp")
    sessions = {prefix: machine.open("contained", workspace=str(root)) for prefix in "ab"}
    first = {prefix: part(root, prefix) for prefix in "ab"}
    with person_at_work(root, seed):
        for turn in range(2):
            before = {prefix: part(root, prefix) for prefix in "ab"}
            running = {
                prefix: meanwhile(
                    run, machine, session, command(seed * 100 + turn + ord(prefix), prefix, 200)
                )
                for prefix, session in sessions.items()
            }
            for prefix, future in running.items():
                done = future.result()
                assert (done.outcome.status, done.outcome.blocked) == (0, ()), done.stderr
                assert disagreement(done.changes.paths, before[prefix], part(root, prefix)) == set()
    kept = part(root, "p"), part(root, "b"), part(root, "a")
    with history_of(machine, root) as history:
        take_back(history, session=sessions["a"])
        assert difference(first["a"], part(root, "a")) == {}
        assert (part(root, "p"), part(root, "b")) == kept[:2]
        take_back(history)
        assert part(root, "a") == kept[2]
        for past in history.operations():
            if past.operation.session == sessions["b"]:
                take_back(history, operation=past.operation.id)
    assert (part(root, "p"), difference(first["b"], part(root, "b"))) == (kept[0], {})
    for session in sessions.values():
        machine.agent.close_session(session)


def test_the_writer_makes_every_call_that_is_held(tmp_path):
    prepare(tmp_path, 0, "")
    made = subprocess.check_output([sys.executable, *writer(0, "a", 1500, 0)], cwd=tmp_path)
    here = {name for name in WRITES if _NEWER_CALLS.get(name, ()) <= kernel_version()}
    assert set(made.decode().split()) >= here & SYSCALLS.keys()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_daemon_that_is_killed_at_any_moment_loses_no_author(tmp_path, seed):
    with Daemon(tmp_path) as daemon:
        prepare(root := daemon.workspace, seed, "ap")
        before, marker = part(root, "a"), str(10**9 + os.getpid())
        session = daemon.open("contained")
        with person_at_work(root, seed):
            run(daemon, session, command(seed, "a", marker), detach_after=0)
            eventually(lambda: list(daemon.state.glob("checkpoints/*/log-*")))
            time.sleep(Random(seed).uniform(0.05, 0.4))
            daemon.process.kill()
            eventually(lambda: not is_running(marker))
    mine, after = part(root, "p"), part(root, "a")
    with history_of(daemon, root) as history:
        changes = history.changes(OperationFilter(session=session))
        assert disagreement(changes, before, after) == set()
        if before != after:
            take_back(history)
    assert (part(root, "a"), part(root, "p")) == (before, mine)


TOOLS = {
    "git": (
        "git init -q; echo 1 | tee a b; git add .; git commit -qm 1; git branch x; echo 2 > a",
        "git commit -qam 2 && git switch -q x && git mv b c && git stash -q && git pack-refs --all",
    ),
    "cargo": (
        "mkdir src; echo 'fn main() {}' > src/main.rs; "
        'printf \'[package]\\nname = "a"\\nversion = "1.0.0"\' > Cargo.toml',
        "cargo build -q --offline",
    ),
    "npm": (
        """mkdir -p package/.vscode; touch package/.vscode/tasks.json; echo {} > package.json
        echo '{"name": "a", "version": "1.0.0"}' > package/package.json
        tar czf a.tgz package; rm -r package""",
        "npm install --silent --offline --no-audit ./a.tgz",
    ),
    "sqlite3": (
        "sqlite3 a.db 'pragma journal_mode = wal; create table t(x)'; "
        "sqlite3 b.db 'create table t(x)'",
        "for db in a.db b.db; do sqlite3 $db 'insert into t values (1); vacuum'; done",
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_real_tools(machine, tmp_path, tool):
    (setup, work), root = TOOLS[tool], tmp_path.resolve()
    shell(setup, root, machine.home)
    identity = dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"), "t@example.org")
    environment = {**machine.environment, "PATH": os.defpath, **identity}
    session = machine.open("contained", workspace=str(root), environment=environment)
    before, done = picture(root), run(machine, session, work)
    assert (done.outcome.status, done.outcome.blocked) == (0, ()), done.stderr
    assert actions(done.changes.paths) == difference(before, picture(root)) != {}
    with history_of(machine, root) as history:
        take_back(history, session=session)
    assert {
        path: each
        for path, each in picture(root).items()
        if path in before or "/objects/" not in path
    } == before
    machine.agent.close_session(session)
