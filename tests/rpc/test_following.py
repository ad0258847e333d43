"""What a plugin follows: the queue, the sessions, their jobs and the trail."""

import json
import signal
import subprocess
from contextlib import closing

import pytest

from ecluse.client import Answer, Client, Mode, Request, SessionClosed, SessionInfo, TrailEntry
from tests.support.calls import TOKEN, fails, meanwhile, run
from tests.support.daemon import eventually
from tests.support.hooks import HOOK, SPEAKERS, hook


def first(events, kind, test=lambda _: True):
    return next(event for event in events if isinstance(event, kind) and test(event))


def output(state):
    return b"".join(chunk.data for chunk in state.output)


def test_a_watch_ends_with_its_session_after_withdrawing_its_requests(daemon):
    parent = daemon.open()
    child = daemon.agent.open_session(parent_id=parent).id
    meanwhile(run, daemon, child, "touch a")
    events = daemon.approver.watch_requests(child)
    request = next(events)
    daemon.agent.close_session(parent)
    assert [(each.request_id, each.answer) for each in events] == [(request.id, Answer.WITHDRAWN)]
    assert daemon.agent.get_status().approvers == 0
    with fails("NOT_FOUND", "no open session"):
        next(daemon.approver.watch_requests(child))


def test_a_watch_of_folders_attends_only_the_agents_that_work_there(daemon, tmp_path):
    for name in ("window/below", "window-2"):
        (daemon.workspace / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to(daemon.workspace / "window")

    def ask(folder):
        session = daemon.open(workspace=str(daemon.workspace / folder), only_if_attended=True)
        return meanwhile(run, daemon, session, "touch a")

    meanwhile(run, daemon, daemon.open(), "touch holds-the-window")
    with closing(daemon.approver.watch_requests(workspaces=(f"{tmp_path}/link/",))) as events:
        assert next(events).workspace == str(daemon.workspace)
        assert ask("window-2").result().permit.answer is Answer.UNATTENDED
        ask("window/below")
        assert first(events, Request).workspace.endswith("window/below")
    with fails("INVALID_ARGUMENT", "absolute"):
        daemon.approver.list_requests(workspaces=("window",))


def test_the_stream_tells_of_sessions_operations_and_jobs_in_its_folders(daemon, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    session = daemon.open("auto")
    with closing(daemon.approver.watch_sessions((str(daemon.workspace),))) as events:
        assert next(events).id == session
        run(daemon, daemon.open("auto", workspace=str(tmp_path / "elsewhere")), "touch other")
        done = run(daemon, session, f"echo {TOKEN} > a")
        outcome = first(events, TrailEntry, lambda entry: entry.event == "outcome")
        assert (outcome.operation_id, outcome.targets) == (done.operation_id, ("a",))
        assert (outcome.exit_status, TOKEN in repr(outcome)) == (0, False)

        daemon.approver.set_mode(session, Mode.CONTAINED)
        assert first(events, SessionInfo).mode is Mode.CONTAINED

        job = run(daemon, session, "sleep 100 &").operation_id
        [running] = first(events, SessionInfo, lambda info: info.running_jobs).running_jobs
        assert (running.id, running.summary) == (job, "sleep 100 &")
        daemon.agent.signal_job(session, job, signal.SIGKILL)
        first(events, SessionInfo, lambda info: not info.running_jobs)

        daemon.agent.close_session(session)
        assert first(events, SessionClosed).session_id == session


def test_the_stream_tells_of_what_another_process_records(daemon):
    daemon.open()
    with closing(daemon.approver.watch_sessions((str(daemon.workspace),))) as events:
        next(events)
        daemon.cli("mode", "auto")
        assert first(events, TrailEntry, lambda entry: entry.event == "mode").mode == "auto"


def test_the_trail_is_read_in_pages_both_ways_after_its_session_has_closed(daemon):
    session = daemon.open()
    for number in range(5):
        daemon.agent.check(session, f"echo {number}")
    daemon.agent.close_session(session)

    def page(**bounds):
        return daemon.approver.read_trail(session_id=session, events=("decision",), **bounds)

    def shown(page):
        return [entry.command[-1] for entry in page.entries], page.more

    newest, oldest = page(limit=3), page(limit=3, after=0)
    assert (shown(newest), shown(oldest)) == (([*"234"], True), ([*"012"], True))
    assert shown(page(limit=3, before=newest.entries[0].number)) == ([*"01"], False)
    assert shown(page(limit=2, after=oldest.entries[-1].number)) == ([*"34"], False)
    assert shown(page(after=2**64 - 1)) == ([], False)
    assert json.loads(newest.entries[0].json)["command"] == "echo 2"
    with fails("INVALID_ARGUMENT", "at most 1000"):
        page(limit=1001)
    with fails("PERMISSION_DENIED"):
        daemon.agent.read_trail()


def test_the_permitted_modes_follow_the_policy_and_the_parent(daemon):
    daemon.policy('version = 1\nmodes = ["auto", "plan", "manual", "contained"]\n')
    (daemon.workspace / ".ecluse.toml").write_text('version = 1\nmodes = ["manual", "auto"]\n')
    parent = daemon.open("manual")
    assert daemon.agent.get_status().permitted_modes == ("plan", "manual", "auto", "contained")
    assert daemon.agent.get_session(parent).permitted_modes == ("manual", "auto")
    assert daemon.agent.open_session(parent_id=parent).permitted_modes == ("manual",)


@pytest.mark.parametrize("command", ["cat", "cat <&0 &"])
def test_reading_a_job_waits_only_until_there_is_output(daemon, command):
    session = daemon.open("contained")
    job = run(daemon, session, command, interactive=True, detach_after=0).operation_id
    if command.endswith("&"):
        assert daemon.agent.read_job(session, job, wait=1000).finished
    reading = meanwhile(daemon.agent.read_job, session, job, wait=1000)
    daemon.agent.write_job(session, job, b"one\n")
    assert output(reading.result()) == b"one\n"
    daemon.agent.write_job(session, job, b"two\n")
    assert output(daemon.agent.read_job(session, job, wait=1000)) == b"two\n"
    reading = meanwhile(daemon.agent.read_job, session, job, wait=1000)
    daemon.agent.write_job(session, job, close=True)
    assert reading.result().finished
    eventually(lambda: not daemon.agent.read_job(session, job, wait=1000).alive)


def test_an_approver_that_takes_over_gets_the_questions_of_an_agents_own_prompt(daemon):
    claude = SPEAKERS["claude"]

    def judge():
        call = claude.shell(daemon.workspace, "git push")
        return claude.heard(hook(daemon, ["claude"], call))[0]

    with daemon.answering() as asked:
        assert (judge(), asked) == ("ask", [])
    with Client(daemon.approver_socket) as editor:
        meanwhile(list, editor.watch_requests(workspaces=(str(daemon.workspace),), take_over=True))
        eventually(lambda: daemon.agent.get_status().approvers)
        judging = meanwhile(judge)
        editor.answer_request(daemon.request().id, True)
        assert judging.result() == "allow"
    eventually(lambda: not daemon.agent.get_status().approvers)
    assert judge() == "ask"


@pytest.mark.parametrize(("agent", "field"), [("copilot", "message"), ("pi", "waiting")])
def test_a_hook_says_where_to_answer_while_it_still_waits(daemon, agent, field):
    call = SPEAKERS["copilot" if agent == "copilot" else "claude"].shell(
        daemon.workspace, "git push"
    )
    environment = daemon.environment | {"COPILOT_CLI_BINARY_VERSION": "1.0.102"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Client(daemon.approver_socket) as editor:
        meanwhile(list, editor.watch_requests(take_over=True))
        eventually(lambda: daemon.agent.get_status().approvers)
        with subprocess.Popen([HOOK, agent], env=environment, **pipes) as process:
            process.stdin.write(json.dumps(call))
            process.stdin.close()
            assert "in your editor" in json.loads(process.stdout.readline())[field]
            editor.answer_request(daemon.request().id, False)
            assert "deny" in json.load(process.stdout).values()
    eventually(lambda: not daemon.agent.get_status().approvers)


def test_a_copilot_that_knows_no_progress_lines_gets_only_the_answer(daemon):
    call = SPEAKERS["copilot"].shell(daemon.workspace, "git push")
    with Client(daemon.approver_socket) as editor:
        meanwhile(list, editor.watch_requests(take_over=True))
        eventually(lambda: daemon.agent.get_status().approvers)
        asking = meanwhile(hook, daemon, ["copilot"], call, COPILOT_CLI_BINARY_VERSION="1.0.9")
        editor.answer_request(daemon.request().id, False)
        assert json.loads(asking.result().stdout)["permissionDecision"] == "deny"
    eventually(lambda: not daemon.agent.get_status().approvers)


def test_a_watch_gives_only_the_events_that_it_names(daemon):
    session = daemon.open("auto")
    with closing(daemon.approver.watch_sessions(events=("outcome",))) as events:
        first(events, SessionInfo)
        operations = [run(daemon, session, "true").operation_id for _ in range(2)]
        entries = [first(events, TrailEntry) for _ in operations]
    assert [(each.event, each.operation_id) for each in entries] == [
        ("outcome", operation) for operation in operations
    ]
    with fails("INVALID_ARGUMENT", "'outcomes' is not one of"):
        next(daemon.approver.watch_sessions(events=("outcomes",)))
