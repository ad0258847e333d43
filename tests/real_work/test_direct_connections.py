"""Clients that know no proxy, and the Unix sockets of programs outside the sandbox."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from ecluse.client import ClientError
from tests.support.daemon import Daemon
from tests.support.servers import free_port, need, serving, wait_for

CLIENT = """\
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
print(client.recv(99).decode())
"""


@contextmanager
def greeting(path):
    """A program on the host. Gives the list of its visitors."""
    visitors = []

    def serve():
        with suppress(OSError):
            while True:
                visitor, _ = server.accept()
                with visitor:
                    visitors.append(visitor)
                    visitor.sendall(b"from the host")

    with socket.socket(socket.AF_UNIX) as server:
        folder = os.open(path.parent, os.O_PATH)
        server.bind(f"/proc/self/fd/{folder}/{path.name}")
        os.close(folder)
        server.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield visitors
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


@pytest.mark.parametrize("name", ["dev.sock", ".git/fsmonitor.ipc"])
def test_a_hosts_socket_in_the_workspace_takes_a_grant(work, name):
    work.write("client.py", CLIENT)
    work.run("python3 -c 'pass'")  # the sandbox is there before the socket
    path = work.workspace / name
    path.parent.mkdir(parents=True, exist_ok=True)
    (work.workspace / "link").symlink_to(name)
    with greeting(path) as visitors:
        refused = work.attempt("python3 client.py link")
        assert (refused.request, refused.status, visitors) == (None, 1, [])
        assert [each.grant for each in refused.blocked] == [f"socket:{path}"]
        granted = work.run("python3 client.py link", f"socket:{path}")
        assert granted.output == "from the host\n"
        assert f"It may talk to the program behind the socket {path}." in granted.request.grants


def test_a_folder_that_may_be_read_does_not_open_its_sockets(work):
    work.write("client.py", CLIENT)
    work.write("name", "../outside/s")
    command = "python3 client.py $(cat name)"
    with greeting(work.outside / "s") as visitors:
        assert work.attempt(command, "read:../outside").status == 1
        assert visitors == []
        assert work.run(command, "socket:../outside/s").output == "from the host\n"


def test_a_socket_that_is_not_there_cannot_be_granted(work):
    with pytest.raises(ClientError, match="there is no socket"):
        work.attempt("true", "socket:absent")


SEND = "from socket import *; {}.sendmsg([b'a'], [], 0, 's')"


@contextlib.contextmanager
def datagram_server(folder, is_relative=False):
    """Bound by a short way, since a socket's path has at most 107 bytes."""
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server,
        tempfile.TemporaryDirectory() as short,
    ):
        os.symlink(folder, f"{short}/w")
        with contextlib.chdir(folder):
            server.bind("s" if is_relative else f"{short}/w/s")
        yield server
        (folder / "s").unlink()


def test_a_hosts_datagram_socket_in_the_workspace_takes_a_grant(work):
    """In one test, since a socket with a relative name concerns every sandbox on the machine."""
    kinds = ["socket(AF_UNIX, SOCK_DGRAM)", "socket(AF_UNIX, SOCK_RAW)", "socketpair(type=2)[0]"]
    for made, is_relative in zip(kinds, (True, False, False), strict=True):
        work.write("send.py", SEND.format(made))
        with datagram_server(work.workspace, is_relative) as server:
            refused = work.attempt("python3 send.py")
            assert (refused.status, "grant socket:" in refused.blocked[0].message) == (1, True)
            work.run("python3 send.py", "socket:s")
            assert server.recv(9) == b"a"
    own = "(own := socket(AF_UNIX, SOCK_DGRAM), own.bind('s'))[0]"
    work.write("send.py", SEND.format(own) + "; print(own.recv(9))")
    with datagram_server(work.outside):
        assert work.run("python3 send.py").output == "b'a'\n"


@pytest.mark.xfail(reason="seccomp cannot see the address in a sendmsg without holding them all")
def test_nor_can_one_be_reached_that_the_host_binds_later(work):
    work.write(
        "send.py",
        "import os, socket, time\nown = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)\n"
        "open('made', 'w')\nwhile not os.path.exists('s'): time.sleep(0.01)\n"
        "own.sendmsg([b'a'], [], 0, 's')",
    )
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(work.attempt, "python3 send.py", limits={"wall_time": 30})
        wait_for((work.workspace / "made").exists)
        with datagram_server(work.workspace):
            assert sending.result().status == 1


@pytest.mark.parametrize("place", ["own.sock", "/tmp/own.sock", "/var/tmp/own.sock"])
def test_the_sessions_own_sockets_need_no_grant(work, place):
    work.write("client.py", CLIENT.replace("sys.argv[1]", repr(place)))
    work.write(
        "server.py",
        "import os, socket\nserver = socket.socket(socket.AF_UNIX)\n"
        f"server.bind({place!r} + '~'); server.listen(); os.rename({place!r} + '~', {place!r})\n"
        "if not os.fork(): server.accept()[0].sendall(b'own')",
    )
    work.run("python3 server.py >/dev/null 2>&1")
    assert work.run("python3 client.py").output == "own\n"


@pytest.mark.parametrize("timeout", [None, 5])
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_plain_connection_to_a_port_of_the_host(work, address, timeout):
    work.write(work.outside / "page", "the page")
    with serving(work.outside) as server:
        work.write(
            "get.py",
            "import socket\n"
            f"client = socket.create_connection(({address!r}, {server.port}), {timeout})\n"
            "client.sendall(b'GET /page HTTP/1.0\\r\\n\\r\\n'); print(client.makefile().read())",
        )
        refused = work.attempt("python3 get.py")
        assert "ConnectionRefusedError" in refused.output
        assert [each.grant for each in refused.blocked] == [f"port:{server.port}"]
        assert work.run("python3 get.py", f"port:{server.port}").output.endswith("the page\n")
    assert len(server.requests) == 1


@pytest.fixture
def redis(work):
    need("redis-server", "redis-cli")
    port = free_port()
    options = f"--bind 127.0.0.1 --port {port} --unixsocket r.sock --requirepass hunter2"
    argv = ["redis-server", *options.split(), "--save", ""]
    with subprocess.Popen(argv, cwd=work.outside, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for((work.outside / "r.sock").exists)
            work.environment["REDISCLI_AUTH"] = "hunter2"
            yield port
        finally:
            process.terminate()


def test_redis_cli_runs_in_the_sandbox(work, redis):
    by_port = work.run(f"redis-cli -p {redis} ping")
    assert by_port.output == "PONG\n"
    assert f"It may reach this machine's port {redis}." in by_port.request.grants
    assert work.run("redis-cli -s ../outside/r.sock ping").output == "PONG\n"
    assert not any("unconfined" in line for line in by_port.request.grants)


def test_at_the_landlock_level_a_client_of_a_far_database_asks_to_run_unconfined(tmp_path):
    with Daemon(tmp_path, ECLUSE_SANDBOX="landlock") as daemon:
        session = daemon.open("contained")
        far, near = (
            daemon.agent.check(session, f"psql -h {host} -l").verdict.flags
            for host in ("db.example", "127.0.0.1")
        )
    assert ("privilege" in far, "privilege" in near) == (True, False)
