"""The daemon as a process and as a gRPC server."""

import json
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ecluse.client import Answer, Client, Decision, Read, TerminalSize
from ecluse.v1 import agent_service_pb2, agent_service_pb2_grpc, verdict_pb2
from tests.support.calls import ban, fails, is_running, meanwhile, run
from tests.support.daemon import Daemon, eventually

ROOT = Path(__file__).parents[2]


def test_the_generated_stubs_and_the_health_service(daemon):
    with grpc.insecure_channel(f"unix:{daemon.agent_socket}") as channel:
        for name in ("", "ecluse.v1.AgentService"):
            health = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=name)
            )
            assert health.status == health_pb2.HealthCheckResponse.SERVING
        stub = agent_service_pb2_grpc.AgentServiceStub(channel)
        request = agent_service_pb2.CheckRequest(
            workspace=str(daemon.workspace), command="git push"
        )
        findings = stub.Check(request).verdict.findings
        assert verdict_pb2.FLAG_GIT_PUSH in [finding.flag for finding in findings]
        request.mode = 99
        with pytest.raises(grpc.RpcError) as caught:
            stub.Check(request)
        assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_grpcurl_lists_the_services_and_calls_check(daemon):
    program = shutil.which("grpcurl") or shutil.which("grpcurl", path=ROOT / ".tools")
    if program is None:
        pytest.skip("needs grpcurl")

    def grpcurl(socket, verb, *options):
        command = [program, "-plaintext", *options, f"unix://{socket}", verb]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "ecluse.v1.ApproverService" in grpcurl(daemon.approver_socket, "list")
    services = [name for name in grpcurl(daemon.agent_socket, "list").split() if "ecluse" in name]
    assert services == ["ecluse.v1.AgentService"]
    request = json.dumps({"workspace": str(daemon.workspace), "command": "rm -rf /"})
    reply = grpcurl(daemon.agent_socket, "ecluse.v1.AgentService/Check", "-d", request)
    assert json.loads(reply)["verdict"]["tier"] == "TIER_SYSTEM"


def test_bad_input_is_named_and_nothing_runs(daemon):
    session, agent = daemon.open("skip"), daemon.agent
    for words, call in {
        "absolute path": lambda: agent.open_session("relative"),
        "does not exist": lambda: agent.open_session(f"{daemon.workspace}/absent"),
        "home folder": lambda: agent.open_session(str(daemon.home)),
        "system folder": lambda: agent.open_session("/"),
        "no profile": lambda: daemon.open(profile="cobol"),
        "above zero": lambda: daemon.open(limits={"memory": 0}),
        "seconds": lambda: daemon.open(approval_timeout=float("nan")),
        "NUL": lambda: daemon.open(environment={"A": "\0"}),
        "exactly one": lambda: agent.check(session, "ls", Read("a")),
        "session_id": lambda: agent.check(command="ls"),
        "outside the workspace": lambda: run(daemon, session, "touch made", cwd="/"),
        "rows": lambda: run(daemon, session, "touch made", terminal=TerminalSize(0, 0)),
        "not UTF-8": lambda: run(daemon, session, "touch made \udce9"),
    }.items():
        with fails("INVALID_ARGUMENT", words):
            call()
    for command in ("touch made; if", "touch made\0", "touch made #" + "x" * (1 << 20)):
        done = run(daemon, session, command)
        assert (done.verdict.flags, done.outcome) == (["unparsed"], None)
    assert list(daemon.workspace.iterdir()) == []


def test_a_workspace_that_goes_is_an_error_and_service_goes_on(daemon):
    session, moved = daemon.open("auto"), daemon.workspace.with_name("moved")
    daemon.workspace.rename(moved)
    with fails("INVALID_ARGUMENT", "does not exist"):
        run(daemon, session, "true")
    daemon.workspace.symlink_to(moved)
    with fails("INVALID_ARGUMENT", "now leads to"):
        run(daemon, session, "true")
    assert run(daemon, daemon.open("auto"), "true").outcome.status == 0


def test_the_sockets_are_private_and_there_is_one_daemon(daemon):
    folder = Path(daemon.agent_socket).parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    second = daemon.cli("serve")
    assert second.returncode == 1
    assert f"already running (process {daemon.process.pid})" in second.stderr
    session = daemon.open(client="an\x1beditor")
    shown = daemon.cli("status").stdout
    assert f"{session[:8]}  manual     an\\x1beditor" in shown


