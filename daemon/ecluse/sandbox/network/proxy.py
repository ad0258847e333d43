"""The HTTP proxy through which a sandbox reaches the hosts that it was granted."""

import asyncio
import base64
import fnmatch
import socket
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

import h11
from msgspec import Struct

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.grants.model import Grants
from ecluse.sandbox.network import http
from ecluse.sandbox.network.http import HttpConnection
from ecluse.sandbox.network.streams import Streams, connect_to_loopback, host_socket, splice
from ecluse_classifiers.addresses import Address, is_off_limits, parse_address

_CONNECT_SECONDS = 30


class HostRefusedError(Exception):
    def __init__(self, blocked: Blocked) -> None:
        super().__init__(blocked.message)
        self.blocked = blocked


class ProxyRequest(Struct, frozen=True):
    client: HttpConnection
    head: h11.Request
    address: Address

    @property
    def target(self) -> str:
        return self.head.target.decode()

    @property
    def is_tunnel(self) -> bool:
        return self.head.method == b"CONNECT"


async def read_request(streams: Streams) -> ProxyRequest | None:
    """None, and an answer that says so, if it is not a request for a proxy."""
    client = HttpConnection(streams, h11.SERVER)
    with suppress(h11.RemoteProtocolError):
        head = await client.read_head()
        if isinstance(head, h11.Request) and (
            head.method == b"CONNECT" or head.target.startswith(b"http://")
        ):
            address = parse_address(head.target.decode())
            if address and address.port:
                return ProxyRequest(client, head, address)
    usage = "This is Ecluse's proxy: send CONNECT or an http:// URL."
    await client.answer(HTTPStatus.BAD_REQUEST, usage)
    return None


def check(
    address: Address,
    grants: Grants,
    banned: Callable[[str], str | None],
    registries: Mapping[Address, str],
) -> None:
    """Raises RefusedError unless the command may reach the address."""
    if reason := banned(str(address)):
        raise HostRefusedError(Blocked(Obstacle.BAN, str(address), f"{address}: {reason}"))
    if not grants.wide and not _is_granted(address, grants):
        grant = _grant_for(address, registries)
        message = f"It tried to reach {address}, which was not granted. Ask for the grant {grant}."
        raise HostRefusedError(Blocked(Obstacle.NETWORK, str(address), message, grant))


def _grant_for(address: Address, registries: Mapping[Address, str]) -> str:
    if name := registries.get(
        Address("localhost", address.port) if address.is_loopback else address
    ):
        return f"registry:{name}"
    return f"port:{address.port}" if address.is_loopback else f"host:{Address(address.host)}"


def _is_granted(address: Address, grants: Grants) -> bool:
    if address.is_loopback:
        return address.port in grants.host_ports
    return any(
        granted.port in (None, address.port) and fnmatch.fnmatchcase(address.host, granted.host)
        for granted in filter(None, map(parse_address, grants.hosts))
    )


async def forward(request: ProxyRequest, proxies: Mapping[str, str]) -> None:
    """Serves a request that `check` has passed, through the user's own proxy if there is one."""
    upstream = "" if request.address.is_loopback else _upstream_for(request, proxies)
    server = await (_reach_proxy(upstream, request.address) if upstream else reach(request.address))
    try:
        with closing(server[1]):
            await _exchange(request, server, upstream)
    except h11.ProtocolError as error:
        raise OSError(f"its answer is not HTTP ({error})") from None


async def reach(address: Address) -> Streams:
    """Connects from the host, through no proxy."""
    if address.is_loopback and address.port:
        return await connect_to_loopback(host_socket, address.port)
    try:
        resolved = await _resolve(address)
    except (socket.gaierror, UnicodeError):
        raise OSError(f"the name {address.host} is not known") from None
    return await _connect(resolved, address.port)  # by number: a second look-up could differ


async def _reach_proxy(upstream: str, address: Address) -> Streams:
    with suppress(socket.gaierror, UnicodeError):  # often only the proxy knows outside names
        await _resolve(address)
    proxy = parse_address(upstream)
    if proxy is None or not upstream.startswith(("http://", "https://")):
        raise OSError("only an http:// or https:// proxy can be used")
    return await _connect([proxy.host], proxy.port, tls=upstream.startswith("https://"))


async def _exchange(request: ProxyRequest, server: Streams, upstream: str) -> None:
    if request.is_tunnel:
        if upstream:
            await http.ask_for_tunnel(server, str(request.address), _login_for(upstream))
        await request.client.accept_tunnel()
        await splice(request.client.streams, server)
        return
    url = urlsplit(request.target)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    target = f"http://{request.address}{path}" if upstream else path
    headers = [(b"Host", url.netloc.rpartition("@")[2].encode()), *_login_for(upstream)]
    await http.pass_on(request.client, request.head, server, target, headers)


def _upstream_for(request: ProxyRequest, proxies: Mapping[str, str]) -> str:
    url = proxies.get("https" if request.is_tunnel else "http") or proxies.get("all")
    if not url:
        return ""
    # Slow to import, and few users have a proxy.
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(str(request.address), proxies):
        return ""
    return url if "://" in url else f"http://{url}"


def _login_for(upstream: str) -> http.Headers:
    parts = urlsplit(upstream)
    if not parts.username:
        return []
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]


async def _resolve(address: Address) -> list[str]:
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    numbers = [str(entry[4][0]) for entry in found]
    if off_limits := next(filter(is_off_limits, numbers), None):
        message = f"{address} leads to {off_limits}, a loopback or link-local address."
        raise HostRefusedError(Blocked(Obstacle.NETWORK, str(address), message))
    return numbers


async def _connect(hosts: list[str], port: int | None, tls: bool = False) -> Streams:
    for host in hosts[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS / len(hosts)):
                return await asyncio.open_connection(host, port)
    async with asyncio.timeout(_CONNECT_SECONDS):
        return await asyncio.open_connection(hosts[-1], port, ssl=tls or None)
