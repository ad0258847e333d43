"""What a request holds, and what an acceptance is good for."""

import shutil
import subprocess
from contextlib import closing

import pytest

from ecluse.client import Answer, Mode, Patch, Read, Replacement, ToolCall, Waiting, Write
from tests.support.calls import TOKEN, ban, fails, meanwhile, records, run
from tests.support.daemon import eventually


def scripted_task(daemon, session):
    for number in range(5):
        assert daemon.agent.access_file(session, Read(f"{number}.js")).content.text == "old\n"
    for number in range(4):
        daemon.agent.access_file(session, Patch(f"{number}.js", (Replacement("old", "new"),)))
    return [run(daemon, session, "npm test") for _ in range(2)]


@pytest.mark.parametrize(
    ("mode", "progressive", "requests"),
    [("manual", False, 6), ("manual", True, 2), ("auto", False, 2), ("skip", False, 0)],
)
def test_how_often_a_task_asks(daemon, project, mode, progressive, requests):
    with daemon.answering() as asked:
        tests = scripted_task(daemon, daemon.open(mode, progressive_approval=progressive))
    assert len(asked) == requests
    assert [each.stdout for each in tests] == [b"tested\n"] * 2
    assert (project / "3.js").read_text() == "new\n"


def test_the_task_changes_nothing_in_plan(daemon, project):
    before = {path: path.read_bytes() for path in project.iterdir()}
    with daemon.answering() as asked:
        scripted_task(daemon, daemon.open("plan"))
    assert asked == []
    assert {path: path.read_bytes() for path in project.iterdir()} == before


@pytest.fixture
def project(daemon, monkeypatch, tmp_path):
    """Five sources, and an `npm` that only the client's PATH leads to."""
    for number in range(5):
        (daemon.workspace / f"{number}.js").write_text("old\n")
    (daemon.workspace / "package.json").write_text('{"scripts": {"test": "node 0.js"}}')
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/npm").write_text("#!/bin/sh\necho tested; touch tested\n")
    (tmp_path / "bin/npm").chmod(0o755)
    monkeypatch.setitem(daemon.environment, "PATH", f"{tmp_path}/bin:/usr/bin:/bin")
    return daemon.workspace


def test_what_a_request_holds(daemon):
    (daemon.workspace / "notes.txt").write_text("one\n")
    command = "cat >> notes.txt <<'END'\ntwo\nEND\nrm -rf old"
    session = daemon.open(client="editor")
    with daemon.answering(accept=False, message="Keep old.") as asked:
        done = run(daemon, session, command)
    [request] = asked
    assert (request.topic, request.command, request.chain) == ("command", command, ("editor",))
    assert request.summary == "Run cat >> notes.txt <<'END' …"
    assert set(request.targets) == {"notes.txt", "old"}
    assert request.verdict.flags == ["recursive-delete"]
    assert "It may change the workspace." in request.grants
    assert f"delete {daemon.workspace}/old" in request.detail
    assert " one\n+two\n" in request.diffs[0].text
    assert (done.permit.answer, done.permit.message) == (Answer.REJECTED, "Keep old.")
    assert (daemon.workspace / "notes.txt").read_text() == "one\n"


def test_secrets_are_placed_and_masked_everywhere(daemon):
    session = daemon.open()
    with daemon.answering() as asked:
        done = run(daemon, session, f"true\necho {TOKEN} > a.txt", stdin=TOKEN.encode())
        written = daemon.agent.access_file(session, Write("b.py", f"a = 1\nkey = '{TOKEN}'\n"))
        permit = daemon.agent.authorize(session, tool=ToolCall("post", f'{{"key": "{TOKEN}"}}'))
    places = [{(secret.path, secret.line) for secret in each.secrets} for each in asked]
    assert places == [{("", 2), ("standard input", 1), ("a.txt", 1)}, {("b.py", 2)}, {("", 1)}]
    assert [secret.path for secret in done.changes.secrets] == ["a.txt"]
    shown = asked, done, written, permit, daemon.agent.get_diff(session), records(daemon, session)
    assert TOKEN[4:] not in repr(shown)
    assert (daemon.workspace / "a.txt").read_text() == f"{TOKEN}\n"


def test_an_acceptance_cannot_be_replayed(daemon):
    session = daemon.open()
    first = meanwhile(run, daemon, session, "echo x >> count")
    accepted = daemon.request()
    daemon.approver.answer_request(accepted.id, True)
    assert first.result().outcome.status == 0

    second = meanwhile(run, daemon, session, "echo x >> count")
    again = daemon.request()
    with fails("NOT_FOUND"):
        daemon.approver.answer_request(accepted.id, True)
    daemon.approver.answer_request(again.id, False)
    assert second.result().outcome is None
    assert (daemon.workspace / "count").read_text() == "x\n"


