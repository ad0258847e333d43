import os

import pytest

from ecluse.checkpoints import undo
from ecluse.checkpoints.model import Caps, CheckpointError, OperationFilter
from tests.support.checkpoints import actions

REPOSITORY = """git init -q; mkdir src; printf 'a\\r\\n' > src/a
    echo '* text eol=lf' > .gitattributes
    echo '*.db' > .gitignore; git add .; git commit -qm one
    echo edited >> src/a; echo 1 > untracked; echo 1 > local.db; mkdir empty
    git init -q nested; cd nested; touch n; git add n; git commit -qm nested"""


@pytest.mark.parametrize(
    "script", ["rm -rf src", "git reset -q --hard", "git clean -qffdx", "rm -rf .git nested"]
)
def test_destructive_commands_are_undone_exactly(project, script):
    project.sh(REPOSITORY)
    before = project.picture()
    assert project.run(script)
    after = project.picture()
    assert project.undo() == {}
    assert project.picture() == before
    assert project.undo() == {}
    assert project.picture() == after


def test_git_status_is_no_edit(project):
    project.sh(REPOSITORY)
    project.run("git reset -q --hard")
    project.sh("touch -d 2020-01-01 .gitignore; git status")
    assert project.undo() == {}
    assert project.sh("git status --short src") == " M src/a\n"


def test_a_commit_is_undone_and_its_objects_stay(project):
    project.sh(REPOSITORY)
    project.run("git commit -qam two")
    commit = project.sh("git rev-parse HEAD").strip()
    assert project.undo() == {}
    assert project.sh(f"git fsck >&2; git log --format=%s; git cat-file -t {commit}") == (
        "one\ncommit\n"
    )


@pytest.mark.parametrize("start", ["true", "git init -q"])
def test_a_repository_that_moved_on_is_left_whole(project, start):
    project.sh(start)
    project.run("git init -q; echo 1 > a; git add a; git commit -qm one")
    project.sh("git switch -qc other; git commit -q --allow-empty -m two")
    assert "changed since" in project.undo()[".git"]
    assert project.sh("git fsck >&2; git log --format=%s") == "two\none\n"


def test_a_new_repository_with_a_new_file_is_left_whole(project):
    project.run("git init -q; git commit -q --allow-empty -m one")
    project.sh("git tag mine")
    assert ".git" in project.undo()
    assert project.sh("git fsck >&2; git log --format=%s mine") == "one\n"


def test_an_edit_since_stops_the_whole_undo_unless_files_are_picked(project):
    project.sh("echo 1 | tee a b gone untouched")
    project.run("echo 2 | tee a b new; rm gone; mkdir d; touch d/x")
    project.sh("echo 3 | tee a new gone untouched d/mine")
    edited = dict.fromkeys(("a", "new", "gone"), "edited since")
    before = project.picture()
    assert (project.undo(), project.picture()) == (edited, before)
    assert project.undo(paths=["."]) == edited
    assert project.sh("cat a b new gone untouched; ls d") == "3\n1\n3\n3\n3\nmine\n"


def test_refuses_what_is_edited_while_the_question_is_open(project):
    project.run("echo 1 | tee a b")
    plan = undo.plan(project.history)
    project.sh("echo mine > a")
    assert undo.apply(project.history, plan).refused == (undo.Refusal("a", "edited since"),)
    assert project.sh("cat *") == "mine\n1\n"


@pytest.mark.parametrize("planned", [False, True])
def test_is_never_redirected_by_a_symlink(project, planned):
    project.sh("mkdir d ../outside; echo 1 | tee d/changed d/deleted")
    project.run("echo 2 | tee d/changed d/created; rm d/deleted")
    plan = undo.plan(project.history) if planned else None
    project.sh("cp d/* ../outside; rm -r d; ln -s ../outside d")
    plan = plan or undo.plan(project.history)
    refused = undo.apply(project.history, plan).refused
    assert "d/changed" in {each.path for each in refused}
    assert project.sh("cd ../outside; grep . *") == "changed:2\ncreated:2\n"


def test_replaces_the_links_that_an_operation_planted(project):
    project.sh("mkdir d ../outside; echo 1 | tee d/a b c; echo out | tee ../outside/{a,b,c}")
    before = project.picture()
    project.run("rm -r d b c; ln -s ../outside d; ln -s ../outside/b b; ln ../outside/c c")
    assert project.undo() == {}
    assert project.picture() == before
    assert project.sh("cat ../outside/*") == "out\n" * 3


def test_an_earlier_operation_is_undone_alone(project):
    project.run("touch a")
    first = project.last
    project.run("touch b")
    assert project.undo(first) == {}
    assert list(project.picture()) == ["b"]
    assert undo.plan(project.history, OperationFilter(first)).changes == ()


def test_a_session_is_undone_but_not_a_persons_edit_within_it(project):
    project.sh("echo 0 | tee a b")
    project.run("echo 1 | tee a b; touch c")
    project.sh("echo mine >> b")
    project.run("touch d", session="two")
    project.run("echo 2 | tee -a a b", "a", "b")
    assert list(project.undo(session="one")) == ["b"]
    assert "mine" not in project.history.diff(OperationFilter(session="one")).replace(" mine", "")
    assert project.undo(session="one", paths=["a", "c"]) == {}
    assert project.sh("ls; cat a b") == "a\nb\nd\n0\n1\nmine\n2\n"


