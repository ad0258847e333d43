"""A real daemon, with a scratch HOME, scratch XDG folders and a workspace."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from ecluse.api.sockets import is_listening
from ecluse.client import Client, Mode, Request, SkipAnswers

ECLUSE = [sys.executable, "-m", "ecluse"]
DISPOSABLE = SkipAnswers(disposable=True, deletable=True, important_code=False)


def eventually(probe, seconds=20):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)
    return value


class Daemon:
    """`with Daemon(folder)` starts it. Until then, it is a machine on which none runs."""

    def __init__(self, folder, **environment):
        self.folder = Path(folder).resolve()
        self.home, self.workspace = self.folder / "home", self.folder / "workspace"
        runtime = self.folder / "run"
        for each in (self.home, self.workspace, runtime):
            each.mkdir(parents=True, exist_ok=True)
        self.config = self.home / ".config/ecluse"
        self.state = self.home / ".local/state/ecluse"
        self.environment = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.config.parent),
            "XDG_STATE_HOME": str(self.state.parent),
            "XDG_RUNTIME_DIR": str(runtime),
            **environment,
        }
        self.agent_socket = str(runtime / "ecluse/agent.sock")
        self.approver_socket = str(runtime / "ecluse/approver.sock")
        self.log = self.folder / "daemon.log"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                [*ECLUSE, "serve"], env=self.environment, stdin=subprocess.DEVNULL, stderr=log
            )
        eventually(lambda: is_listening(self.approver_socket) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.agent, self.approver = Client(self.agent_socket), Client(self.approver_socket)

    def stop(self):
        self.agent.close()
        self.approver.close()
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def open(self, mode=None, **options):
        """A session's id. It is opened on the approver socket, so it can have any mode."""
        options = {"workspace": str(self.workspace), "environment": self.environment, **options}
        mode = mode and Mode(mode)
        return self.approver.open_session(mode=mode, skip_answers=DISPOSABLE, **options).id

    def cli(self, *arguments, **options):
        """Runs `ecluse` in the workspace, with no terminal."""
        usual = {"env": self.environment, "cwd": self.workspace, "text": True, "timeout": 60}
        if "input" not in options:
            usual["stdin"] = subprocess.DEVNULL
        return subprocess.run([*ECLUSE, *arguments], capture_output=True, **usual | options)

    def policy(self, toml):
        self.config.mkdir(parents=True, exist_ok=True)
        (self.config / "policy.toml").write_text(toml)

    def organisation(self, toml):
        """For the sessions and commands that start from now on."""
        path = self.folder / "organisation.toml"
        path.write_text(toml)
        self.environment["ECLUSE_ORG_POLICY"] = str(path)

    def request(self, session=""):
        """Waits until a request does, and gives the oldest."""
        return eventually(lambda: self.approver.list_requests(session))[0]

    @contextmanager
    def answering(self, accept=True, message=""):
        """An approver who gives every request the same answer. Yields the requests seen."""
        seen = []

        def answer(client):
            with closing(client.watch_requests()) as events:
                for event in events:
                    if isinstance(event, Request):
                        seen.append(event)
                        self.approver.answer_request(event.id, accept, message)

        with ThreadPoolExecutor() as pool, Client(self.approver_socket) as client:
            pool.submit(answer, client)
            eventually(lambda: self.approver.get_status().approvers)
            yield seen
        eventually(lambda: not self.approver.get_status().approvers)


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path) as running:
        yield running
