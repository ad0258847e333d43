"""A ban on reading holds through git, whose store no mount can hide."""

import subprocess

import pytest

from ecluse.client import Folder, collect
from tests.support.daemon import Daemon
from tests.support.policy import rule
from tests.support.project import Project

BAN = rule("ban", id="payroll", path="hr/payroll", access="read")
IDENTITY = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("bans"))
    project.write("hr/payroll/pay.csv", "salaries\n")
    project.write("hr/handbook.md", "hello\n")
    project.write("old.vault", "gone\n")
    project.git("add", "-A")
    project.git(*IDENTITY, "commit", "-qm", "one")
    project.git("rm", "-q", "old.vault")
    project.git(*IDENTITY, "commit", "-qm", "two")
    project.git("tag", "file", "HEAD:hr/payroll/pay.csv")
    project.git("config", "alias.l", "log -p")
    return project


@pytest.mark.parametrize("sandboxed", [True, False])
@pytest.mark.parametrize(
    "command",
    [
        "git diff",
        "git diff --cached",
        "git diff HEAD~1 -- hr",
        "git diff --stat -p",
        "git log -p",
        "git l",
        "git log -U0 -- .",
        "git log -p -- '*.csv'",
        "git log -p -- ':(icase)HR'",
        "git log -p --full-diff -- src",
        "git log -Ssalaries",
        "git log -p -- . ':!hr/handbook.md'",
        "git --literal-pathspecs log -p -- . ':!hr'",
        "GIT_LITERAL_PATHSPECS=1 git log -p -- . ':!hr'",
        "cd src && git log -p -- ../hr",
        "git -C src log -p -- :/",
        'git log -p -- "$WHERE"',
        "git show",
        "git show HEAD:hr",
        "git show --stat file",
        "git show file -- src",
        "cd src && git show HEAD:hr/payroll/pay.csv",
        "git cat-file -p file",
        "git cat-file --batch --batch-all-objects",
        "git grep salaries",
        "git grep src",
        "git grep salaries HEAD",
        "git archive HEAD",
        "git format-patch --stdout --root HEAD",
        "git bundle create build/all.bundle --all",
        "git stash show -p",
        "git status -v -- src",
        "git worktree add build/copy",
        "git clone . build/copy",
        "git checkout-index -a --prefix=build/",
        "git --work-tree=build checkout HEAD -- .",
    ],
)
def test_what_would_show_a_banned_file_is_refused(project, command, sandboxed):
    project.user(BAN)
    verdict = project.verdict(command, "contained", sandboxed=sandboxed)
    assert (verdict.decision, verdict.rule) == ("deny", "payroll")


@pytest.mark.parametrize(
    "command",
    [
        "git status",
        "git log --oneline --stat",
        "git diff --name-only",
        "git diff src",
        "git diff HEAD~1 HEAD -- src hr/handbook.md",
        "git diff -- ':/!hr/payroll'",
        "git log -p -- . ':(exclude)hr'",
        "git log -p -- '*.py'",
        "git show --stat HEAD",
        "git show --stat -- .",
        "git show HEAD:src/app.py",
        "git cat-file -t file",
        "git grep print -- src",
        "git blame src/app.py",
    ],
)
def test_the_rest_of_git_still_works(project, command):
    project.user(BAN)
    assert project.verdict(command).decision == "allow"


def test_the_refusal_says_how_to_leave_the_path_out(project):
    project.user(BAN)
    assert "':/!hr/payroll'" in project.verdict("git diff").reason


def test_a_file_that_only_old_commits_hold_counts(project):
    project.user(rule("ban", path="*.vault", access="read"))
    assert project.verdict("git log -p").decision == "deny"


@pytest.mark.parametrize("path", [".env", "~/.ssh", "*.sqlite"])
def test_a_ban_on_what_git_never_held_changes_nothing(project, path):
    project.user(rule("ban", path=path, access="read"))
    assert project.verdict("git log -p; git diff; git show").decision == "allow"