def test_a_long_socket_path_and_a_stale_socket(tmp_path):
    machine = Daemon(tmp_path / ("a long name, 100% " * 8))
    with fails("UNAVAILABLE", "no daemon is listening"), Client(machine.agent_socket) as client:
        client.get_status()
    with machine:
        session = machine.open()
        call = meanwhile(run, machine, session, "true")
        request = machine.request()
        machine.process.kill()
        with fails("UNAVAILABLE"):
            call.result()
    assert Path(machine.agent_socket).is_socket()
    with machine, fails("NOT_FOUND"):
        machine.approver.answer_request(request.id, True)


def test_a_daemon_that_lost_its_folder_leaves_its_successors_sockets(tmp_path):
    with Daemon(tmp_path) as old:
        shutil.rmtree(Path(old.agent_socket).parent)
        with Daemon(tmp_path) as new:
            old.stop()
            assert new.agent.get_status().pid == new.process.pid


@pytest.mark.usefixtures("daemon")
def test_sigterm_ends_jobs_and_requests_and_tells_their_callers(tmp_path):
    with Daemon(tmp_path / "machine") as machine:
        session = machine.open("auto")
        job = meanwhile(run, machine, session, "sleep 94.1")
        question = meanwhile(run, machine, session, "git push")
        eventually(lambda: is_running("94.1"))
        machine.request()
        machine.process.terminate()
        assert machine.process.wait(20) == 0
        assert job.result().outcome.signal == signal.SIGKILL
        assert question.result().permit.answer is Answer.WITHDRAWN
    assert not is_running("94.1")
    assert not Path(machine.agent_socket).exists()


def test_a_broken_policy_never_means_fewer_bans(tmp_path):
    machine = Daemon(tmp_path)
    machine.policy("version = 1\n[[ban\n")
    with machine:
        session = machine.open("auto")
        assert "policy.toml:2" in run(machine, session, "ls").permit.message
        machine.policy(ban("tac"))
        assert machine.agent.check(session, "ls").verdict.decision == "allow"
        machine.policy("version = 1\n\n[[ban\n")
        machine.process.send_signal(signal.SIGHUP)
        eventually(lambda: "policy.toml:3" in machine.log.read_text())
        assert machine.agent.check(session, "tac").verdict.rule == "the-rule"
        assert "policy.toml:3" in machine.agent.get_status().problems[0]


def test_a_clients_own_policy_folder_adds_its_bans_and_loosens_nothing(daemon, tmp_path):
    elsewhere = daemon.environment | {"XDG_CONFIG_HOME": str(tmp_path)}
    theirs, ours = daemon.open("auto", environment=elsewhere), daemon.open("auto")
    daemon.policy(ban("mkdir"))
    (tmp_path / "ecluse").mkdir()
    (tmp_path / "ecluse/policy.toml").write_text(ban("touch") + '[[allow]]\ncommand = "make"\n')

    def decisions(session):
        commands = "touch a", "mkdir a", "make"
        return [daemon.agent.check(session, each).verdict.decision for each in commands]

    assert decisions(theirs) == ["deny", "deny", "ask"]
    assert decisions(ours) == ["allow", "deny", "ask"]


def test_without_a_sandbox_nothing_runs_unasked(tmp_path):
    with Daemon(tmp_path, ECLUSE_SANDBOX="none") as machine, machine.answering() as asked:
        assert run(machine, machine.open("contained"), "echo hi").stdout == b"hi\n"
        assert machine.cli("check", "--mode", "contained", "echo hi").returncode == 3
    assert "runs unconfined" in asked[0].grants[0]


def test_a_daemon_that_cannot_start_says_why(tmp_path):
    machine = Daemon(tmp_path)
    machine.config.mkdir(parents=True)
    (machine.config / "settings.toml").write_text("version = 2\n")
    done = machine.cli("run", "true")
    assert (done.returncode, "version = 1" in done.stderr) == (125, True)


@pytest.mark.usefixtures("daemon")
def test_the_demo():
    demo = [sys.executable, ROOT / "examples/demo.py"]
    lines = subprocess.run(demo, capture_output=True, text=True, check=True).stdout.splitlines()
    verdicts = [word for line in lines if (word := line.partition(":")[0]) in tuple(Decision)]
    assert verdicts == ["allow", "ask", "deny"]
    assert "hi" in lines
    assert lines[-1].endswith("Stopped.")
