import subprocess

import pytest

from ecluse.grants.derive import grants_for
from ecluse.grants.user import User
from ecluse.sandbox.access import SessionAccess
from ecluse.workspace.facts import Facts
from ecluse.workspace.model import Workspace
from ecluse_classifiers import analyse
from ecluse_classifiers.context import Context
from ecluse_classifiers.places import Places
from tests.support.servers import SYSTEM_PATH


class Scene:
    """A scratch home, a workspace, a folder outside both, and a client's environment."""

    def __init__(self, root):
        self.root = root
        self.home, self.workspace, self.outside = root / "home", root / "work", root / "outside"
        for folder in (self.home, self.workspace, self.outside, root / "session"):
            folder.mkdir()
        self.environment = {"PATH": SYSTEM_PATH, "HOME": str(self.home)}
        self.places = Places(str(self.home))

    @property
    def context(self):
        root = str(self.workspace)
        return Context(root, root, self.places, given_facts=Facts(Workspace(root, self.places)))

    def write(self, name, text="", mode=0o644):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        path.chmod(mode)
        return path

    def git(self, *arguments):
        argv = ["git", "-C", self.workspace, *arguments]
        return subprocess.check_output(argv, env=self.environment, text=True)

    def user(self):
        return User(str(self.workspace), self.environment, self.places)

    def grants(self, command, **options):
        analysis = analyse(command, self.context)
        return grants_for(analysis, self.context, self.environment, **options)

    def access(self, **options):
        folders = str(self.root / "session"), str(self.root / "layers")
        return SessionAccess(
            str(self.workspace), self.environment, self.places, *folders, **options
        )


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)
