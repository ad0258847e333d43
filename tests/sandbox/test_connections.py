"""A program that knows no proxy, and a granted host. A table leads its name to this machine."""

import socket

import pytest

from ecluse.grants.model import WIDE, Grants
from ecluse.sandbox.network import proxy
from tests.support.servers import free_port, serving

GET = r"exec 3<>/dev/tcp/{}/{} && printf 'GET /page HTTP/1.0\r\n\r\n' >&3 && tail -n1 <&3"


@pytest.fixture
def server(box, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    monkeypatch.setattr(proxy, "is_off_limits", lambda number: False)
    (box.outside / "page").write_text("the page")
    with serving(box.outside) as server:
        yield server


async def test_a_granted_name_is_reached_by_that_command_alone(box, server):
    get = GET.format("db.example", server.port)
    assert (await box.run(get, Grants(hosts=(f"db.example:{server.port}",)))).out == "the page"
    for grants in (Grants(), Grants(hosts=("db.example:1",))):
        refused = await box.run(get, grants)
        assert (refused.out, refused.grants) == ("", ["host:db.example"])
    assert len(server.requests) == 1


async def test_a_host_that_does_not_answer_is_not_taken_for_connected(box, server):
    result = await box.run(f": </dev/tcp/db.example/{free_port()}", Grants(hosts=("db.example",)))
    assert "Connection refused" in result.err


async def test_in_skip_with_a_host_banned_this_machines_ports_stay_open(box, server):
    box.bans.hosts = True
    assert (await box.run(GET.format("127.0.0.1", server.port), WIDE)).out == "the page"
