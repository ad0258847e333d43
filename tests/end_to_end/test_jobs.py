"""Running commands over gRPC: output, input, jobs, limits, grants and run-time bans."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from ecluse.client import AsyncClient, Mode, Started, TerminalSize, collect
from tests.support.calls import ban, fails, is_running, run
from tests.support.daemon import eventually


def text_of(state):
    return b"".join(chunk.data for chunk in state.output)


def test_events_come_in_order(daemon):
    events = list(daemon.agent.execute(daemon.open("auto"), "echo hi; exit 7"))
    assert [type(each).__name__ for each in events] == ["Decided", "Started", "Chunk", "Finished"]
    assert events[-1].outcome.status == 7
    assert events[-1].outcome.wall_time > 0


async def test_the_asyncio_client_has_the_same_methods(daemon):
    async with AsyncClient(daemon.approver_socket) as client:
        session = await client.open_session(str(daemon.workspace), Mode.AUTO)
        done = collect([event async for event in client.execute(session.id, "echo a; echo b >&2")])
        assert (done.stdout, done.stderr) == (b"a\n", b"b\n")
        with fails("NOT_FOUND"):
            await client.close_session("none")


def test_any_bytes_pass_unchanged(daemon):
    data = os.urandom(5 << 20)
    assert run(daemon, daemon.open("auto"), "cat", stdin=data).stdout == data


def test_a_working_folder_for_one_call_and_one_that_persists(daemon):
    (daemon.workspace / "a/b").mkdir(parents=True)
    session = daemon.open("auto")

    def where(command="", **options):
        printed = run(daemon, session, f"{command}\npwd", **options).stdout.decode().strip()
        return os.path.relpath(printed, daemon.workspace)

    assert [where(cwd="a"), where("cd a"), where()] == ["a", "a", "."]
    assert [where("cd a", keep_cwd=True), where(), where(cwd="b")] == ["a", "a", "a/b"]
    with fails("INVALID_ARGUMENT", "outside the workspace"):
        where(cwd="../..")
    shutil.rmtree(daemon.workspace / "a")
    with fails("INVALID_ARGUMENT", "is gone"):
        where()
    assert where() == "."


def test_a_background_job_is_polled_written_to_and_ended(daemon):
    session = daemon.open("auto")
    job = run(daemon, session, "cat", interactive=True, detach_after=0).operation_id
    assert daemon.agent.get_session(session).job_ids == (job,)
    daemon.agent.write_job(session, job, b"one\n")
    assert eventually(lambda: text_of(daemon.agent.read_job(session, job))) == b"one\n"
    with fails("NOT_FOUND"):
        daemon.agent.read_job(daemon.open(), job)
    daemon.agent.write_job(session, job, b"two\n", close=True)
    state = daemon.agent.read_job(session, job, wait=20, until_end=True)
    assert (text_of(state), state.finished.outcome.status) == (b"two\n", 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_call_returns_after_a_while_and_its_job_is_signalled(daemon, number):
    session = daemon.open("auto")
    assert run(daemon, session, "true", detach_after=20).outcome.status == 0
    begun = run(daemon, session, "sleep 92.1", detach_after=0.05)
    assert begun.outcome is None
    daemon.agent.signal_job(session, begun.operation_id, number)
    state = daemon.agent.read_job(session, begun.operation_id, wait=20, until_end=True)
    assert state.finished.outcome.status == 128 + number


def test_a_job_on_a_terminal(daemon):
    session, size = daemon.open("contained"), TerminalSize(30, 100)
    command = "read -r _; python3 -c 'import termios; print(*termios.tcgetwinsize(0))'"
    job = run(daemon, session, command, terminal=size, detach_after=0).operation_id
    daemon.agent.resize_job(session, job, TerminalSize(40, 120))
    daemon.agent.write_job(session, job, b"\n")
    assert b"40 120" in text_of(daemon.agent.read_job(session, job, wait=20, until_end=True))


def test_a_job_takes_no_input_once_the_mode_is_lower(daemon):
    session = daemon.open("contained")
    job = run(daemon, session, "sh", interactive=True, detach_after=0).operation_id
    daemon.agent.set_mode(session, Mode.PLAN)
    with fails("PERMISSION_DENIED", "higher mode"):
        daemon.agent.write_job(session, job, b"touch made\n")


def test_a_command_goes_with_its_caller(daemon):
    events = daemon.agent.execute(daemon.open("auto"), "sleep 92.2")
    next(event for event in events if isinstance(event, Started))
    eventually(lambda: is_running("92.2"))
    events.close()
    eventually(lambda: not is_running("92.2"))


def test_what_a_shell_leaves_running_ends_with_the_session_and_its_process(daemon):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as owner:
        session = daemon.open("auto", owner_pid=owner.pid)
        assert run(daemon, session, "sleep 92.3 &").outcome.left_running
        eventually(lambda: is_running("92.3"))
        owner.communicate(b"\n")
    eventually(lambda: not is_running("92.3"))


def test_limits_are_named_and_capped(daemon):
    daemon.organisation("version = 1\n[limits]\nwall_time = 0.2\nconcurrent_commands = 1\n")
    session = daemon.open("auto", limits={"wall_time": 100})
    assert run(daemon, session, "sleep 20", limits={"wall_time": 50}).outcome.limit == "wall_time"
    run(daemon, session, "sleep 20", detach_after=0)
    with fails("RESOURCE_EXHAUSTED"):
        run(daemon, session, "true")


def test_output_past_its_limit_keeps_the_head_and_the_tail(daemon):
    done = run(daemon, daemon.open("auto"), "seq 100000", limits={"output": 1000})
    assert done.outcome.limit == "output"
    assert done.stdout.startswith(b"1\n2\n")
    assert done.stdout.endswith(b"\n100000\n")
    assert len(done.stdout) <= 1000


def test_an_extra_grant_goes_to_the_approver_and_lasts_for_one_command(daemon):
    (daemon.home / "notes").write_text("mine\n")
    (daemon.workspace / "show").write_text('#!/usr/bin/awk -f\nBEGIN { system("cat ~/notes") }\n')
    (daemon.workspace / "show").chmod(0o755)
    session = daemon.open("contained")
    with daemon.answering() as asked:
        granted = run(daemon, session, "./show", grants=(f"read:{daemon.home}/notes",))
        plain = run(daemon, session, "./show")
    assert (granted.stdout, plain.stdout) == (b"mine\n", b"")
    [request] = asked
    assert f"It may read {daemon.home}/notes." in request.grants
    assert [each.grant for each in plain.outcome.blocked] == [f"read:{daemon.home}/notes"]
    with fails("INVALID_ARGUMENT", "everything"):
        run(daemon, session, "true", grants=("everything",))


def test_a_ban_holds_at_run_time_and_follows_the_policy(daemon):
    session = daemon.open("contained")
    command = "read -r name; $name </dev/null"
    job = run(daemon, session, command, interactive=True, detach_after=0).operation_id
    daemon.policy(ban("tac"))
    daemon.agent.write_job(session, job, b"tac\n")
    outcome = daemon.agent.read_job(session, job, wait=20, until_end=True).finished.outcome
    assert outcome.status != 0
    assert "the-rule" in outcome.blocked[0].message


def test_code_in_skip_cannot_create_the_users_policy(daemon):
    target = daemon.config / "policy.toml"
    script = f"mkdir -p {daemon.config}; echo 'version = 1' > {target}"
    assert run(daemon, daemon.open("skip"), "sh", stdin=script.encode()).outcome.status != 0
    assert not target.exists()


def test_an_organisation_ban_holds_at_run_time_in_skip(daemon):
    daemon.organisation(ban("git push"))
    done = run(daemon, daemon.open("skip"), "read -r verb; git $verb", stdin=b"push\n")
    assert done.outcome.status != 0
    assert b"the-rule" in done.stderr
