"""Git commands that replace or take away secret and protected paths, along with others."""

import pytest


@pytest.fixture(autouse=True)
def repository(work):
    work.write(".gitignore", ".env\n")
    work.write(".vscode/settings.json", "{}")
    work.on_host("git init -q; git add -A; git commit -qm first")
    for name in (".env", "deploy.key", ".vscode/launch.json", "plain"):
        work.write(name, "hunter2")


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("git clean -fdx", ""),
        ("git clean -fd", "!! .env"),
        ("git stash -u", "!! .env"),
        ("git clean -fx plain", "?? .vscode/launch.json ?? deploy.key !! .env"),
    ],
)
def test_the_request_names_them_and_they_go(work, command, left):
    work.mode = "autonomous"
    request = work.run(command).request
    assert work.on_host("git status --short --ignored").split() == left.split()
    granted = " ".join(request.grants) if request else ""
    assert [name in granted for name in (".env", "deploy.key")] == [
        name not in left for name in (".env", "deploy.key")
    ]


def test_a_submodule_goes_and_comes_back(work):
    work.on_host("git config --global protocol.file.allow always; git clone -q . ../lib")
    work.write(".git/hooks/post-checkout", "#!/bin/sh\n", 0o755)
    work.on_host("git submodule -q add ../lib lib; git commit -qm lib")
    steps = ["submodule -q sync", "submodule -q deinit -f lib", "submodule -q update --init"]
    for step in ["submodule set-url lib ../lib/", *steps, "branch -m renamed"]:
        result = work.run(f"git {step}")
        assert ("error" in result.output, result.blocked) == (False, ())
    assert work.on_host("git status --short .gitmodules") == "M .gitmodules"
    assert (work.workspace / "lib/.vscode/settings.json").exists()


@pytest.mark.parametrize("name", [".vscode/settings.json", ".gitignore"])
def test_a_plain_stash_is_quiet(work, name):
    work.write(name, ".env\n# mine")
    for command, changed in (("git stash -q", ""), ("git stash pop -q", name)):
        result = work.run(command)
        assert (result.request, result.blocked) == (None, ())
        assert work.on_host("git diff --name-only") == changed


def test_a_switch_beside_other_code_brings_the_branchs_protected_file(work):
    work.on_host("git switch -qc other; echo [] > .vscode/settings.json; git commit -qam other")
    assert (
        work.run("git switch -q main && python3 -m json.tool .vscode/settings.json").output
        == "{}\n"
    )
    assert work.on_host("git diff --name-only") == ""


def test_a_secret_that_comes_back_from_a_stash_is_still_secret(work):
    work.write("show.py", "print(open('yek.yolped'[::-1]).read())")
    work.run("git stash -uq")
    work.run("git stash pop -q")
    assert (work.workspace / "deploy.key").read_text() == "hunter2"
    assert "FileNotFoundError" in work.attempt("python3 show.py").output


@pytest.mark.parametrize("command", ["git add -A", "git add . && git commit -qm all"])
def test_the_result_names_a_secret_that_was_not_added(work, command):
    [blocked] = work.run(command).blocked
    assert blocked.grant == f"read:{work.workspace}/deploy.key"
    assert "`git add` leaves it out" in blocked.message
    assert work.run(command, blocked.grant).blocked == ()
    assert work.on_host("git ls-files deploy.key .env") == "deploy.key"


@pytest.mark.parametrize("command", ["git add -u", "git add plain", "git add .vscode"])
def test_but_not_one_that_git_would_have_left_too(work, command):
    assert work.run(command).blocked == ()


@pytest.mark.parametrize("option", ["--recurse-submodules", ""])
def test_a_submodule_is_moved_left_behind_and_removed(work, option):
    work.on_host(f"git config submodule.recurse {not option}")
    work.on_host("git config --global protocol.file.allow always; git clone -q . ../lib")
    work.on_host("git submodule -q add ../lib lib; git commit -qm lib")
    before = work.on_host("git status --short")
    switches = [f"switch -q {option} {to}" for to in ("-d main~2", "main")]
    for step in ["mv lib moved && git commit -qm a", *switches, "rm -q moved && git commit -qm b"]:
        result = work.run(f"git {step}")
        assert (result.output, result.blocked) == ("", ())
        assert work.on_host("git status --short") == before


@pytest.mark.parametrize("form", ["git apply p", "cat p | git apply --index", "git am p"])
@pytest.mark.parametrize("protected", [".vscode/settings.json", ".vscode/tasks.json"])
def test_a_refused_patch_changes_no_file(work, form, protected):
    work.write(".a/first", "one", 0o755)
    work.write("last", "one")
    work.on_host("git add .a last; git commit -qm more")
    names = [".a/first", ".a/new", protected, "last"]
    work.on_host(f"echo two | tee {' '.join(names)}; git add {' '.join(names)}; git commit -qm two")
    work.on_host("git format-patch -1 --stdout > p; git reset -q --hard HEAD~")
    before = work.on_host("git status --short")
    result = work.attempt(form)
    assert result.status != 0
    assert work.on_host("git status --short") == before
    work.on_host("rm -rf .git/rebase-apply; git update-index -q --refresh")
    work.run(form, result.blocked[0].grant)
    assert [(work.workspace / name).read_text() for name in names] == ["two\n"] * 4
