"""Whatever clients ask, the daemon's event loop walks no tree, runs no git and imports nothing."""

import subprocess
from contextlib import suppress
from pathlib import Path

from ecluse.client import (
    ClientError,
    Delete,
    ListFolder,
    Patch,
    Read,
    Replacement,
    Search,
    Write,
    collect,
)
from tests.support.daemon import Daemon
from tests.support.hooks import SPEAKERS, hook

POLICY = """version = 1
[[ban]]
path = "*.vault"
[[ban]]
path = "{private,hr}/*"
access = "read"
[[ban]]
command = "git push"
target = "main"
"""
COMMANDS = [
    "ls *.txt {a,b}.md; grep -r x .",
    "echo password=hunter2hunter2 > b.txt",
    "git status; git diff; git log -p -- a.txt",
    "git add -A && git commit -qm more",
    "git push",
    "cp -a . /tmp/copy; cat .env",
    "python3 -c 'import os; os.system(\"git log -1; cat a.vault; touch /usr/x .mcp.json\")'",
    "make; npm test; just build; task build",
    "rm -rf sub; cat ../outside.txt; echo a > ../outside.txt",
    "pip download --no-index nothing",
]
FILES = [
    Write("c.txt", "a"),
    Patch("c.txt", (Replacement("a", "b"),)),
    Read("c.txt"),
    Read("absent"),
    Search("b"),
    ListFolder(".", recursive=True, glob="*.{txt,md}"),
    Delete("c.txt"),
]


def test_slow_work_stays_off_the_event_loop(tmp_path):
    log, claude = tmp_path / "slow.log", SPEAKERS["claude"]
    watched = {
        "PYTHONPATH": str(Path(__file__).with_name("watched_loop")),
        "SLOW_WORK_LOG": str(log),
    }
    with Daemon(tmp_path, **watched) as daemon:
        for name in watched:
            del daemon.environment[name]
        for name in ("a.txt", ".env", "a.vault", "sub/b.txt", "../outside.txt", "Taskfile.yml"):
            (daemon.workspace / name).parent.mkdir(exist_ok=True)
            (daemon.workspace / name).write_text("a: 1\n")
        subprocess.run(["git", "init", "-q", daemon.workspace], check=True)
        daemon.agent.get_status()
        log.touch()
        daemon.policy(POLICY)
        session = daemon.open("contained")
        with daemon.answering():
            for command in COMMANDS:
                daemon.agent.check(session, command)
                assert collect(daemon.agent.execute(session, command)).verdict
                hook(daemon, ["claude", "--mode", "auto"], claude.shell(daemon.workspace, command))
            for request in FILES:
                with suppress(ClientError):
                    daemon.agent.access_file(session, request)
            hook(daemon, ["claude"], claude.write(daemon.workspace, "d.txt"))
        daemon.agent.check(session, "touch e", deep=True)
        assert daemon.agent.get_diff(session).changes.total
        daemon.approver.undo(session)
        daemon.approver.list_sessions()
        daemon.agent.close_session(session)
        assert not sorted(set(log.read_text().splitlines()))
