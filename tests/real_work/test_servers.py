"""Servers inside the sandbox and beside it."""

import socket
import urllib.request
from contextlib import suppress

import pytest

from ecluse.client import ClientError
from tests.support.servers import free_port, need, serving, wait_for

CURL = "curl -sSf --retry 20 --retry-connrefused --retry-delay 1"


@pytest.fixture(autouse=True)
def page(work):
    need("curl")
    work.write("page", "from inside")
    work.write(work.outside / "page", "from the host")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_dev_server_is_used_by_the_next_command(work):
    port = free_port()
    assert not work.run(f"python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &").request
    assert work.run(f"{CURL} localhost:{port}/page").output.endswith("from inside")
    assert not listens(port)


def test_a_server_and_its_client_in_one_command(work):
    port = free_port()
    command = (
        f"python3 -m http.server -b 127.0.0.1 {port} &>/dev/null & {CURL} localhost:{port}/page"
    )
    assert work.run(command).output.endswith("from inside")


def test_a_host_port_is_a_grant_for_one_command(work):
    with serving(work.outside) as server:
        work.write(
            "get.py", f"import urllib.request as r; print(r.urlopen('{server.url}/page').read())"
        )
        assert "from the host" in work.run("python3 get.py", f"port:{server.port}").output
        assert work.run(f"curl -sS {server.url}/page").output == "from the host"
        assert work.attempt("python3 get.py").status != 0
    assert len(server.requests) == 2


def test_a_background_job_cannot_use_another_commands_port(work):
    with serving(work.outside) as server:
        work.write(
            "wait.py",
            "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\n"
            f"os.system('cu' + 'rl -s {server.url}/page; touch done')\n",
        )
        work.run("python3 wait.py &")
        waits = "touch go; until [ -e done ]; do sleep 0.02; done"
        work.run(waits, f"port:{server.port}")
    assert server.requests == []


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_published_port(work, address):
    port = free_port()
    command = f"python3 -m http.server -b {address} {port}"
    work.attempt(command, f"publish:{port}", detach_after=0)

    def fetch():
        with suppress(OSError):
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://127.0.0.1:{port}/page")
                .read()
            )

    assert wait_for(fetch) == b"from inside"
    work.end_session()
    assert not listens(port)


def test_a_port_that_is_taken_cannot_be_published(work):
    with serving(work.outside) as server, pytest.raises(ClientError, match="already in use"):
        work.attempt("true", f"publish:{server.port}")


def test_a_refusal_names_the_host_and_the_grant(work):
    work.write("get.py", "import urllib.request as r; r.urlopen('https://api.example')")
    [blocked] = work.attempt("python3 get.py").blocked
    assert (blocked.target, blocked.grant) == ("api.example:443", "host:api.example")
