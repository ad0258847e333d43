"""Change lists: what is found, and who is named as its author."""

import mmap
import os
import stat
import time

import pytest

from ecluse.checkpoints import scan, watcher
from ecluse.checkpoints.model import Caps, CheckpointError, OperationFilter
from tests.support.checkpoints import actions


def test_lists_created_changed_and_deleted(project):
    project.sh("mkdir old; echo 1 > old/a; echo 1 > edited; echo 1 > mode; echo 1 > same")
    script = "rm -r old; echo 2 > edited; chmod +x mode; echo 1 > same; mkdir new; ln -s x new/l"
    assert project.run(script) == {
        "edited": "changed",
        "mode": "changed",
        "new": "created",
        "new/l": "created",
        "old": "deleted",
        "old/a": "deleted",
    }


def test_an_operation_that_changes_nothing_leaves_no_trace(project):
    project.sh("echo 1 > a")
    assert project.run("touch a; echo 1 > b; rm b") == {}
    assert project.history.operations() == []


def test_named_targets_cover_their_missing_folders_and_nothing_else(project):
    project.sh("mkdir a; echo 1 > other")
    changes = project.run("mkdir -p a/b/c; echo 1 > a/b/c/d; echo 2 > other", "a/b/c/d", "../x")
    assert changes == {"a/b": "created", "a/b/c": "created", "a/b/c/d": "created"}


@pytest.mark.parametrize("wait", [0, 0.1])
def test_finds_a_rewrite_with_the_same_size_and_time(project, wait):
    project.sh("echo 1 > a; touch -d 2020-01-01 a")
    time.sleep(wait)
    assert project.run("echo 2 > a; touch -d 2020-01-01 a") == {"a": "changed"}


def test_finds_a_rewrite_within_one_tick_of_the_clock(project, monkeypatch):
    file = project.root / "a"
    file.write_text("1")
    monkeypatch.setattr(scan, "stamp", lambda status: status.st_ino)
    monkeypatch.setattr(scan.time, "time_ns", lambda: file.stat().st_ctime_ns + 10**6)
    assert project.run("printf 2 > a") == {"a": "changed"}


def test_finds_a_write_through_a_link_that_is_gone_again(project):
    project.sh("mkdir node_modules; echo 1 > a")
    script = "ln a node_modules/b; echo 2 >> node_modules/b; rm node_modules/b"
    assert project.run(script) == {"a": "changed"}


