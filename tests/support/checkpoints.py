"""A workspace with a checkpoint store, and a picture of a folder that owes nothing to either."""

import itertools
import os
import stat
import subprocess
from contextlib import contextmanager

import pytest

from ecluse.checkpoints import undo
from ecluse.checkpoints.model import OperationFilter, OperationRecord
from ecluse.checkpoints.store import Store
from ecluse.sandbox.mounts.scratch import remove_tree
from ecluse.workspace.model import Workspace
from ecluse_classifiers.places import Places

_numbers = itertools.count()


class Project:
    def __init__(self, folder, caps=None):
        self.folder = folder
        self.root = folder / "workspace"
        self.state = folder / "state" / "ecluse"
        self.root.mkdir(parents=True, exist_ok=True)
        self.store = None
        self.restart(caps)

    def restart(self, caps=None):
        """Forgets all that is not on disk, as a new daemon would."""
        if self.store:
            self.store.close()
        self.store = Store(str(self.state), caps)
        self.history = self.store.history(
            Workspace(str(self.root), Places(str(self.folder / "home")))
        )

    def begin(self, *targets, session="one", ancestors=()):
        """Of the whole workspace, unless targets are named."""
        self.last = f"op{next(_numbers)}x"
        paths = [str(self.root / target) for target in targets] or [str(self.root)]
        return self.history.begin(OperationRecord(self.last, session, "a test", ancestors), paths)

    def run(self, script, *targets, **whose):
        """Runs a script as an operation, and gives its changes as {path: action}."""
        checkpoint = self.begin(*targets, **whose)
        self.sh(script)
        self.report = checkpoint.finish()
        return actions(self.report.changes)

    def sh(self, script):
        return shell(script, self.root, self.folder / "home")

    def undo(self, operation="", session="", since="", paths=()):
        """Gives what was refused, as {path: reason}."""
        selection = OperationFilter(operation, session, since, tuple(paths))
        outcome = undo.apply(self.history, undo.plan(self.history, selection))
        return {each.path: each.reason for each in outcome.refused}

    def picture(self):
        return picture(self.root)


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    yield made
    made.store.close()
    remove_tree(str(made.folder))


def shell(script, cwd, home):
    identity = dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"), "t@example.org")
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), **identity}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def actions(changes):
    return {change.path: change.action.value for change in changes}


def difference(before, after):
    changed = {path: "changed" for path in before if before[path] != after.get(path)}
    deleted = dict.fromkeys(before.keys() - after.keys(), "deleted")
    return changed | deleted | dict.fromkeys(after.keys() - before.keys(), "created")


def picture(folder, prefix="", only=""):
    """{path: (mode, bytes or link target)} of all below a folder whose way begins with `only`."""
    found = {}
    for name in (name for name in os.listdir(folder) if name.startswith(only)):
        path = os.path.join(folder, name)
        mode, content = os.lstat(path).st_mode, None
        if stat.S_ISLNK(mode):
            content = os.readlink(path)
        elif stat.S_ISDIR(mode):
            with opened_up(path):
                found |= picture(path, f"{prefix}{name}/")
        elif stat.S_ISREG(mode):
            with opened_up(path, 0o400), open(path, "rb") as file:
                content = file.read()
        found[prefix + name] = mode, content
    return found


@contextmanager
def opened_up(path, permissions=0o500):
    mode = stat.S_IMODE(os.lstat(path).st_mode)
    lacking = permissions & ~mode
    if lacking:
        os.chmod(path, mode | permissions)
    try:
        yield
    finally:
        if lacking:
            os.chmod(path, mode)