def test_an_acceptance_is_of_no_use_to_another_session(daemon):
    sessions = daemon.open(), daemon.open()
    calls = [meanwhile(run, daemon, session, "touch made") for session in sessions]
    mine, theirs = map(daemon.request, sessions)
    daemon.approver.answer_request(mine.id, True)
    assert calls[0].result().outcome.status == 0
    assert daemon.approver.list_requests() == (theirs,)
    daemon.agent.close_session(sessions[1])
    assert calls[1].result().permit.answer is Answer.WITHDRAWN


def test_the_agent_socket_cannot_answer(daemon):
    session = daemon.open()
    meanwhile(run, daemon, session, "touch made")
    request = daemon.request()
    for call in (
        lambda: daemon.agent.answer_request(request.id, True),
        lambda: next(daemon.agent.watch_requests()),
        daemon.agent.list_requests,
        daemon.agent.list_sessions,
        lambda: daemon.agent.undo(session),
    ):
        with fails("PERMISSION_DENIED", "approver socket"):
            call()
    assert daemon.approver.list_requests() == (request,)
    assert not (daemon.workspace / "made").exists()


def retarget(workspace):
    (workspace / "link").unlink()
    (workspace / "link").symlink_to("b.txt")


@pytest.mark.parametrize(
    ("action", "change"),
    [
        ("sh script.sh", lambda workspace: (workspace / "script.sh").write_text("echo other\n")),
        ("rm *.txt", lambda workspace: (workspace / "c.txt").touch()),
        ("touch link", retarget),
        ("echo new > a.txt", lambda workspace: (workspace / "a.txt").write_text("edited\n")),
        (Write("a.txt", "new\n"), lambda workspace: (workspace / "a.txt").write_text("edited\n")),
        (Write("link", "new\n"), retarget),
    ],
)
def test_it_asks_again_if_what_was_shown_has_changed(daemon, action, change):
    for name in ("a.txt", "b.txt", "script.sh"):
        (daemon.workspace / name).write_text("true\n")
    (daemon.workspace / "link").symlink_to("a.txt")
    session = daemon.open()
    if isinstance(action, str):
        call = meanwhile(run, daemon, session, action)
    else:
        call = meanwhile(daemon.agent.access_file, session, action)
    first = daemon.request()
    change(daemon.workspace)
    before = {path: path.read_bytes() for path in daemon.workspace.iterdir()}
    daemon.approver.answer_request(first.id, True)
    daemon.approver.answer_request(daemon.request().id, False)
    assert call.result().permit.answer is Answer.REJECTED
    assert {path: path.read_bytes() for path in daemon.workspace.iterdir()} == before


@pytest.mark.parametrize("tighten", ["policy", "mode"])
def test_it_decides_again_after_a_tightening(daemon, tighten):
    session = daemon.open()
    call = meanwhile(run, daemon, session, "touch made")
    request = daemon.request()
    if tighten == "policy":
        daemon.policy(ban("touch"))
    else:
        daemon.agent.set_mode(session, Mode.PLAN)
    daemon.approver.answer_request(request.id, True)
    assert call.result().verdict.decision == "deny"
    assert not (daemon.workspace / "made").exists()


def test_a_request_expires(daemon):
    assert run(daemon, daemon.open(approval_timeout=0.05), "true").permit.answer is Answer.EXPIRED
    assert daemon.approver.list_requests() == ()


def test_a_request_goes_with_its_caller_and_reaches_a_late_approver(daemon):
    session = daemon.open()
    events = daemon.agent.execute(session, "true")
    waiting = next(event for event in events if isinstance(event, Waiting))
    with closing(daemon.approver.watch_requests()) as watched:
        assert next(watched).id == waiting.request_id
        events.close()
        reply = next(watched)
    assert (reply.request_id, reply.answer) == (waiting.request_id, Answer.WITHDRAWN)
    assert eventually(lambda: records(daemon, session)[-1].answer) is Answer.WITHDRAWN


def test_the_first_answer_wins(daemon):
    call = meanwhile(run, daemon, daemon.open(), "true")
    watchers = [daemon.approver.watch_requests() for _ in range(2)]
    [request] = {next(watcher) for watcher in watchers}
    daemon.approver.answer_request(request.id, False)
    with fails("NOT_FOUND"):
        daemon.approver.answer_request(request.id, True)
    assert [next(watcher).answer for watcher in watchers] == [Answer.REJECTED] * 2
    assert call.result().outcome is None
    for watcher in watchers:
        watcher.close()


def test_a_session_can_decline_to_wait_for_an_absent_approver(daemon):
    session = daemon.open(only_if_attended=True)
    assert run(daemon, session, "true").permit.answer is Answer.UNATTENDED
    with daemon.answering():
        assert run(daemon, session, "true").outcome.status == 0


