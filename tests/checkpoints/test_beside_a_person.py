"""A person and commands at work in one workspace, through a real sandbox and the real store."""

# The person works while the test waits.
# ruff: noqa: ASYNC220, ASYNC230

import asyncio
import itertools
import mmap
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ecluse.checkpoints import journal, undo
from ecluse.checkpoints.model import Caps, CheckpointError, OperationFilter, OperationRecord
from ecluse.checkpoints.store import Store
from ecluse.sandbox.process import listener
from tests.support.checkpoints import actions, picture
from tests.support.sandbox import EDIT, GIT, also, box, finish, python, until  # noqa: F401

ONLY_GIT = also(GIT, shared_with=())
_numbers = itertools.count()


class Recorded:
    def __init__(self, box):  # noqa: F811
        self.box, self.root, self.host = box, box.workspace, box.host
        self.use(Caps())

    def use(self, caps):
        self.store = Store(str(self.box.state / "ecluse"), caps)

    @property
    def history(self):
        return self.store.history(self.box.sandbox.model)

    async def start(self, text, grants=EDIT, session="one"):
        """Gives what ends the command's input, waits for it, and gives its changes."""
        self.last = f"op{next(_numbers)}x"
        checkpoint = self.history.watch(OperationRecord(self.last, session, text, runs_code=True))
        self.recorder = checkpoint.recorder
        job = await self.box.start(text, grants, interactive=True, recorder=checkpoint.recorder)

        async def end():
            job.close_input()
            self.result = await finish(job)
            return actions(checkpoint.finish().changes)

        return end

    async def run(self, text, grants=EDIT, session="one"):
        return await (await self.start(text, grants, session))()

    async def settled(self, name):
        await until(lambda: (self.root / name).exists() and not self.recorder.unsettled)

    def undo(self, **selection):
        plan = undo.plan(self.history, OperationFilter(**selection))
        return {each.path: each.reason for each in undo.apply(self.history, plan).refused}

    def diff(self, **selection):
        return self.history.diff(OperationFilter(**{"session": "one"} | selection))


@pytest.fixture
def work(box):  # noqa: F811
    made = Recorded(box)
    yield made
    made.store.close()


