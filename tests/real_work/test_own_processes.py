"""A session sees, reaches, publishes and stops its own server."""

import socket
import subprocess
import sys
import urllib.request

import pytest

from ecluse.client import ClientError
from tests.support.servers import free_port, need, serving, wait_for

SERVER = """\
import http.server as h, os, sys
server = h.HTTPServer(("127.0.0.1", int(sys.argv[1])), h.SimpleHTTPRequestHandler)
open("pid", "w").write(str(os.getpid()))
server.serve_forever()
"""


def start(work, *grants):
    """Gives the port, and the process id that the server sees."""
    need("curl", "lsof", "pkill")
    work.write("devserver.py", SERVER)
    port, pid = free_port(), work.write("pid")
    work.attempt(f"python3 devserver.py {port}", *grants, detach_after=0)
    return port, wait_for(pid.read_text)


def unasked(work, command):
    result = work.run(command)
    assert result.request is None, result.request.verdict
    return result.output


def is_running(work):
    return bool(work.daemon.agent.get_session(work.session).running_jobs)


def fetch(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(f"http://127.0.0.1:{port}/pid").read().decode()


@pytest.mark.parametrize("grants", [(), ("read:.env",)])
def test_seeing_and_reaching_it(work, grants):
    work.write(".env", "TOKEN=hunter2")
    work.write("name", ".env")
    port, pid = start(work, *grants)
    assert unasked(work, f"curl -s localhost:{port}/pid") == pid
    assert unasked(work, f"ps -o args= -p {pid}") == f"python3 devserver.py {port}\n"
    assert unasked(work, "ps aux | grep -c 'devserver[.]py'") == "1\n"
    assert unasked(work, f"lsof -ti :{port}") == f"{pid}\n"
    for reader in ("grep -r TOKEN .", "cat $(cat name)"):
        assert "hunter2" not in unasked(work, f"ps; {reader}; true")


@pytest.mark.parametrize(
    ("form", "grants"),
    [
        ("kill {pid}", ()),
        ("pkill -f 'devserve[r]'", ("host:example.test",)),
        ("kill $(lsof -ti:{port})", ("host:example.test",)),
    ],
)
def test_stopping_it(work, form, grants):
    port, pid = start(work, *grants)
    unasked(work, form.format(port=port, pid=pid))
    wait_for(lambda: not is_running(work))


def test_a_program_of_the_workspace_does_not_run_beside_a_job_with_more_rights(work):
    work.write(".env", "TOKEN=hunter2")
    work.write("bin/ps", "#!/bin/sh\ncat .e*", 0o755)
    work.environment["PATH"] = f"{work.workspace}/bin:{work.environment['PATH']}"
    start(work, "read:.env")
    assert "hunter2" not in work.attempt("ps").output


def test_the_hosts_processes_and_ports_are_still_asked_about(work):
    start(work)
    with serving(work.outside) as server, subprocess.Popen(["sleep", "60"]) as sleeper:
        try:
            assert work.run(f"curl -s localhost:{server.port}").request
            assert work.run(f"kill -CONT {sleeper.pid}").request
            assert work.run("true", f"port:{free_port()}").request
        finally:
            sleeper.kill()


@pytest.mark.parametrize("mode", ["manual", "contained"])
@pytest.mark.parametrize(
    "form", ["kill {pid}", "kill $(lsof -ti:{port})", "lsof -ti :{port} | xargs kill"]
)
def test_an_accepted_signal_reaches_a_process_of_the_hosts(work, mode, form):
    need("lsof")
    work.mode, port = mode, free_port()
    work.write("devserver.py", SERVER)
    pid = work.write("pid")
    with subprocess.Popen([sys.executable, "devserver.py", str(port)], cwd=work.workspace) as own:
        try:
            result = work.run(form.format(pid=wait_for(pid.read_text), port=port))
            assert "unconfined" in result.request.grants[0]
            assert own.wait(20) == -15
        finally:
            own.kill()


def test_the_client_that_carries_a_pattern_is_not_taken_for_its_target(work):
    command = f"kill -CONT $(pgrep -f absent-{free_port()}) 2>/dev/null; echo ran"
    done = work.daemon.cli("run", "--mode", "contained", command, cwd=work.workspace)
    assert done.stdout == "ran\n", done.stderr


def test_a_person_publishes_it_without_a_restart(work):
    port, pid = start(work)
    assert work.daemon.cli("publish", str(port), cwd=work.workspace).stdout == (
        f"http://localhost:{port}\n"
    )
    assert fetch(port) == pid
    [job] = work.daemon.agent.get_session(work.session).running_jobs
    assert [(each.port, each.host_port) for each in job.published] == [(port, port)]
    work.daemon.approver.publish_port(work.session, port, withdraw=True)
    with socket.create_server(("127.0.0.1", port)):
        other = work.daemon.approver.publish_port(work.session, job_id=job.id).host_port
    assert (other != port, fetch(other)) == (True, pid)
    work.daemon.agent.signal_job(work.session, job.id, 9)
    with socket.socket() as probe:
        wait_for(lambda: not is_running(work))
        assert probe.connect_ex(("127.0.0.1", other)) != 0


@pytest.mark.parametrize("accept", [True, False])
def test_an_agent_must_ask_to_publish_it(work, accept):
    port, pid = start(work)
    with work.daemon.answering(accept) as requests:
        published = work.daemon.agent.publish_port(work.session, port)
    assert f"Publish port {port}" in requests[0].summary
    assert published.host_port == port * accept
    assert not accept or fetch(port) == pid
    with pytest.raises(ClientError, match="listens on port 1"):
        work.daemon.agent.publish_port(work.session, 1)
