"""A command that reaches for a port or a host that it was not granted waits for a person."""

import http.server
import threading

import pytest

from ecluse.client import Remember, collect
from tests.support.daemon import eventually
from tests.support.policy import rule

DIRECT = """
import socket, sys
for _ in range(3):
    socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
print("connected")
"""
# The name is never looked up: each test refuses it first.
PROXIED = """
import sys, urllib.error, urllib.request
for port in (80, 81):
    try:
        urllib.request.urlopen(f"http://{sys.argv[1]}.invalid:{port}")
    except urllib.error.HTTPError as error:
        print(error.code, error.read().decode())
"""


@pytest.fixture
def reach(daemon):
    """A command that connects to a server of the test's own."""
    (daemon.workspace / "direct.py").write_text(DIRECT)
    (daemon.workspace / "proxied.py").write_text(PROXIED)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"python3 direct.py {server.server_port}"
        server.shutdown()


def run(daemon, session, command, **options):
    return collect(daemon.agent.execute(session, command, **options))


def test_with_nobody_there_it_is_refused_at_once_and_the_grant_is_named(daemon, reach):
    done = run(daemon, daemon.open("contained"), reach)
    assert done.outcome.status == 1
    assert f"port:{reach.split()[-1]}" in [each.grant for each in done.outcome.blocked]


def test_an_acceptance_lasts_for_the_command(daemon, reach):
    session = daemon.open("contained")
    with daemon.answering() as seen:
        assert run(daemon, session, reach).stdout == b"connected\n"
        assert [(each.topic, each.command) for each in seen] == [("connection", reach)]
        assert run(daemon, session, reach).stdout == b"connected\n"
    assert len(seen) == 2


def test_a_rejection_lasts_for_the_session_and_a_ban_is_not_asked_about(daemon, reach):
    daemon.policy("version = 1\n" + rule("ban", host="banned.invalid"))
    session = daemon.open("contained")
    with daemon.answering(accept=False, message="No telemetry.") as seen:
        for _ in range(2):
            printed = run(daemon, session, "python3 proxied.py metrics").stdout
            assert printed.count(b"A person rejected it. No telemetry.") == 2
        assert b"Banned" in run(daemon, session, "python3 proxied.py banned").stdout
    assert [each.summary.partition(",")[0] for each in seen] == ["Connect to metrics.invalid"]


def test_it_can_last_and_goes_with_its_command(daemon, reach):
    session = daemon.open("contained")
    events = daemon.approver.watch_requests(session)  # which ends with the session
    threading.Thread(target=list, args=[events], daemon=True).start()
    eventually(lambda: daemon.agent.get_status().approvers)
    job = [*daemon.agent.execute(session, reach, detach_after=0)][-1].job_id
    daemon.request()
    daemon.agent.signal_job(session, job, 9)
    eventually(lambda: not daemon.approver.list_requests())
    job = [*daemon.agent.execute(session, reach, detach_after=0)][-1].job_id
    daemon.approver.answer_request(daemon.request().id, True, remember=Remember.SESSION)
    assert daemon.agent.read_job(session, job, 20, until_end=True).finished.outcome.status == 0
    assert run(daemon, session, reach).stdout == b"connected\n"
