"""A repository's other worktrees are real to git."""

import pytest


@pytest.fixture(autouse=True)
def repository(work):
    work.write(".vscode/settings.json", "{}")
    work.write(".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    work.on_host("git init -q; git add -A; git commit -qm first")


def listed(work):
    lines = work.on_host("git worktree list --porcelain").splitlines()
    return [line.removeprefix(f"worktree {work.root}/") for line in lines if "worktree " in line][
        1:
    ]


@pytest.mark.parametrize("command", ["git worktree prune -v", "git gc -q"])
@pytest.mark.parametrize("place", ["../live", "~/live"])
def test_pruning_takes_only_what_is_gone(work, command, place):
    work.run("git status")  # the worktrees are newer than the sandbox
    work.on_host(f"git worktree add -q {place}; git worktree add -q ../gone; rm -r ../gone")
    work.on_host("touch -d '100 days ago' .git/worktrees/*/{index,gitdir}")
    assert work.run("git worktree list").output == work.on_host("git worktree list") + "\n"
    assert work.run(command).request is None
    assert work.on_host(f"ls .git/worktrees; git -C {place} status -sb") == "live\n## live"


def test_a_worktree_that_is_reached_through_a_link_is_not_pruned(work):
    work.on_host("git worktree add -q ../old/live; mv ../old ../new; ln -s new ../old")
    work.run("git worktree prune")
    assert work.on_host("ls .git/worktrees") == "live"


def test_a_worktree_that_is_not_shown_does_not_seem_emptied(work):
    work.on_host("git worktree add -q ../live")
    work.write("name", "../live")
    result = work.attempt("git -C $(cat name) status --short")
    assert result.status == 128
    assert work.run("git -C ../live status --short").output == ""


@pytest.mark.parametrize(
    ("place", "name"), [(".wt/x", ".wt/x"), ("../x", "../x"), ("../x", "x"), ("~/x", "~/x")]
)
def test_removing(work, place, name):
    work.on_host(f"git worktree add -q {place}; git worktree add -q ../stays")
    work.run(f"git worktree remove {name}")
    assert work.on_host(f"test ! -e {place}; ls .git/worktrees") == "stays"


@pytest.mark.parametrize(
    ("old", "new"), [(".wt/x", ".wt/y"), ("../x", "../y"), (".wt/x", "../y"), ("../x", "y")]
)
def test_moving(work, old, new):
    work.on_host(f"git worktree add -q {old}")
    work.run(f"git worktree move {old} {new}")
    assert work.on_host(f"test ! -e {old}; git -C {new} status -sb") == "## x"
    assert listed(work) == [new.removeprefix("../") if "../" in new else f"project/{new}"]


def test_locking_and_repairing(work):
    work.on_host("git worktree add -q ../x")
    assert work.run("git worktree lock ../x && git worktree repair").output == ""
    assert "locked" in work.on_host("git worktree list")


def test_other_code_does_not_get_a_worktrees_records_unasked(work):
    work.on_host("git worktree add -q ../gone; rm -r ../gone")
    work.mode = "autonomous"
    assert work.run("git worktree prune && python3 -c 'import this' >/dev/null").request
