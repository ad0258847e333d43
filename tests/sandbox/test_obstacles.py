"""The result says what was stopped and how to ask for it, and is silent about other errors."""

import socket

import pytest

from ecluse.api.jobs import Obstacle
from tests.support.sandbox import python


@pytest.mark.parametrize(
    ("attempt", "grant"),
    [
        ("cat {outside}/file", "read:{outside}/file"),
        ("cat ../outside/file 2>&1 | tail -1", "read:{outside}/file"),
        (python("open('{outside}/a b')"), "read:{outside}/a b"),
        ("sh -c 'echo > {outside}/new'", "write:{outside}/new"),
        ("touch ../new", "write:{folder}/new"),
        ("cat {outside}/file; true", "read:{outside}/file"),
    ],
)
async def test_a_path(either, attempt, grant):
    for name in ("file", "a b"):
        (either.outside / name).touch()
    names = {"outside": either.outside, "folder": either.folder}
    assert (await either.run(attempt.format(**names))).grants == [grant.format(**names)]


@pytest.mark.parametrize(
    "command",
    [
        "cat missing",
        "ls /usr/missing /missing/a",
        "cat /tmp/ecluse-test-missing ~/missing",
        "cat {outside}/missing/file",
        "missing-program",
        "echo 'Too many open files, Network is unreachable'",
    ],
)
async def test_errors_that_are_not_the_sandboxs(box, command):
    result = await box.run(command.format(outside=box.outside))
    assert (result.blocked, result.limit) == ((), "")


async def test_a_port_of_the_host(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        for attempt in (f"curl -sS 127.0.0.1:{port}", f": </dev/tcp/127.0.0.1/{port}"):
            assert (await box.run(attempt)).grants == [f"port:{port}"]


async def test_a_program_that_knows_no_proxy(box):
    result = await box.run("echo 'connect: Network is unreachable' >&2; false")
    assert [blocked.obstacle for blocked in result.blocked] == [Obstacle.NETWORK]


@pytest.mark.parametrize("attempt", ["cat {outside}/file", "touch {outside}/new", "cat hidden"])
async def test_a_ban_is_named_instead_of_a_grant(box, attempt):
    (box.outside / "file").touch()
    box.bans.hidden += [str(box.outside), str(box.write("hidden"))]
    (blocked,) = (await box.run(attempt.format(outside=box.outside))).blocked
    assert blocked.message.endswith("Banned by rule closed.") and not blocked.grant


async def test_no_grant_is_suggested_for_what_is_hidden_without_a_rule(box):
    box.bans.hidden.append(str(box.write("state")))
    box.bans.on_path = lambda access, path: None
    (blocked,) = (await box.run("cat state")).blocked
    assert blocked.message.endswith("A ban hides it.") and not blocked.grant


async def test_a_change_to_the_repository(box):
    box.make_repository()
    assert (await box.run("git add -A; git branch new")).grants == ["git", "git"]
    hook = f"{box.workspace}/.git/hooks/pre-push"
    assert (await box.run(f"touch {hook}")).grants == [f"write:{hook}"]