def test_a_session_takes_in_its_sub_agents(project):
    project.run("touch a", session="child", ancestors=("one",))
    project.run("touch b", session="one more")
    assert project.undo(session="one") == {}
    assert list(project.picture()) == ["b"]


def test_a_session_with_an_undo_in_it_is_undone(project):
    project.sh("echo 0 > a")
    project.run("echo 1 > a")
    project.undo()
    project.run("echo 2 > a")
    assert project.undo(session="one") == {}
    assert project.sh("cat a") == "0\n"


def test_keeps_even_a_large_file_that_it_overwrites(project):
    project.restart(Caps(file_bytes=100))
    project.sh("echo 1 > a")
    before = project.picture()
    project.run("head -c 600000 /dev/urandom | tee a > b")
    after = project.picture()
    assert (project.undo(), project.picture()) == ({}, before)
    assert (project.undo(), project.picture()) == ({}, after)


def test_removes_output_that_it_has_no_room_to_keep(project):
    project.restart(Caps(store_bytes=1 << 20))
    project.sh("echo 1 > a")
    project.run("rm a; head -c 2000000 /dev/zero > flood")
    assert (project.undo(), set(project.picture())) == ({}, {"a"})
    assert project.undo() == {"flood": "no copy of it was kept"}


def test_a_new_folder_stays_for_the_files_that_came_later(project):
    project.run("mkdir -p a/b; touch a/b/m.py")
    project.sh("touch a/b/mine")
    assert [each.path for each in undo.plan(project.history).left] == ["a", "a/b"]
    assert project.undo() == {}
    assert set(project.picture()) == {"a", "a/b", "a/b/mine"}


def test_since_takes_back_an_operation_and_all_later_ones(project):
    project.run("touch a")
    project.run("echo 1 > b")
    second = project.last
    project.run("echo 2 > b; touch c", session="two")
    assert (project.undo(since=second), list(project.picture())) == ({}, ["a"])
    assert [each.undone for each in project.history.operations()] == [False, True, True, False]
    assert actions(project.history.changes(OperationFilter(session="one"))) == {"a": "created"}
    project.undo()
    assert [each.undone for each in project.history.operations()][1:] == [True, False, False, False]


def test_a_picked_file_comes_back_with_its_folders(project):
    project.sh("mkdir -p a/b; echo 1 | tee a/b/{c,d}")
    project.run("rm -r a")
    project.run("touch later")
    assert project.undo(paths=["a/b/c"]) == {}
    assert set(project.picture()) == {"a", "a/b", "a/b/c", "later"}


def test_what_was_done_on_another_branch_is_refused(project):
    project.sh("git init -qb main; git commit -q --allow-empty -m 0; git branch other; touch a")
    project.run("rm a", "a")
    project.sh("git switch -q other")
    assert project.undo() == {
        ".": "it was done on the branch main, and you are now on the branch other"
    }
    project.sh("git switch -q main")
    assert project.undo() == {} and (project.root / "a").exists()


def test_a_branch_that_git_has_packed_since_is_not_called_undone(project):
    project.sh(REPOSITORY)
    project.run("git branch x")
    project.sh("git pack-refs --all")
    assert "packed" in project.undo()[".git"]


@pytest.mark.parametrize(
    "script", ["echo 2 > d/a; chmod 0 d/a d .", "chmod -R u+rwx .; rm -r *", "rm -r ../workspace/d"]
)
def test_permissions_are_no_obstacle(project, script):
    project.sh("mkdir d ro shut; echo 1 | tee d/a ro/a shut/a; chmod 0 shut/a shut; chmod 555 ro")
    before = project.picture()
    assert project.run(script)
    assert project.undo() == {}
    assert project.picture() == before


def test_gives_a_file_its_owner_back(project):
    project.sh("echo 1 > a; if [ $UID = 0 ]; then chown 1:1 a; fi; chmod 4755 a")
    before = project.sh("stat -c '%u %g %a' a")
    project.run("rm a")
    project.undo()
    assert project.sh("stat -c '%u %g %a' a") == before


def test_paths_longer_than_the_kernel_takes(project):
    descend = f"for i in {{1..30}}; do mkdir -p {'x' * 200}; cd {'x' * 200}; done"
    project.sh(f"{descend}; echo 1 > a")
    assert len(project.run("rm -r x*")) == 31
    assert project.undo() == {}
    assert project.sh(f"{descend}; cat a") == "1\n"


def test_a_restored_file_looks_new_to_build_tools(project):
    project.sh("echo 1 > a; touch -d 2020-01-01 a")
    project.run("echo 2 > a")
    edited = os.stat(project.root / "a").st_mtime_ns
    project.undo()
    assert os.stat(project.root / "a").st_mtime_ns >= edited


def test_says_why_there_is_nothing_to_undo(project):
    with pytest.raises(CheckpointError, match="Nothing to undo"):
        project.undo()
    project.run("touch a")
    project.run("touch b")
    with pytest.raises(CheckpointError, match="Several operations start with 'op'"):
        project.undo("op")
    with pytest.raises(CheckpointError, match="No session 'x'"):
        project.undo(session="x")