def test_one_agent_cannot_fill_the_queue(daemon):
    session = daemon.open()
    calls = [daemon.agent.execute(session, "true") for _ in range(50)]
    for events in calls:
        next(event for event in events if isinstance(event, Waiting))
    with fails("RESOURCE_EXHAUSTED", "already wait"):
        run(daemon, daemon.open(parent_id=session), "true")
    assert run(daemon, daemon.open(approval_timeout=0.01), "true").permit.answer is Answer.EXPIRED


def test_progressive_approval_covers_only_plain_requests_of_an_accepted_type(daemon):
    daemon.policy(ban("wc", "ask"))
    (daemon.workspace / "script.sh").write_text("true\n")
    session = daemon.open(progressive_approval=True)

    def answer(**action):
        return daemon.agent.authorize(session, **action).answer

    with daemon.answering() as asked:
        assert answer(file=Read("../outside")) is Answer.ACCEPTED
        for first, later in [
            ({"command": "ls"}, {"command": "sh script.sh && git add script.sh"}),
            ({"file": Write("a", "")}, {"file": Write("b", "")}),
            ({"tool": ToolCall("one")}, {"tool": ToolCall("two")}),
        ]:
            assert answer(**first) is Answer.ACCEPTED
            assert "It also covers" in asked[-1].grants[-1]
            assert answer(**later) is Answer.COVERED
        for command in ("rm -rf x", "git push", "no-such-program", "wc a", f"echo {TOKEN}"):
            assert answer(command=command) is Answer.ACCEPTED
        for write in (Write(".env", "A=1"), Write("../a", ""), Write("a", TOKEN)):
            assert answer(file=write) is Answer.ACCEPTED
        for parent in (session, ""):
            fresh = daemon.open(progressive_approval=True, parent_id=parent)
            assert daemon.agent.authorize(fresh, "ls").answer is Answer.ACCEPTED


def test_who_may_turn_progressive_approval_on(daemon):
    with fails("PERMISSION_DENIED", "approver socket"):
        daemon.agent.open_session(str(daemon.workspace), progressive_approval=True)
    daemon.organisation("version = 1\nprogressive_approval = false\n")
    with fails("PERMISSION_DENIED", "forbids progressive approval"):
        daemon.open(progressive_approval=True)


def test_what_a_client_does_itself_is_judged_without_the_sandbox(daemon):
    session = daemon.open("contained")
    assert daemon.agent.check(session, "./build").verdict.decision == "allow"
    permit = daemon.agent.authorize(session, "./build", client_asks=True)
    assert (permit.granted, permit.verdict.decision) == (False, "ask")
    assert daemon.agent.authorize(session, "touch a").granted
    assert not daemon.agent.authorize(session, "touch a", at_most=Mode.PLAN).granted
    assert not daemon.agent.authorize(
        session, "git push", client_asks=True, at_most=Mode.SKIP
    ).granted
    assert list(daemon.workspace.iterdir()) == []


def test_the_trail_has_the_decision_before_the_command_starts(daemon):
    session = daemon.open()
    with daemon.answering():
        started = run(daemon, session, "read -r line; exit 3", interactive=True, detach_after=0)
    assert [each.event for each in records(daemon, session)] == ["opened", "decision", "answer"]
    daemon.agent.write_job(session, started.operation_id, close=True)
    daemon.agent.read_job(session, started.operation_id, wait=20, until_end=True)
    daemon.agent.close_session(session)
    _, decision, answer, outcome, closed = records(daemon, session)
    assert {each.operation for each in (decision, answer, outcome)} == {started.operation_id}
    assert (decision.verdict, answer.answer, outcome.exit_status) == ("ask", "accepted", 3)
    assert closed.event == "closed"


def test_nothing_runs_if_the_trail_cannot_be_written(daemon):
    session, trail = daemon.open("auto"), daemon.state / "audit.db"
    for path in daemon.state.glob("audit.*"):
        path.unlink()
    trail.mkdir()
    try:
        with fails("UNAVAILABLE", "audit trail"):
            run(daemon, session, "touch made")
        with fails("UNAVAILABLE", "audit trail"):
            daemon.agent.access_file(session, Write("made", ""))
    finally:
        shutil.rmtree(trail)
    assert not (daemon.workspace / "made").exists()
    assert run(daemon, session, "touch made").outcome.status == 0


def test_progressive_approval_gives_nothing_outside_the_workspace(daemon):
    subprocess.run(["git", "init", "-q"], cwd=daemon.workspace, check=True)
    (part := daemon.workspace / "part").mkdir()
    session = daemon.open("manual", workspace=str(part), progressive_approval=True)
    with daemon.answering() as seen:
        for command in ("ls", "ls -a", "git add ."):
            run(daemon, session, command)
    assert [request.command for request in seen] == ["ls", "git add ."]