async def test_a_command_that_only_waits_is_the_author_of_nothing(work):
    work.box.make_repository()
    work.host("git worktree add -q ../outside/tree; head -c 8 /dev/zero > m.db")
    with open(work.root / "m.db", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        end = await work.start("cat")
        memory[:4] = b"mine"
        work.host("echo mine >> tracked; git commit -qam mine; git branch b; mkdir .vscode")
        work.host(
            "touch .vscode/tasks.json .envrc; git -C ../outside/tree commit -q --allow-empty -m x"
        )
        work.host("git init -q ../lib; touch ../lib/.git/hooks/pre-push; mv ../lib lib")
        mine = picture(work.root)
        assert (await end(), work.result.blocked, picture(work.root)) == ({}, (), mine)
    with pytest.raises(CheckpointError, match="Nothing to undo"):
        work.undo()


async def test_an_edit_of_a_file_that_a_running_command_has_written_is_the_persons(work):
    end = await work.start("echo its > a; cat; echo again >> a")
    await work.settled("a")
    work.host("echo mine >> a")
    await end()
    assert "+its" in work.diff() and "+again" in work.diff() and "+mine" not in work.diff()
    assert work.undo() == {"a": "something else edited it in between"}


async def test_an_edit_that_the_command_then_overwrites_can_be_had_back(work):
    end = await work.start("echo its > a; cat; echo again > a")
    await work.settled("a")
    work.host("echo mine > a")
    await end()
    assert "only the last write" in work.undo(paths=("a",))["a"]
    assert work.host("cat a") == "mine\n"


async def test_output_that_was_built_again_stays_and_is_named(work):
    await work.run("mkdir -p node_modules/x; echo 1 | tee a node_modules/x/{a,b}")
    work.host("echo 22 | tee node_modules/x/{a,b}")
    assert list(work.undo()) == ["node_modules"]
    assert work.host("ls; cat node_modules/x/a") == "node_modules\n22\n"


async def test_output_that_was_written_again_with_the_same_bytes_is_undone(work):
    for _ in range(2):
        await work.run("mkdir -p node_modules/x; echo 1 > node_modules/x/a")
    assert (work.undo(session="one"), os.listdir(work.root)) == ({}, [])


async def test_moving_equal_bytes_over_a_package_file_does_not_change_it(work):
    work.host("mkdir -p node_modules/x; echo 1 | tee node_modules/x/{a,b}")
    assert await work.run("mv node_modules/x/{a,b}") == {"node_modules/x/a": "deleted"}


EDITS = ["echo mine > draft; mv draft a", "echo mine >> a", "rm a; echo mine > a"]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("write", ["echo its > a", "sed -i s/old/its/ a"])
async def test_an_edit_straight_after_the_commands_write(work, monkeypatch, write, edit):
    monkeypatch.setattr(listener, "_SOONEST_MS", 60_000)  # nothing settles before the end
    work.host("echo old > a")
    end = await work.start(f"{write}; touch done; cat")
    await until((work.root / "done").exists)
    work.host(edit)
    await end()
    assert "mine" not in work.diff() and work.undo() == {"a": "edited since"}


@pytest.mark.parametrize(
    "write",
    [
        "exec 3> b; echo 1 >&3; mv b a; echo 2 >&3",
        "mkdir d; exec 3> d/a; mv d e; echo 1 >&3; mkdir d; echo 2 | tee -a d/a e/a",
        "mkdir -p node_modules/x; exec 3> node_modules/x/a; mv node_modules/x/a a; echo 1 >&3",
        "echo 1 > a; touch -m -d yesterday a; truncate -s 1 a; flock a true; ln a b; echo >> b",
        "mkdir d node_modules; > d/a; mv d node_modules; > node_modules/d/b; mv node_modules/d e; "
        "ln e/a e/c; > e/x; chmod 600 e/b",
        "mkfifo p; cat p & echo 1 > p; wait",
        "mkdir -p node_modules/x; exec 3> node_modules/x/a; mv node_modules/x d; > d/b; echo >&3",
        "exec 3> a; ln a b; echo >> b; rm a; chmod 600 b; sleep .2",
        "exec 3> a; ln a b; rm a; sleep .1; echo 1 >&3; echo 2 > a",
        "for i in 1 2 3 4; do (for j in `seq 50`; do echo $j >> a; done) & done; wait",
    ],
)
async def test_its_own_writes_are_not_taken_for_another_programs(work, write):
    assert await work.run(write)
    assert (work.undo(), os.listdir(work.root)) == ({}, [])


@pytest.mark.xfail(strict=True, reason="a write through a descriptor names no author")
async def test_a_program_that_holds_the_file_open_as_long_as_the_command_does(work):
    with open(work.root / "a", "ab", buffering=0) as file:
        end = await work.start("exec 3>> a; echo its >&3; touch done; cat")
        await until((work.root / "done").exists)
        file.write(b"mine\n")
        await end()
    assert "mine" not in work.diff()


@pytest.mark.parametrize("edit", EDITS)
async def test_an_edit_of_a_file_that_the_command_holds_open(work, edit):
    end = await work.start("exec 3> a; echo its >&3; cat")
    await until(lambda: any(each.seen for each in work.recorder.unsettled.copy().values()))
    assert work.undo() == {"a": "the command is still writing it"}
    work.host(edit)
    await end()
    assert "mine" not in work.diff() and work.undo() == {"a": "edited since"}


async def test_a_running_jobs_writes_are_listed_and_undone(work):
    work.host("echo k > keep")
    end = await work.start("rm keep; touch done; cat")
    await work.settled("done")
    assert actions(work.history.changes(OperationFilter(session="one"))) == {
        "keep": "deleted",
        "done": "created",
    }
    assert (work.undo(), os.listdir(work.root)) == ({}, ["keep"])
    await end()
    assert work.diff() == ""


async def test_work_after_a_crash_is_not_the_commands(work, monkeypatch):
    monkeypatch.setattr(journal, "_DYING_SECONDS", 0.05)
    work.host("echo 1 | tee closed open")
    end = await work.start("echo 2 > closed; exec 3>> open; echo 2 >&3; cat")
    await until(
        lambda: (work.root / "open").stat().st_size > 2 and len(work.recorder.unsettled) == 1
    )
    with work.recorder._lock:  # as a kill would leave it
        work.recorder.log.close()
        work.recorder.log = None
    await end()
    await asyncio.sleep(0.1)
    work.host("echo mine | tee -a open new")
    assert "mine" not in work.diff()
    assert work.undo() == {"open": "edited since"}
    assert (work.undo(paths=("closed",)), work.host("cat closed")) == ({}, "1\n")


async def test_two_commands_that_write_one_file(work):
    first = await work.start("echo 1 > a; exec 3> log; echo 1 >&3; cat")
    await until(lambda: (work.root / "log").exists())
    await work.run("echo 2 >> a; echo 2 >> log", session="two")
    await first()
    assert "+2" not in work.diff(paths=("a",))
    for paths in ((), (".",)):
        assert "another program wrote it too" in work.undo(session="two", paths=paths)["log"]


async def test_another_agents_work_in_a_worktree_within_the_workspace_stays(work):
    work.box.make_repository()
    work.host("git worktree add -q .claude/worktrees/b")
    outer, end = work.history, await work.start("cat; touch report")
    work.box.new_session(work.root / ".claude/worktrees/b")
    assert await work.run("echo b >> tracked") == {"tracked": "changed"}
    assert await end() == {"report": "created"}
    assert undo.apply(outer, undo.plan(outer)).refused == ()
    assert work.host("cat .claude/worktrees/b/tracked") == "one\nb\n"


@pytest.mark.parametrize(
    "change",
    [
        "git switch -q other",
        "git commit -qam x; git rebase -q other",
        "git reset -q --hard",
        "git add .",
    ],
)
async def test_git_is_undone_in_a_linked_worktree(work, change):
    work.box.make_repository()
    work.host("git switch -qc other; touch o; git add o; git commit -qm o; git switch -q main")
    work.host("git worktree add -q ../outside/tree; echo 2 > ../outside/tree/tracked")
    work.box.new_session(work.box.outside / "tree")
    look = "cd ../outside/tree; git status -sb; git log --format=%H; git reflog; cat *"
    before = work.host(look)
    assert await work.run(change, ONLY_GIT) and work.host(look) != before
    assert (work.undo(), work.host(look)) == ({}, before)


async def test_a_cache_is_kept_whatever_its_name(work):
    work.host("mkdir -p data/.cache; echo paid > data/.cache/results")
    work.host("git init -q; echo .cache > .gitignore")
    before = picture(work.root)
    assert "data/.cache/results" in await work.run("rm -r data")
    assert (work.undo(), picture(work.root)) == ({}, before)


@pytest.mark.parametrize(
    "then", ["", "echo >> web/node_modules/y/a", "mkdir -p front/node_modules/y/a"]
)
async def test_a_renamed_folder_goes_back_with_its_packages(work, then):
    work.host("mkdir -p front/node_modules/y; echo 1 | tee front/s.js front/node_modules/y/a")
    before = picture(work.root)
    await work.run(f"mv front web; {then}")
    after = picture(work.root)
    assert (work.undo(), picture(work.root)) == ({}, before)
    assert (work.undo(), picture(work.root)) == ({}, after)


@pytest.mark.parametrize("name", ["node_modules/x/index.js", "src/a"])
@pytest.mark.parametrize("write", ["echo patched >> {}", "chmod 600 {}", "truncate -s 0 {}"])
async def test_no_write_leaves_through_a_hard_link(work, name, write):
    work.host(f"mkdir -p $(dirname {name}); echo 1 > ../outside/store; ln ../outside/store {name}")
    before, store = picture(work.root), picture(work.box.outside)
    assert await work.run(write.format(name)) == {name: "changed"}
    assert (picture(work.box.outside), work.undo(session="one"), picture(work.root)) == (
        store,
        {},
        before,
    )


async def test_two_names_of_one_file_stay_that(work):
    work.host("echo 1 > a; ln a b")
    assert await work.run("echo 2 >> a") == {"a": "changed", "b": "changed"}
    assert work.undo() == {} and work.host("cat a b; stat -c %h a") == "1\n1\n2\n"


async def test_only_the_one_copy_of_somebodys_work_is_refused_for_its_size(work):
    work.use(Caps(file_bytes=1000))
    work.host("mkdir node_modules; head -c 2000 /dev/urandom | tee mine node_modules/a > /dev/null")
    mine = (work.root / "mine").read_bytes()
    for _ in range(2):
        await work.run("head -c 2000 /dev/urandom | tee out > node_modules/a")
        assert work.result.status == 0
    assert set(await work.run("echo > mine; rm mine; mv out mine; mv mine moved; rm moved")) == {
        "mine",
        "moved",
    }
    assert "no copy of it can be kept" in work.result.blocked[0].message
    await work.run("rm moved")
    assert (work.undo(), (work.root / "mine").read_bytes()) == ({}, mine)


async def test_review_puts_source_first_and_passes_over_output(work):
    work.host("printf '.cache-a/\\ntmp/\\n*.db\\n' > .gitignore; echo 1 | tee z.py local.db")
    work.box.make_repository()
    await work.run("echo 2 > z.py; git add z.py", ONLY_GIT)
    for _ in range(2):
        await work.run("mkdir -p .cache-a tmp; seq $RANDOM 40000 | tee .cache-a/o > tmp/o")
    *source, ignored, gits = work.diff().splitlines()
    assert source[-2:] == ["-1", "+2"] and gits.startswith("# git's own files: 1 changed")
    assert ignored == "# ignored by git: 4 created (.cache-a, tmp)"
    assert "+40000" in work.diff(paths=("tmp",)) and "z.py" not in work.diff(paths=("tmp",))
    assert work.history.versions(OperationFilter(session="one"), "z.py") == (b"1\n", b"2\n")
    assert work.undo() == {} and work.host("cat z.py; ls tmp") == "1\no\n"
    await work.run("rm local.db")
    assert work.undo() == {} and (work.root / "local.db").exists()


def count(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        return database.execute("select count(*) from t").fetchone()[0]


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
async def test_a_database_goes_back_whole_and_only_when_it_is_closed(work, journal_mode):
    work.host(f"sqlite3 dev.db 'pragma journal_mode = {journal_mode}; create table t(x)'")
    await work.run("sqlite3 dev.db 'insert into t values (1)'")
    with subprocess.Popen(["sqlite3", work.root / "dev.db"], stdin=-1, stdout=-1) as browser:
        os.write(browser.stdin.fileno(), b"select * from t;\n")
        assert browser.stdout.readline() == b"1\n"
        assert work.undo() == {"dev.db": f"process {browser.pid} has this database open"}
    assert (work.undo(), count(work.root / "dev.db")) == ({}, 0)


async def test_a_database_that_was_written_since_is_refused(work):
    work.host("sqlite3 dev.db 'pragma journal_mode = wal; create table t(x)'")
    await work.run("sqlite3 dev.db 'insert into t values (1)'")
    insert = "c = sqlite3.connect('dev.db'); c.executescript('insert into t values (2)')"
    work.host(python(f"import os, sqlite3; {insert}; os._exit(0)"))
    assert work.undo() == {"dev.db": "the database has changed since"}
    assert count(work.root / "dev.db") == 2


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
async def test_a_row_that_the_person_adds_beside_a_server_stays(work, journal_mode):
    work.host(f"sqlite3 dev.db 'pragma journal_mode = {journal_mode}; create table t(x)'")
    end = await work.start(
        "(echo 'insert into t values (1);'; echo .once done; cat) | sqlite3 dev.db"
    )
    await until((work.root / "done").exists)
    work.host("sqlite3 dev.db 'insert into t values (2)'")
    await end()
    assert list(work.undo()) == list(work.undo(paths=(".",))) == ["dev.db"]
    assert count(work.root / "dev.db") == 2
    assert (work.undo(paths=("dev.db",)), count(work.root / "dev.db")) == ({}, 0)


BUSY = """
import random, sqlite3, sys
c = sqlite3.connect("db/dev.db", isolation_level=None, timeout=30)
c.executescript(f'''pragma journal_mode = {sys.argv[1]}; pragma synchronous = off;
    pragma wal_autocheckpoint = 20; create table t(x); create index i on t(substr(x, 1, 8))''')
c.executescript("begin;" + "insert into t values (randomblob(500));" * 6000 + "commit")
print(flush=True)
while True:
    row = lambda: f"update t set x = randomblob(600) where rowid = {random.randrange(6000)};"
    c.executescript("begin;" + "".join(row() for _ in range(20)) + "commit")
"""


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("ECLUSE_TEST_SEEDS", "1"))))
async def test_a_busy_database_is_kept_consistently(work, journal_mode, seed):
    work.host("mkdir db")
    with subprocess.Popen(
        [sys.executable, "-c", BUSY, journal_mode], cwd=work.root, stdout=-1
    ) as app:
        app.stdout.readline()
        await work.run("rm -rf db")
        app.kill()
    work.host("rm -f db/*")  # a journal that it has made since
    assert work.undo() == {}
    assert count(work.root / "db/dev.db") == 6000