def test_a_later_commit_counts_at_once(tmp_path):
    project = Project(tmp_path)
    project.user(rule("ban", path="*.vault", access="read"))
    assert project.verdict("git log -p").decision == "allow"
    project.write("deep/a.vault")
    for step in (
        ["add", "-A"],
        ["commit", "-qm", "1"],
        ["rm", "-qr", "deep"],
        ["commit", "-qm", "2"],
    ):
        project.git(*IDENTITY, *step)
    assert project.verdict("git log -p").decision == "deny"


@pytest.fixture
def banned(tmp_path):
    with Daemon(tmp_path) as daemon:
        if daemon.agent.get_status().level != "full":
            pytest.skip("it needs the full sandbox")
        daemon.policy("version = 1\n" + BAN)
        (daemon.home / ".gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.com\n")
        (daemon.workspace / "hr/payroll").mkdir(parents=True)
        (daemon.workspace / "hr/payroll/pay.csv").write_text("salaries\n")
        bare(daemon, "git init -q && git add -A && git commit -qm one")
        yield daemon


def bare(daemon, command):
    where = {"cwd": daemon.workspace, "env": daemon.environment}
    return subprocess.check_output(command, shell=True, text=True, **where)


def run(daemon, command, stdin=b""):
    with daemon.answering():
        return collect(daemon.agent.execute(daemon.open("contained"), command, stdin=stdin))


def test_the_index_keeps_a_banned_folder(banned):
    (banned.workspace / "new.txt").write_text("new\n")
    assert run(banned, "git status --porcelain").stdout == b"?? new.txt\n"
    assert run(banned, "git add -A && git commit -qam two").outcome.status == 0
    assert bare(banned, "git ls-tree -r --name-only HEAD") == "hr/payroll/pay.csv\nnew.txt\n"
    assert bare(banned, "git status --porcelain") == ""


def test_git_that_other_code_starts_is_held_to_it(banned):
    done = run(banned, "python3", b"import os; os.system('git log -p; git log --oneline')")
    assert b"salaries" not in done.stdout
    assert b" one\n" in done.stdout
    assert b"payroll" in done.stderr


@pytest.mark.xfail(reason="git's object files must stay readable, and code can unpack them itself")
def test_code_that_unpacks_gits_objects_itself(banned):
    code = b"import glob, zlib\nfor path in glob.glob('.git/objects/??/*'):\n"
    code += b"    print(zlib.decompress(open(path, 'rb').read()))"
    assert b"salaries" not in run(banned, "python3", code).stdout


def test_one_refusal_names_every_path_to_leave_out(project):
    project.user(BAN, rule("ban", path="*.vault", access="read"))
    specs = project.verdict("git log -p").reason.partition("out with ")[2].rstrip(".")
    assert project.verdict(f"git log -p -- {specs}").decision == "allow"


@pytest.mark.parametrize(("pattern", "place"), [("hr/payroll", "trees/b"), ("*.csv", "../b")])
def test_a_ban_holds_in_the_repositorys_other_worktrees(banned, pattern, place):
    banned.policy("version = 1\n" + rule("ban", path=pattern, access="read"))
    bare(banned, f"git worktree add -q {place} && git worktree add -q ../c && echo x > ../c/a")
    for folder in (place, "../c"):
        for command in (f"cat {folder}/hr/payroll/pay.csv", f"git -C {folder} log -p"):
            assert run(banned, command).verdict.decision == "deny", command
        assert b"salaries" not in run(banned, f"grep -r sal {folder}").stdout
    assert run(banned, "cat ../c/a").stdout == b"x\n"


def test_a_name_that_may_be_anywhere_is_hidden_in_a_further_folder(banned):
    banned.policy("version = 1\n" + rule("ban", path="*.csv", access="read"))
    bare(banned, "mkdir ../more && cp -r hr ../more && echo salad > ../more/menu")
    more = Folder(str(banned.workspace.parent / "more"))
    session = banned.open("contained", folders=[more])
    assert collect(banned.agent.execute(session, "grep -rh sal ../more")).stdout == b"salad\n"