def test_finds_a_write_through_a_mapping_that_is_still_open(project):
    (project.root / "a").write_text("1")
    checkpoint = project.begin()
    with open(project.root / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"2"
        assert actions(checkpoint.finish().changes) == {"a": "changed"}


@pytest.mark.parametrize(
    "edit",
    [
        "echo 2 > d/a",
        "echo 2 > ../linked",
        "mv d e; mkdir d; echo 2 > d/a",
        "mv d ../out; echo 2 > ../out/a; mv ../out d",
        "cd ..; mv workspace old; cp -r old workspace; echo 2 > workspace/d/a",
        "for i in {1..9000}; do : > d/x; : > d/y; done; echo 2 > d/a",
    ],
)
@pytest.mark.parametrize("local", [watcher._LOCAL, ()], ids=["watched", "scanned"])
def test_a_persons_edit_between_operations_is_the_new_start(project, monkeypatch, edit, local):
    monkeypatch.setattr(watcher, "_LOCAL", local)
    project.sh("mkdir d; echo 1 > d/a" + "; ln d/a ../linked" * ("linked" in edit))
    project.run("true")
    project.sh(edit)
    assert project.run("rm d/a") == {"d/a": "deleted"}
    project.undo()
    assert (project.root / "d/a").read_text() == "2\n"


def test_a_folder_made_by_one_operation_is_watched_before_the_next(project):
    project.run("mkdir -p a/b")
    project.run("true")
    project.sh("echo 1 > a/b/saved")
    assert project.run("true") == {}


def test_what_is_lost_outside_any_operation_is_kept(project):
    project.sh("echo 1 > a")
    project.run("true")
    project.sh("rm a")
    project.run("true")
    (outside,) = project.history.operations()
    with pytest.raises(CheckpointError, match="Nothing to undo"):
        project.undo()
    project.undo(outside.operation.id)
    assert (project.root / "a").read_text() == "1\n"


def test_a_background_job_is_not_blamed_for_a_named_edit(project):
    job = project.begin()
    project.sh("echo 1 > log")
    assert project.run("echo 1 > edited", "edited") == {"edited": "created"}
    assert actions(job.report().changes) == {"log": "created"}
    project.sh("echo 1 > later")
    assert actions(job.finish().changes) == {"later": "created", "log": "created"}


def test_overlapping_commands_share_only_what_happened_while_both_ran(project):
    first = project.begin()
    project.sh("touch early")
    second = project.begin()
    project.sh("touch both")
    assert {c.path: c.shared for c in first.finish().changes} == {"early": False, "both": True}
    project.sh("touch late")
    assert {c.path: c.shared for c in second.finish().changes} == {"both": True, "late": False}


def test_large_files_are_listed_but_not_covered(project):
    project.restart(Caps(file_bytes=100))
    project.sh("mkdir d; head -c 101 /dev/zero > d/large; head -c 100 /dev/zero > small")
    assert project.begin("small").uncovered == ()
    checkpoint = project.begin()
    assert checkpoint.uncovered == (str(project.root / "d/large"),)
    project.sh("echo >> d/large")
    assert [(c.path, c.undoable) for c in checkpoint.finish().changes] == [("d/large", False)]


def test_a_workspace_past_the_cap_gets_only_named_checkpoints(project):
    project.restart(Caps(workspace_bytes=1000))
    project.sh("head -c 2000 /dev/zero > data")
    with pytest.raises(CheckpointError, match="holds more than"):
        project.begin()
    assert "holds more than" in project.history.progress.problem
    assert project.run("echo 1 > a", "a") == {"a": "created"}
    project.sh("rm data")
    assert project.run("rm a") == {"a": "deleted"}


def test_output_past_the_cap_is_listed_and_can_be_undone(project):
    project.restart(Caps(workspace_bytes=1000))
    assert project.run("head -c 2000 /dev/zero > data") == {"data": "created"}
    assert project.undo() == {}
    assert project.picture() == {}


def test_priming_runs_in_the_background_and_counts(project):
    project.sh("touch {1..300}")
    project.history.prime()
    assert project.run("echo 1 > 7", "7") == {"7": "changed"}
    while not project.history.progress.ready:
        assert not project.history.progress.problem
        time.sleep(0.01)
    assert project.history.progress.done == project.history.progress.total >= 300
    assert len(project.history.operations()) == 1


def test_the_store_is_private_and_leaves_itself_out(project):
    project.state = project.root / "state"
    project.restart()
    assert project.run("touch a") == {"a": "created"}
    for folder, _, names in os.walk(project.state):
        assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
        for name in (name for name in names if ".db" in name):
            assert stat.S_IMODE(os.stat(f"{folder}/{name}").st_mode) == 0o600


def test_a_missing_workspace_gets_no_checkpoint(project):
    project.root.rmdir()
    with pytest.raises(CheckpointError, match="is gone"):
        project.begin()


def test_a_session_is_the_sum_of_its_operations(project):
    project.sh("echo 1 > kept")
    project.run("echo 1 > temporary; echo 2 > kept")
    project.run("touch elsewhere", session="two")
    project.run("rm temporary; echo 3 > kept")
    assert actions(project.history.changes(OperationFilter(session="one"))) == {"kept": "changed"}
    assert project.history.diff(OperationFilter(session="one")).endswith("-1\n+3\n")
    assert project.history.changes(OperationFilter()) == ()
