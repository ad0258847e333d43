"""Bans hold at run time. `git` here is a stand-in that only leaves a mark."""

import shutil

import pytest

from ecluse.api.jobs import Obstacle
from ecluse.grants.model import WIDE
from tests.support.sandbox import EDIT, python


def stand_in(box):
    (box.workspace / "bin").mkdir()
    shutil.copy(shutil.which("touch"), box.workspace / "bin/git")
    return f"PATH=/nowhere:{box.workspace}/bin:$PATH; "


@pytest.mark.parametrize(
    "attempt",
    [
        "git push",
        "echo 'git push' > script; sh script",
        "a=gi; ${a}t pu$(echo sh)",
        "env -i bin/git push",
        "ln -s bin/git harmless; ./harmless push",
        "exec -a harmless git push",
        "exec 5< bin/git; /dev/fd/5 push",
        python("import subprocess; subprocess.run(['git', 'push'], check=True)"),
        python("import os; os.execve(os.open('bin/git', 0), ['x', 'push'], {})"),
        python("import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.execvp('git', ['x', 'push'])"),
    ],
)
async def test_a_banned_program_does_not_start(either, attempt):
    result = await either.run(stand_in(either) + attempt)
    assert result.status != 0 and not (either.workspace / "push").exists()
    if "prctl" not in attempt:  # without namespaces, that process can be refused but not read
        assert [blocked.obstacle for blocked in result.blocked] == [Obstacle.BAN]
        assert result.err.count("rule no-push") == 1


@pytest.mark.parametrize("grants", [EDIT, WIDE])
async def test_other_uses_of_the_program_do(either, grants):
    result = await either.run(stand_in(either) + "git push; git status", grants)
    assert sorted(path.name for path in either.workspace.iterdir()) == ["bin", "status"]
    assert "no-push" in result.blocked[0].message


async def test_the_check_sees_path_arguments_and_folder(box):
    seen = []
    box.bans.on_exec = seen.append
    box.new_session()
    await box.run("cd /usr; bin/env true '' $'\\xff' $(printf %09000d 0) {1..2000}")
    assert (seen[0].path, seen[0].real_path, seen[0].cwd) == ("bin/env", "/usr/bin/env", "/usr")
    assert seen[0].argv == ("bin/env", "true", "", "\udcff", "0" * 9000, *map(str, range(1, 2001)))


async def test_a_search_along_path_is_checked_once(box):
    seen = []
    box.bans.on_exec = seen.append
    box.new_session()
    result = await box.run("PATH=/nowhere:/usr/share:/usr/bin /usr/bin/env /proc/self/exe true")
    assert result.status == 0
    assert [each.path for each in seen] == ["/usr/bin/env", "/proc/self/exe", "/usr/bin/true"]


async def test_a_check_that_fails_refuses(box):
    box.bans.on_exec = lambda program: 1 / 0
    result = await box.run("touch made")
    assert result.status == 126 and not (box.workspace / "made").exists()


@pytest.mark.parametrize("grants", [EDIT, WIDE])
@pytest.mark.parametrize(
    "attempt",
    [
        "echo x > banned",
        "mkdir -p banned/inner",
        "mkdir a; (cd a; touch ../banned)",
        "touch a; mv a banned",
        "touch a; ln a banned",
        "ln -s /usr banned",
        "mkfifo banned",
        "ln -s $PWD a; touch a/banned",
        "ln -s banned a; echo x > a",
        python("import os; os.mkdir('banned', dir_fd=os.open('.', 0))"),
    ],
)
async def test_a_banned_path_is_not_created(either, attempt, grants):
    banned = either.workspace / "banned"
    either.bans.read_only.append(str(banned))
    result = await either.run(f"{attempt}; mkdir other; echo x > other/banned; cat other/*", grants)
    assert banned not in either.workspace.iterdir() and result.out == "x\n"
    assert [(each.obstacle, each.target) for each in result.blocked] == [
        (Obstacle.BAN, str(banned))
    ]
    assert result.err.count("rule closed") == 1
