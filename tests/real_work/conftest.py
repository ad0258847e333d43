"""Everyday work, through a real daemon and its sandbox, with an approver who accepts."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from ecluse.api.jobs import Chunk, Level
from ecluse.api.results import Finished, Permit, Waiting
from ecluse.sandbox.mounts.scratch import remove_tree
from tests.support.daemon import Daemon
from tests.support.servers import SYSTEM_PATH

IDENTITY = "[user]\nname = Ann Example\nemail = ann@example.com\n[init]\ndefaultBranch = main\n"


class Work:
    """A developer's machine: a home folder, a workspace, and a folder outside both."""

    def __init__(self, daemon, root):
        self.daemon, self.root, self.home = daemon, root, daemon.home
        self.workspace, self.outside = root / "project", root / "outside"
        for folder in (self.workspace, self.outside, self.home):
            folder.mkdir(exist_ok=True)
        self.environment = {"PATH": SYSTEM_PATH, "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.mode = "contained"
        self.session = None
        self.write(self.home / ".gitconfig", IDENTITY)

    def write(self, name, text="", mode=0o644):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def on_host(self, command, cwd=None):
        options = {"cwd": cwd or self.workspace, "env": self.environment, "text": True}
        done = subprocess.run(["bash", "-ec", command], capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def attempt(self, command, *grants, **options):
        """Runs a command, accepting it if it is asked about."""
        self.session = self.session or self.daemon.open(
            self.mode, workspace=str(self.workspace), environment=self.environment
        )
        result = SimpleNamespace(output="", request=None, status=None, blocked=())
        for event in self.daemon.agent.execute(self.session, command, grants=grants, **options):
            match event:
                case Waiting():
                    result.request = self.daemon.request(self.session)
                    self.daemon.approver.answer_request(event.request_id, True)
                case Permit():
                    assert event.granted, event
                case Chunk():
                    result.output += event.data.decode(errors="replace")
                case Finished():
                    result.status, result.blocked = event.outcome.status, event.outcome.blocked
        return result

    def run(self, command, *grants):
        """The same, for a command that must succeed."""
        result = self.attempt(command, *grants)
        granted = result.request and result.request.grants
        assert result.status == 0, f"{command}\n{result.output}\n{result.blocked}\n{granted}"
        return result

    def end_session(self):
        if self.session:
            self.daemon.agent.close_session(self.session)
        self.session = None


@pytest.fixture(scope="package")
def shared_daemon(tmp_path_factory):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    folder = tmp_path_factory.mktemp("daemon")
    own = {"XDG_STATE_HOME": str(folder / "state"), "XDG_CONFIG_HOME": str(folder / "config")}
    # Whatever goes wrong with a test's settings, no install reaches a public registry.
    (folder / "organisation.toml").write_text('version = 1\nregistries = ["127.0.0.1"]\n')
    own["ECLUSE_ORG_POLICY"] = str(folder / "organisation.toml")
    with Daemon(folder, **own) as daemon:
        if daemon.agent.get_status().level is not Level.FULL:
            pytest.skip("this machine does not allow the full sandbox")
        yield daemon


@pytest.fixture
def work(shared_daemon, tmp_path):
    work = Work(shared_daemon, tmp_path.resolve())
    yield work
    work.end_session()
    for entry in work.home.iterdir():
        (remove_tree if entry.is_dir() and not entry.is_symlink() else os.unlink)(str(entry))
