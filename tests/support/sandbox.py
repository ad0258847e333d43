"""A real sandbox around a scratch workspace, with a scratch home and state folder."""

import asyncio
import itertools
import os
import shlex
import subprocess
from dataclasses import dataclass, field

import psutil
import pytest
from msgspec import structs

from ecluse.api.jobs import Level, Outcome, Stream
from ecluse.grants.model import Grants
from ecluse.limits import Limits
from ecluse.sandbox.inside import landlock
from ecluse.sandbox.levels import detect_level
from ecluse.sandbox.machine import Machine
from ecluse.sandbox.model import Command, NoBans
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse.sandbox.session import Sandbox
from ecluse_classifiers.analysis import Access
from ecluse_classifiers.places import Places, is_within

EDIT = Grants(write_workspace=True)
GIT = Grants(write_workspace=True, change_git=True, shared_with=("a script",))
SECRET = "TOKEN=not-for-agents"
LEVEL, PROBLEM = detect_level()
needs_sandbox = pytest.mark.skipif(LEVEL is not Level.FULL, reason=PROBLEM)
_numbers = itertools.count()


@dataclass
class StandInBans(NoBans):
    """Bans `git push`, and the paths that a test adds."""

    hidden: list = field(default_factory=list)
    read_only: list = field(default_factory=list)
    hosts: bool = False

    def on_exec(self, program):
        for name, *arguments in program.spellings():
            if os.path.basename(name) == "git" and "push" in arguments:
                return "Banned by rule no-push."
        return None

    def on_path(self, access, path):
        banned = self.hidden + (self.read_only if access is not Access.READ else [])
        return "Banned by rule closed." if any(is_within(path, each) for each in banned) else None

    def any_host(self):
        return self.hosts

    def on_writes(self):
        return self.on_path if self.read_only else None

    def paths(self, granted=()):
        return tuple(filter(os.path.exists, self.hidden)), tuple(
            filter(os.path.exists, self.read_only)
        )


@dataclass
class Result:
    outcome: Outcome
    chunks: list

    def __getattr__(self, name):
        return getattr(self.outcome, name)

    def bytes(self, stream=Stream.STDOUT):
        return b"".join(chunk.data for chunk in self.chunks if chunk.stream is stream)

    @property
    def out(self):
        return self.bytes().decode()

    @property
    def err(self):
        return self.bytes(Stream.STDERR).decode()

    @property
    def grants(self):
        return [blocked.grant for blocked in self.outcome.blocked if blocked.grant]


class Box:
    def __init__(self, folder, level):
        self.folder = folder
        self.workspace, self.home, self.outside, self.state = (
            folder / name for name in ("workspace", "home", "outside", "state")
        )
        for path in (self.workspace, self.home, self.outside, self.state):
            path.mkdir()
        identity = dict.fromkeys(
            ("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"), "t@example.org"
        )
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), **identity}
        self.bans = StandInBans(hidden=[str(self.state / "ecluse")])
        self.machine = Machine(level, "the test chose it", str(self.state / "ecluse"))
        self.sandboxes = []
        self.sandbox = self.new_session()

    def new_session(self, workspace=None, limits=None):
        folder = self.state / "ecluse" / "sessions" / str(len(self.sandboxes))
        folder.mkdir(parents=True)
        places = Places(str(self.home))
        self.cwd = str(workspace or self.workspace)
        self.sandbox = Sandbox(
            self.machine,
            self.cwd,
            str(folder),
            self.environment,
            places,
            self.bans,
            limits or Limits(),
        )
        self.sandboxes.append(self.sandbox)
        return self.sandbox

    async def start(self, text, grants=EDIT, limits=None, **options):
        limits = Limits(wall_time=30).updated(limits or {})
        command = Command(text, options.pop("cwd", self.cwd), grants, limits, **options)
        return await self.sandbox.start(command)

    async def run(self, text, grants=EDIT, limits=None, **options):
        return await finish(await self.start(text, grants, limits, **options))

    def write(self, name, text=""):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def host(self, script):
        """Runs a script as the user would, outside any sandbox."""
        done = subprocess.run(
            ["bash", "-ec", script], cwd=self.workspace, env=self.environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def make_repository(self):
        self.host("git init -q -b main; echo one > tracked; git add -A; git commit -qm first")

    async def close(self):
        for sandbox in self.sandboxes:
            await sandbox.close()
        await self.machine.close()


async def finish(job):
    chunks = [chunk async for chunk in job.output()]
    return Result(await job.wait(), chunks)


async def until(condition, seconds=10):
    for _ in range(seconds * 100):
        if condition():
            return
        await asyncio.sleep(0.01)
    raise AssertionError("it did not happen in time")


def python(code):
    return f"python3 -S -c {shlex.quote(code)}"


def also(grants, **more):
    return structs.replace(grants, **more)


class Sleeper:
    """A `sleep` that can be told from every other on the machine, and that ends by itself."""

    def __init__(self):
        self.argv = ["sleep", f"60.{os.getpid()}{next(_numbers):04}"]

    def __str__(self):
        return " ".join(self.argv)

    def count(self):
        return sum(each.info["cmdline"] == self.argv for each in psutil.process_iter(["cmdline"]))


async def _box(tmp_path, level):
    if level is Level.FULL and LEVEL is not Level.FULL:
        pytest.skip(PROBLEM)
    if level is Level.LANDLOCK and (LEVEL is Level.NONE or not landlock.version()):
        pytest.skip("the kernel has no Landlock")
    made = Box(tmp_path, level)
    yield made
    await made.close()
    remove_tree(str(tmp_path))


def _fixture(*levels):
    @pytest.fixture(params=levels)
    async def fixture(request, tmp_path):
        async for made in _box(tmp_path, request.param):
            yield made

    return fixture


box = _fixture(Level.FULL)
landlocked = _fixture(Level.LANDLOCK)
either = _fixture(Level.FULL, Level.LANDLOCK)
bare = _fixture(Level.NONE)
