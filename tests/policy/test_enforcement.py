import os
import time

import pytest

from ecluse.policy.enforcement import ban_on_exec, ban_on_host, ban_on_path, banned_paths
from ecluse_classifiers.analysis import Access
from tests.support.policy import rule


@pytest.fixture(autouse=True)
def rules(desk):
    desk.organisation(
        rule("ban", command="git push"),
        rule("ban", host="*.prod.test"),
        rule("ban", path="*.csv", access="read"),
        rule("ask", command="ls"),
    )
    desk.user(rule("ban", command="deploy"), rule("ban", path="./db", access="write"))


def test_only_bans_in_force_stop_an_exec(desk):
    def stopped_by(mode, *argv):
        verdict = ban_on_exec(argv, desk.situation(mode), desk.policy)
        return verdict and verdict.rule

    assert stopped_by("skip", "/usr/bin/git", "-C", ".", "push") == "git push"
    assert stopped_by("skip", "rm", "-rf", str(desk.home)) == "wipe"
    assert stopped_by("contained", "deploy") == "deploy"
    assert stopped_by("skip", "deploy") is None
    assert stopped_by("plan", "ls") is None


def test_hosts_and_paths(desk):
    where = desk.situation(), desk.policy
    assert ban_on_host("DB.prod.test:5432", *where).rule == "*.prod.test"
    assert ban_on_host("prod.test:443", *where) is None
    assert ban_on_path(Access.READ, f"{desk.workspace}/a.csv", *where).rule == "*.csv"
    assert ban_on_path(Access.READ, f"{desk.workspace}/db/a", *where) is None
    assert ban_on_path(Access.WRITE, str(desk.user_file), *where).rule == "tampering"


def test_path_bans_become_mounts(desk):
    state = desk.write(desk.home / ".local/state/ecluse/run/daemon.pid").parents[1]
    table, database = desk.write("src/deep/a.csv"), desk.write("db/a").parent
    paths = banned_paths(desk.situation(), desk.policy)
    assert paths.hidden == (str(state), str(table))
    assert {str(database), str(desk.user_file.parent)} <= set(paths.read_only)
    assert str(database) not in banned_paths(desk.situation("skip"), desk.policy).read_only


def test_a_broken_policy_stops_everything(desk):
    desk.user("broken")
    assert "policy is broken" in ban_on_exec(["ls"], desk.situation(), desk.policy).reason


def test_a_folder_is_searched_again_only_when_it_has_changed(desk, monkeypatch):
    first = desk.write("src/deep/a.csv")
    desk.write("other/b.txt")
    monkeypatch.setattr("ecluse.disk.paths._TICK_NANOSECONDS", 0)
    policy, read = desk.policy, []
    assert str(first) in banned_paths(desk.situation(), policy).hidden
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: read.append(path) or scandir(path))
    time.sleep(0.02)  # so that the folder's time moves on
    second = first.rename(first.with_name("b.csv"))
    hidden = banned_paths(desk.situation(), policy).hidden
    assert str(second) in hidden and str(first) not in hidden
    assert read == [str(first.parent)]
