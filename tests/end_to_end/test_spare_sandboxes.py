"""A session takes over the sandbox of an earlier one only if it could not tell the difference."""

import pytest

from ecluse.client import collect
from tests.support.policy import rule

WHICH = 'python3 -c \'import os; print(os.readlink("/proc/self/ns/net"), os.stat("/tmp").st_ino)\''


def run(daemon, session, command, **options):
    return collect(daemon.agent.execute(session, command, **options))


def after(daemon, command, **options):
    """Which sandbox a session had. It ran `command` and is closed."""
    session = daemon.open("contained")
    which = run(daemon, session, WHICH).stdout
    with daemon.answering():
        assert run(daemon, session, command, **options).outcome.status == 0
    daemon.agent.close_session(session)
    return which


def test_a_sandbox_that_is_as_new_serves_the_next_session_only(daemon):
    first = after(daemon, "touch a /tmp/b && rm /tmp/b")
    assert run(daemon, daemon.open("contained"), WHICH).stdout == first
    assert run(daemon, daemon.open("contained"), WHICH).stdout != first


@pytest.mark.parametrize(
    ("command", "grants"),
    [
        ("touch /tmp/a", ()),
        ("python3 -c 'import os; os.mkdir(os.path.expanduser(\"~/.a\"))'", ()),
        ('python3 -c \'open("/dev/shm/a", "w")\'', ()),
        ("sleep 60 >/dev/null 2>&1 &", ()),
        ("true", ("host:example.test",)),
    ],
)
def test_one_with_a_trace_does_not(daemon, command, grants):
    first = after(daemon, command, grants=grants)
    assert run(daemon, daemon.open("contained"), WHICH).stdout != first


def test_nor_one_whose_tmp_a_client_knows(daemon):
    session = daemon.open("contained")
    first = run(daemon, session, WHICH).stdout
    assert daemon.agent.get_session(session).scratch
    daemon.agent.close_session(session)
    assert run(daemon, daemon.open("contained"), WHICH).stdout != first


def test_nor_for_another_environment(daemon):
    after(daemon, "true")
    session = daemon.open("contained", environment=daemon.environment | {"TZ": "Asia/Tokyo"})
    assert run(daemon, session, "echo $TZ").stdout == b"Asia/Tokyo\n"


def test_the_next_sessions_bans_and_changes_are_its_own(daemon):
    first = after(daemon, "touch a")
    daemon.policy("version = 1\n" + rule("ban", id="no-id", command="id"))
    session = daemon.open("contained")
    assert run(daemon, session, WHICH).stdout == first
    (daemon.workspace / "hidden.py").write_text("import os; os.system(bytes([105, 100]))")
    done = run(daemon, session, "touch b; python3 hidden.py")
    assert "no-id" in done.outcome.blocked[0].message
    assert [each.path for each in daemon.agent.get_diff(session).changes.paths] == ["b"]


@pytest.mark.parametrize("cleans_first", [True, False])
def test_cleaning_takes_nothing_from_the_next_session(daemon, cleans_first):
    after(daemon, "true")
    if cleans_first:
        assert daemon.cli("clean").returncode == 0
    session = daemon.open("contained")
    assert run(daemon, session, "echo kept > /tmp/a").outcome.status == 0
    assert daemon.cli("clean").returncode == 0
    assert run(daemon, session, "cat /tmp/a").stdout == b"kept\n"
