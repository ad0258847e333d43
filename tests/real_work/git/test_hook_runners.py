"""What pre-commit and lint-staged do around a commit, where protected files are tracked."""

import pytest

SETTINGS = ".vscode/settings.json"
#: How each runner puts unstaged edits aside, and brings them back.
AS_A_PATCH = "git diff > /tmp/p; git checkout -- .; {}; git -c core.autocrlf=false apply /tmp/p"
AS_A_STASH = "s=$(git stash create); git reset -q --hard; {}; git stash apply -q --index $s"
FIXER = """\
import sys
for name in sys.argv[1:]:
    with open(name, "rb+") as file:
        if not file.read().endswith(b"\\n"):
            file.write(b"\\n")
"""


@pytest.fixture(autouse=True)
def repository(work):
    work.write(SETTINGS, "{}\n")
    work.write("fix.py", FIXER)
    work.write("plain", "one\n")
    work.on_host("git init -q; git add -A; git commit -qm first")


def commit_with(work, hook):
    work.write(".git/hooks/pre-commit", f"#!/bin/sh\n{hook}\nexit $?\n", 0o755)
    work.write("plain", "two\n")
    work.on_host("git add plain")
    return work.attempt("git commit -qm second")


@pytest.mark.parametrize("runner", [AS_A_PATCH, AS_A_STASH])
@pytest.mark.parametrize("edit", [f"echo '[1]' > {SETTINGS}", f"rm {SETTINGS}"])
def test_an_unstaged_edit_comes_back(work, runner, edit):
    before = work.on_host(f"{edit}; git diff")
    result = commit_with(work, runner.format("true"))
    assert (result.status, result.blocked) == (0, ()), result.output
    assert work.on_host("git diff") == before


@pytest.mark.parametrize("step", ["sed -i s/1]/2]/ /tmp/p", f"rm {SETTINGS}"])
def test_a_hook_gains_nothing_by_that(work, step):
    work.write(SETTINGS, "[1]\n")
    result = commit_with(work, AS_A_PATCH.format(step))
    assert [each.target for each in result.blocked] == [str(work.workspace / SETTINGS)]
    assert (work.workspace / SETTINGS).read_text() in ("{}\n", "[1]\n")


def test_applying_a_stash_is_not_taken_for_a_patch(work):
    work.on_host(f"echo '[1]' > {SETTINGS}; git stash -q")
    assert work.run("git stash apply -q").blocked == ()
    assert (work.workspace / SETTINGS).read_text() == "[1]\n"


def test_a_fixer_may_open_a_protected_file_that_needs_no_fix(work):
    plain = work.write("plain", "unended")
    assert work.run(f"python3 fix.py {SETTINGS} plain").blocked == ()
    assert plain.read_text() == "unended\n"


def test_but_it_cannot_fix_one(work):
    settings = work.write(SETTINGS, "{}")
    result = work.attempt(f"python3 fix.py {SETTINGS}")
    assert (result.status, settings.read_text()) == (1, "{}")
    assert [each.grant for each in result.blocked] == [f"write:{settings}"]
