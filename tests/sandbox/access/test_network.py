"""The proxy, on the host's loopback. Names are resolved by a table, never by DNS."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager

import pytest

from ecluse.grants.knowledge import tools
from ecluse.grants.model import WIDE, Grants
from ecluse.sandbox.network import proxy
from tests.support.servers import Files, basic, serving

CONNECT = "CONNECT {} HTTP/1.1\r\n\r\nGET /page HTTP/1.0\r\n\r\n"
GET = "GET http://{}/page HTTP/1.1\r\nHost: other.example\r\nProxy-Authorization: x\r\n\r\n"


class Upstream(Files):
    """A user's own proxy, which plays the far server itself."""

    def do_CONNECT(self):
        if self.path.startswith("refused"):
            self.send_error(403)
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.close_connection = False

    def translate_path(self, path):
        return super().translate_path("/page")


@pytest.fixture(autouse=True)
def names(monkeypatch):
    real = socket.getaddrinfo

    def resolve(host, *arguments, **options):
        if host not in ("127.0.0.1", "near.example"):
            raise socket.gaierror(host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@pytest.fixture
def server(scene):
    scene.write("outside/page", "the page")
    with serving(scene.outside) as server:
        yield server


@pytest.fixture
def near_is_far(monkeypatch):
    monkeypatch.setattr(proxy, "is_off_limits", lambda number: False)


@asynccontextmanager
async def opened(scene, **options):
    access = scene.access(**options)
    await access.open(None)
    try:
        yield access
    finally:
        await access.close()


async def send(access, text):
    reader, writer = await asyncio.open_connection("127.0.0.1", access.proxy_port)
    writer.write(text.encode())
    try:
        return (await reader.read()).decode()
    finally:
        writer.close()


async def exchange(scene, grants, text, **options):
    async with (
        opened(scene, **options) as access,
        access.lease(grants, lambda: [os.getpid()]) as lease,
    ):
        return await send(access, text), lease.refusals


@pytest.mark.parametrize("form", [CONNECT, GET])
@pytest.mark.parametrize("granted", ["near.example", "*.example:{}"])
async def test_a_granted_host_is_reached(scene, server, near_is_far, form, granted):
    grants = Grants(hosts=(granted.format(server.port),))
    answer, refusals = await exchange(scene, grants, form.format(f"NEAR.example:{server.port}"))
    assert answer.endswith("the page")
    assert refusals == []
    assert "other.example" not in str(server.requests[0].headers)
    assert "Proxy" not in str(server.requests[0].headers)


@pytest.mark.parametrize("hosts", [(), ("near.example:1",), ("example",), ("ear.example",)])
async def test_another_is_refused_with_the_grant_to_ask_for(scene, server, near_is_far, hosts):
    text = GET.format(f"near.example:{server.port}")
    answer, [refusal] = await exchange(scene, Grants(hosts=hosts), text)
    assert answer.startswith("HTTP/1.1 403")
    assert (refusal.grant, server.requests) == ("host:near.example", [])


class Echo(Files):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
        self.close_connection = False


async def test_bodies_are_framed_for_the_client_and_a_second_request_is_not_sent(scene):
    with serving(scene.outside, Echo) as server:
        post = f"POST {server.url}/ HTTP/1.0\r\nContent-Length: 4\r\n\r\nbody"
        answer, _ = await exchange(scene, Grants(host_ports=(server.port,)), post * 2)
    assert answer.endswith("\r\n\r\nbody")
    assert len(server.requests) == 1


async def test_a_mirror_is_asked_for_as_its_registry(scene):
    scene.write("home/.config/pip/pip.conf", "[global]\nindex-url = https://mirror.example/pypi\n")
    _, [refusal] = await exchange(scene, Grants(), CONNECT.format("mirror.example:443"))
    assert refusal.grant == "registry:pypi"


async def test_a_registry_is_asked_for_as_one(scene):
    _, [refusal] = await exchange(scene, Grants(), CONNECT.format(tools()["npm"].hosts[0]))
    assert refusal.grant == "registry:npm"


async def test_a_granted_name_never_leads_to_loopback(scene, server):
    text = GET.format(f"near.example:{server.port}")
    _, [refusal] = await exchange(scene, Grants(hosts=("near.example",)), text)
    assert "loopback" in refusal.message
    assert server.requests == []


async def test_loopback_takes_a_port_grant(scene, server):
    text = GET.format(f"127.0.0.1:{server.port}")
    _, [refusal] = await exchange(scene, Grants(hosts=("127.0.0.1",)), text)
    assert refusal.grant == f"port:{server.port}"
    answer, _ = await exchange(scene, Grants(host_ports=(server.port,)), text)
    assert answer.endswith("the page")


async def test_a_ban_holds_for_a_wide_command(scene, server, near_is_far):
    text = GET.format(f"near.example:{server.port}")
    assert (await exchange(scene, WIDE, text))[0].endswith("the page")
    _, [refusal] = await exchange(scene, WIDE, text, banned_host=lambda host: "Rule `no`.")
    assert "Rule `no`" in refusal.message


async def test_a_process_of_another_command_does_not_get_the_grant(scene, server):
    async with opened(scene) as access, access.lease(Grants(host_ports=(server.port,)), list):
        answer = await send(access, GET.format(f"127.0.0.1:{server.port}"))
    assert answer.startswith("HTTP/1.1 403")
    assert server.requests == []


async def test_a_tunnel_ends_with_its_command(scene, server):
    async with opened(scene) as access:
        async with access.lease(Grants(host_ports=(server.port,)), lambda: [os.getpid()]):
            reader, writer = await asyncio.open_connection("127.0.0.1", access.proxy_port)
            writer.write(f"CONNECT 127.0.0.1:{server.port} HTTP/1.1\r\n\r\n".encode())
            assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
        assert await reader.read() == b""
        writer.close()


@pytest.mark.parametrize(
    "text",
    ["GET / HTTP/1.1", "CONNECT a HTTP/1.1", "\r\n", "GET http://a/ HTTP/1.0\r\nA: b\0"],
)
async def test_what_is_not_a_proxy_request_gets_an_answer(scene, text):
    answer, _ = await exchange(scene, Grants(), text + "\r\n\r\n")
    assert answer.startswith("HTTP/1.1 400")


@pytest.mark.parametrize("form", [CONNECT, GET])
@pytest.mark.parametrize("set_in", ["environment", "settings"])
async def test_the_users_own_proxy_is_used(scene, form, set_in):
    scene.write("outside/page", "the page")
    with serving(scene.outside, Upstream) as upstream:
        url = f"http://me:p%40ss@127.0.0.1:{upstream.port}"
        if set_in == "environment":
            scene.environment |= {"HTTPS_PROXY": url, "http_proxy": url}
        else:
            scene.write("home/.npmrc", f"\ufeffhttps-proxy={url}\r\n")
        grants = Grants(hosts=("far.example",), registries=("npm",))
        answer, _ = await exchange(scene, grants, form.format("far.example:80"))
    assert answer.endswith("the page")
    assert "far.example" in upstream.requests[0].line
    assert upstream.requests[0].headers["Proxy-Authorization"] == basic("me:p@ss")


async def test_its_refusal_is_passed_on_and_no_proxy_is_honoured(scene, server, near_is_far):
    grants = Grants(hosts=("*.example",))
    with serving(scene.outside, Upstream) as upstream:
        scene.environment |= {"https_proxy": upstream.url, "NO_PROXY": "near.example"}
        refused, _ = await exchange(scene, grants, CONNECT.format("refused.example:80"))
        direct, _ = await exchange(scene, grants, CONNECT.format(f"near.example:{server.port}"))
    assert "your proxy answered" in refused
    assert direct.endswith("the page")
    assert len(upstream.requests) == 1
