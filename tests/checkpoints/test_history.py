"""Change lists of named files, which are compared when their operation ends."""

import mmap
import os
import stat
import time

import pytest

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
    changes = project.run("mkdir -p a/b/c; echo 1 > a/b/c/d; echo 2 > other", "a/b/c/d")
    assert changes == {"a/b": "created", "a/b/c": "created", "a/b/c/d": "created"}


@pytest.mark.parametrize("wait", [0, 0.1])
def test_finds_a_rewrite_with_the_same_size_and_time(project, wait):
    project.sh("echo 1 > a; touch -d 2020-01-01 a")
    time.sleep(wait)
    assert project.run("echo 2 > a; touch -d 2020-01-01 a") == {"a": "changed"}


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


def test_output_past_the_cap_is_listed_and_can_be_undone(project):
    project.restart(Caps(workspace_bytes=1000))
    assert project.run("head -c 2000 /dev/zero > data") == {"data": "created"}
    assert project.undo() == {}
    assert project.picture() == {}


def test_the_store_is_private_and_leaves_itself_out(project):
    project.state = project.root / "state"
    project.restart()
    assert project.run("touch a")["a"] == "created"
    assert len(project.report.changes) == 1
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
