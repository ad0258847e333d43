"""The store's version, its caps, and a full disk."""

import os
import resource
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from ecluse.checkpoints.model import Caps, CheckpointError, OperationRecord
from tests.support.checkpoints import Project
from tests.support.daemon import eventually

DAY = 24 * 3600


def stored_bytes(project):
    return sum(path.stat().st_size for path in project.state.rglob("*") if path.is_file())


def alter_database(project, statement):
    project.restart()
    (path,) = project.state.glob("checkpoints/*/checkpoints.db")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)


def days_pass(monkeypatch, days):
    later = time.time() + days * DAY
    monkeypatch.setattr(time, "time", lambda: later)


@contextmanager
def files_limited_to(size):
    """To the writer this is a full disk, and it needs no mount."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_unknown_version_is_a_clear_error(project):
    project.run("touch a")
    alter_database(project, "PRAGMA user_version = 99")
    with pytest.raises(CheckpointError, match="version 99"):
        project.begin()


def test_a_damaged_copy_is_never_restored(project):
    project.sh("echo 1 > a")
    project.run("echo 2 > a")
    alter_database(project, "UPDATE chunks SET data = x'00' WHERE data = x'310a'")
    with pytest.raises(CheckpointError, match="damaged"):
        project.undo()
    assert project.sh("ls -A; cat a") == "a\n2\n"


def test_a_store_that_was_deleted_starts_afresh(project):
    project.sh("echo 1 > a")
    running = project.begin()
    project.sh(f"rm -r {project.state}")
    with pytest.raises(CheckpointError, match="no longer"):
        running.finish()
    assert project.run("rm a") == {"a": "deleted"}


def test_a_full_disk_refuses_the_checkpoint_and_loses_none(project):
    project.sh("echo 1 > a")
    project.run("rm a")
    project.sh("head -c 3000000 /dev/urandom > data")
    with files_limited_to(1 << 20), pytest.raises(CheckpointError):
        project.begin()
    assert project.undo() == {}
    before = project.picture()
    project.run("rm a data")
    assert (project.undo(), project.picture()) == ({}, before)


def test_changes_that_met_a_full_disk_are_collected_later(project):
    project.sh("echo 1 > a")
    checkpoint = project.begin()
    project.sh("head -c 3000000 /dev/urandom > a")
    with files_limited_to(1 << 20), pytest.raises(CheckpointError):
        checkpoint.finish()
    assert project.undo() == {}
    assert project.sh("cat a") == "1\n"


def test_an_undo_that_meets_a_full_disk_leaves_no_half_file(project):
    project.sh("head -c 3000000 /dev/urandom > a")
    before = project.picture()
    project.run("echo 1 > a")
    project.restart()
    with files_limited_to(1 << 20):
        assert project.undo() == {"a": "File too large"}
    assert project.sh("ls -A; cat a") == "a\n1\n"
    assert (project.undo(), project.picture()) == ({}, before)


def test_the_oldest_operations_make_room(project):
    project.restart(Caps(store_bytes=3 << 20))
    for _ in range(10):
        before = project.picture()
        project.run("head -c 500000 /dev/urandom > a")
    assert 1 < len(project.history.operations()) < 7
    project.store.close()
    assert stored_bytes(project) <= 3 << 20
    assert (project.undo(), project.picture()) == ({}, before)


def test_an_unused_workspace_and_old_scratch_make_room_first(project):
    project.run("head -c 900000 /dev/urandom > a")
    scratch = project.store.scratch_folder("ended")
    project.sh(f"head -c 900000 /dev/urandom > {scratch}/a")
    other = Project(project.folder / "other")
    other.state = project.state
    other.restart(Caps(store_bytes=500_000))
    other.run("touch a")
    other.store.prune([])
    assert len(other.history.operations()) == 1
    other.store.close()
    assert not os.path.exists(scratch)
    assert stored_bytes(project) < 500_000
    assert project.run("rm a") == {"a": "deleted"}


def test_old_operations_expire_with_their_copies(project, monkeypatch):
    project.sh("head -c 900000 /dev/urandom > a; echo 1 > b")
    project.run("rm a")
    days_pass(monkeypatch, 15)
    project.run("rm b")
    project.store.prune([])
    assert [each.operation.id for each in project.history.operations()] == [project.last]
    assert stored_bytes(project) < 500_000
    assert project.undo() == {}


def test_what_is_unused_expires_and_what_is_running_stays(project, monkeypatch):
    ended, live = map(project.store.scratch_folder, ("ended", "live"))
    project.sh(f"mkdir -p {ended}/a/b; chmod 0 {ended}/a; echo 1 > a")
    running = project.begin()
    days_pass(monkeypatch, 15)
    project.store.prune(["live"])
    assert (os.path.exists(ended), os.path.exists(live)) == (False, True)
    project.sh("rm a")
    assert len(running.finish().changes) == 1
    days_pass(monkeypatch, 15)
    project.store.prune([])
    assert list(project.state.glob("*/*")) == []


def test_many_workspaces_hold_few_descriptors(project):
    def use(numbers):
        for number in numbers:
            (root := project.root / str(number)).mkdir()
            history = project.store.history(str(root), project.history.places)
            history.begin(OperationRecord("id", "", "")).finish()

    use(range(16))
    held = len(os.listdir("/proc/self/fd"))
    use(range(16, 24))
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= held)
