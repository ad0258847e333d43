"""The store's version, its caps, and a full disk."""

import os
import resource
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from ecluse.checkpoints.model import Caps, CheckpointError, OperationRecord
from ecluse.workspace.model import Workspace
from tests.support.daemon import eventually

DAY = 24 * 3600


def stored_bytes(project):
    return sum(path.stat().st_size for path in project.state.glob("*/**/*") if path.is_file())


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
    assert "deleted" in running.finish().problem
    assert project.run("rm a") == {"a": "deleted"}


def test_a_full_disk_refuses_the_checkpoint_and_loses_none(project):
    project.sh("echo 1 > a")
    project.run("rm a")
    project.sh("head -c 3000000 /dev/urandom > data")
    with files_limited_to(1 << 20):
        checkpoint = project.begin()
    assert checkpoint.uncovered == (str(project.root / "data"),)
    checkpoint.finish()
    assert project.undo() == {}
    before = project.picture()
    project.run("rm a data")
    assert (project.undo(), project.picture()) == ({}, before)


def test_changes_that_met_a_full_disk_are_collected_later(project):
    project.sh("echo 1 > a")
    checkpoint = project.begin()
    project.sh("head -c 3000000 /dev/urandom > a")
    with files_limited_to(1 << 20):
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


def test_scratch_space_makes_room_before_any_history_does(project):
    project.restart(Caps(store_bytes=2 << 20))
    project.sh("head -c 900000 /dev/urandom > a")
    project.run("rm a")
    older, newer = map(project.store.scratch_folder, ("older", "newer"))
    project.sh(f"head -c 3000000 /dev/zero > {older}/a; mkdir -p {older}/set-aside/x")
    project.sh(f"touch {older}/set-aside/x/.envrc; sleep 0.02; echo 1 > {newer}/a")
    project.restart(Caps(store_bytes=2 << 20))
    project.store.prune([])
    assert (os.listdir(older), os.listdir(newer)) == (["set-aside"], ["a"])
    assert project.store.set_aside() == [f"{older}/set-aside/x/.envrc"]
    assert project.undo() == {} and (project.root / "a").exists()


def test_a_damaged_database_names_the_remedy(project):
    project.run("touch a")
    project.restart()
    (path,) = project.state.glob("checkpoints/*/checkpoints.db")
    path.write_bytes(b"no database" * 100)
    with pytest.raises(CheckpointError, match="ecluse clean --history"):
        project.undo()
    project.history.database.discard()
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
            history = project.store.history(Workspace(str(root), project.history.classes().places))
            history.watch(OperationRecord("id", "", "")).finish()

    use(range(16))
    held = len(os.listdir("/proc/self/fd"))
    use(range(16, 24))
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= held)
