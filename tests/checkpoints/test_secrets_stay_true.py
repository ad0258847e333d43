"""Secrets through a real daemon: copies hold their bytes, and nothing else gets at them."""

import os
import shlex
import subprocess
import time

import pytest

from ecluse.api.verdict import Decision
from ecluse.sandbox.writes.builds import may_run_on
from tests.support.calls import meanwhile, run
from tests.support.checkpoints import shell
from tests.support.daemon import ECLUSE, Daemon, eventually
from tests.support.project import project  # noqa: F401

POLLER = """
import os
open("started", "w").close()
while not os.path.exists("stop"):
    try: print(open(".env").read(), end="")
    except OSError: pass
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon")) as daemon, daemon.answering():
        yield daemon


@pytest.fixture
def session(machine, tmp_path):
    shell("git init -q", tmp_path, machine.home)
    opened = machine.open("contained", workspace=str(tmp_path.resolve()))
    yield opened
    machine.agent.close_session(opened)


def test_a_server_in_the_foreground_never_reads_what_the_person_saves(machine, session, tmp_path):
    (tmp_path / "server.py").write_text(POLLER)
    running = meanwhile(run, machine, session, "/usr/bin/python3 server.py")
    eventually((tmp_path / "started").exists)
    for save in range(8):
        (draft := tmp_path / "draft").write_text("KEY=hush")
        os.rename(draft, tmp_path / ".env")
        time.sleep(0.01 * save)
    (tmp_path / "stop").touch()
    assert (running.result().stdout, running.result().outcome.status) == (b"", 0)


def test_only_builds_are_spared_the_holding_of_reads(project):  # noqa: F811
    project.write("package.json", '{"scripts": {"dev": "vite", "test": "jest", "build": "tsc -w"}}')
    builds = [
        *("ls", "grep -w a b", "X=1 python3.11 -m pytest", "uv run pytest", ".venv/bin/pytest"),
        *("source .venv/bin/activate && pytest", "make -j 2 test", "go test ./...", "npm i"),
        *("npm test", "./gradlew test", "timeout 60 cargo build", "git commit -m x"),
    ]
    others = [
        *("python3 app.py", "uv run app.py", "pytest; flask run", "./serve", "$X", "make run"),
        *("npm run dev", "npm run build", "npx jest --watch", "cargo run", "./gradlew bootRun"),
        "python3 -c 'import os, app; os.system(\"git status\")'",
        "while sleep 1; do grep -r a .; done",
    ]
    assert [each for each in builds + others if may_run_on(project.analysis(each))] == others


@pytest.mark.parametrize(
    ("copy", "read"),
    [
        ("cp -a conf copy", "cat copy/.env"),
        ("mv conf copy", "cat copy/.env"),
        ("rsync -a conf/ copy/", "cat copy/.env"),
        ("tar czf copy.tgz conf", "tar xOf copy.tgz conf/.env"),
        ("zip -qr copy.zip conf", "unzip -p copy.zip conf/.env"),
    ],
)
def test_a_copier_is_asked_about_and_gets_the_real_bytes(machine, session, tmp_path, copy, read):
    shell("mkdir conf; echo KEY=hush > conf/.env", tmp_path, machine.home)
    done = run(machine, session, copy)
    assert (done.verdict.decision, done.outcome.status) == (Decision.ASK, 0), done.stderr
    assert subprocess.check_output(read, shell=True, cwd=tmp_path) == b"KEY=hush\n"


def test_the_copies_that_tools_make_and_logins_in_settings_are_hidden(machine, session, tmp_path):
    setup = """
    printf '.env*\\n.next\\n*.yaml\\n' > .gitignore; mkdir -p .next/standalone
    echo KEY=hush | tee .env .next/standalone/.env .env~ '#.env#' .env.swp secrets.yaml
    echo KEY=hush > .secrets.yaml.swp; echo //registry.example.com/:_authToken=hush > .npmrc
    git remote add origin https://me:hush@git.example.com/r.git
    echo 'grep -ra hush --exclude=look.sh .; git remote -v' > look.sh
    """
    shell(setup, tmp_path, machine.home)
    done = run(
        machine, session, "/usr/bin/python3 -c 'import os; os.system(open(\"look.sh\").read())'"
    )
    assert done.verdict.decision is Decision.ALLOW
    assert b"git.example.com" in done.stdout and b"hush" not in done.stdout


# The limit is that of the test's own user namespace.
SPENT = """
echo 0 > /proc/sys/user/max_inotify_watches && cd "$HOME" && mkdir -p p/a/b && cd p || exit
ecluse() { setpriv --inh-caps=-all --ambient-caps=-all %s "$@" </dev/null; }
trap 'ecluse stop >/dev/null' EXIT
echo old > a/note
ecluse run --mode contained 'echo new > a/note; cat a/note'
echo KEY=hush > a/b/.env
ecluse run --mode contained 'grep -r hush .; echo looked'
ecluse undo --yes >&2 && cat a/note
"""


def test_with_no_inotify_watch_left_secrets_are_hidden_and_undo_works(tmp_path):
    argv = ["unshare", "-Um", "--map-user=1000", "--map-group=1000", "--keep-caps", "bash", "-c"]
    options = {"env": Daemon(tmp_path).environment, "text": True, "timeout": 90}
    done = subprocess.run([*argv, SPENT % shlex.join(ECLUSE)], capture_output=True, **options)
    assert done.stdout.split() == ["new", "looked", "old"], done.stderr
