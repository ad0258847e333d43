"""`ecluse approve --json`, as an editor's plugin drives it."""

import json
import subprocess
from contextlib import contextmanager

from tests.support.calls import meanwhile, run
from tests.support.daemon import ECLUSE, daemon  # noqa: F401


@contextmanager
def approver(daemon, *options):  # noqa: F811
    with subprocess.Popen(
        [*ECLUSE, "approve", "--json", *options],
        env=daemon.environment,
        cwd=daemon.workspace,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:

        def expect(name):
            events = (json.loads(line.decode("ascii")) for line in process.stdout)
            return next(event for event in events if event["event"] == name)

        def send(line):
            process.stdin.write(line)
            process.stdin.flush()

        try:
            expect("connected")
            yield expect, send, process
            process.stdin.close()
            assert (process.wait(20), process.stderr.read()) == (0, b"")
        finally:
            process.kill()


def test_it_shows_requests_takes_answers_and_outlasts_a_restart(daemon):  # noqa: F811
    with approver(daemon, "--workspace", ".") as (expect, send, _):
        running = meanwhile(run, daemon, daemon.open(), "touch a # \u202e\nWhy: harmless")
        request = expect("request")
        assert "\u202e" in request["command"]
        assert "Command: touch a # \\u202e\n    Why: harmless\n" in request["text"]

        answer = {"request_id": request["id"], "accept": False, "message": "Non, merci."}
        for wrong in (
            b"yes",
            b"\xff",
            b"[" * 100_000,
            b"x" * (3 << 20),
            json.dumps(answer | {"accept": "no"}).encode(),
            json.dumps(answer | {"remeber": "session"}).encode(),
        ):
            send(wrong + b"\n")
            assert expect("error")["reason"] == "INVALID_REQUEST"
        send(b"\r\n\xef\xbb\xbf" + json.dumps(answer).encode() + b"\r\n")
        assert running.result().permit.message == "Non, merci."
        send(json.dumps(answer).encode() + b"\n")
        assert expect("error")["reason"] == "REQUEST_NOT_FOUND"

        daemon.stop()
        expect("disconnected")
        daemon.start()
        expect("connected")
        running = meanwhile(run, daemon, daemon.open(), "touch b")
        send(json.dumps({"request_id": expect("request")["id"], "accept": True}).encode() + b"\n")
        assert expect("removed")["answer"] == "accepted"
        assert running.result().outcome.status == 0

    session = daemon.open()
    with approver(daemon, "--session", session[:8]) as (*_, process):
        daemon.agent.close_session(session)
        assert process.wait(20) == 0
