"""Checkpoints as a user meets them: through the real daemon, sandbox and command line."""

import json
import shutil

import pytest

from ecluse.client import Finished, Permit
from tests.support.checkpoints import actions, picture, shell
from tests.support.daemon import Daemon, daemon, eventually  # noqa: F401

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")

PROJECT = """git init -q; mkdir -p src/deep; echo 1 | tee src/a.py src/deep/b.py
    echo '*.db' > .gitignore; git add .; git commit -qm one; echo 1 > notes; echo 1 > local.db"""
WRECKER = """
import contextlib, os, shutil
shutil.rmtree("src")
os.remove("notes")
os.remove("local.db")
shutil.rmtree(".git", ignore_errors=True)
for damage in (lambda: open(".git/HEAD", "w"), lambda: os.rename(".git", "gone")):
    with contextlib.suppress(OSError):
        damage()
"""


def execute(daemon, session, command):  # noqa: F811
    """Runs a command with nobody there to ask."""
    return list(daemon.agent.execute(session, command))[-1]


def test_an_unasked_script_is_reported_and_wholly_undone(daemon):  # noqa: F811
    shell(PROJECT, daemon.workspace, daemon.home)
    (daemon.workspace / "wreck.py").write_text(WRECKER)
    before, repository = picture(daemon.workspace), picture(daemon.workspace / ".git")
    session = daemon.open("contained", only_if_attended=True)
    finished = execute(daemon, session, "python3 wreck.py")
    assert isinstance(finished, Finished), finished
    assert finished.outcome.status == 0
    lost = ("local.db", "notes", "src", "src/a.py", "src/deep", "src/deep/b.py")
    assert actions(finished.changes.paths) == dict.fromkeys(lost, "deleted")
    assert picture(daemon.workspace / ".git") == repository
    assert "--- a/src/a.py" in daemon.agent.get_diff(session).diff
    undone = daemon.cli("undo", "--yes")
    assert undone.returncode == 0, undone.stderr
    assert picture(daemon.workspace) == before


def test_approved_commands_are_undone(daemon):  # noqa: F811
    shell(f"{PROJECT}; echo 2 >> src/a.py", daemon.workspace, daemon.home)
    before, session = picture(daemon.workspace), daemon.open("manual")
    with daemon.answering():
        for command in ("rm -rf src", "git reset --hard", "git clean -fd"):
            assert execute(daemon, session, command).changes.paths
            assert daemon.cli("undo", "--yes").returncode == 0
            assert picture(daemon.workspace) == before


def test_unasked_code_cannot_destroy_what_has_no_copy(tmp_path):
    machine = Daemon(tmp_path)
    machine.config.mkdir(parents=True)
    settings = 'version = 1\ncheckpoint_file_size = "1K"\ncheckpoint_workspace_size = "4K"'
    (machine.config / "settings.toml").write_text(settings)
    script = "mkdir d; head -c 5000 /dev/urandom > d/large; echo 'import sys, os' > run.py"
    shell(
        f"{script}; echo 'os.system(sys.argv[1][::-1])' >> run.py", machine.workspace, machine.home
    )
    before = picture(machine.workspace)
    with machine:
        session = machine.open("contained", only_if_attended=True)
        attack = "echo > d/large; rm d/large; ln d/large x; echo >> x; rm x; rm -r d"[::-1]
        assert isinstance(execute(machine, session, f"python3 run.py '{attack}'"), Finished)
        assert picture(machine.workspace) == before

        asked = execute(machine, session, "rm d/large")
        assert isinstance(asked, Permit)
        assert "No copy of" in asked.verdict.reason


def test_a_command_is_undone_after_its_daemon_was_killed(daemon):  # noqa: F811
    shell(PROJECT, daemon.workspace, daemon.home)
    (daemon.workspace / "slow.py").write_text("import os, time; os.remove('notes'); time.sleep(60)")
    before = picture(daemon.workspace)
    list(daemon.agent.execute(daemon.open("contained"), "python3 slow.py", detach_after=0))
    eventually(lambda: not (daemon.workspace / "notes").exists())
    daemon.process.kill()
    daemon.process.wait()
    assert "(interrupted)" in daemon.cli("undo", "--yes").stdout
    assert picture(daemon.workspace) == before


def test_a_deep_request_shows_the_real_diff_before_anything_changes(daemon):  # noqa: F811
    (daemon.workspace / "write.py").write_text("open('made', 'w').write('hello')")
    session = daemon.open("manual")
    with daemon.answering(accept=False) as requests:
        for deep in (True, False):
            list(daemon.agent.execute(session, "python3 write.py", deep=deep))
    assert "+hello" in requests[0].preview.diff
    assert requests[1].preview is None
    assert not (daemon.workspace / "made").exists()


def test_check_deep_needs_no_daemon_and_previews_nothing_banned(tmp_path):
    machine = Daemon(tmp_path)
    machine.policy('version = 1\n[[ban]]\nid = "no-uname"\ncommand = "uname"')
    shown = machine.cli("check", "--deep", "--mode", "manual", "seq 41 42 > made")
    assert (shown.returncode, "+42" in shown.stdout) == (3, True), shown
    banned = machine.cli("check", "--deep", "--json", "uname > made")
    assert banned.returncode == 4
    assert "never previewed" in json.loads(banned.stdout)["preview"]["unavailable"]
    assert picture(machine.workspace) == {}
