"""The HTTP proxy through which a sandbox reaches the hosts that it was granted."""

import asyncio
import base64
import fnmatch
import re
import socket
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.grants.knowledge import tools
from ecluse.grants.model import Grants
from ecluse.sandbox.network.streams import Streams, splice
from ecluse.text.addresses import Address, is_off_limits, parse_address

_END_OF_HEAD = b"\r\n\r\n"
_CONTROL = re.compile(r"[\0\r\n]")
_HOP_HEADERS = ("connection", "host", "keep-alive", "proxy-authorization", "proxy-connection")
_CONNECT_SECONDS = 30
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class RefusedError(Exception):
    def __init__(self, blocked: Blocked) -> None:
        super().__init__(blocked.message)
        self.blocked = blocked


class ProxyRequest(Struct, frozen=True):
    method: str
    target: str
    version: str
    headers: tuple[str, ...]
    address: Address

    def head(self, target: str, *headers: str) -> bytes:
        """For one exchange: the next request on the connection could be for another host."""
        kept = [each for each in self.headers if each.partition(":")[0].lower() not in _HOP_HEADERS]
        host = urlsplit(self.target).netloc.rpartition("@")[2]
        lines = [f"{self.method} {target} {self.version}", f"Host: {host}", *kept, *headers]
        return "\r\n".join([*lines, "Connection: close"]).encode("latin-1") + _END_OF_HEAD

    @property
    def path(self) -> str:
        parts = urlsplit(self.target)
        return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


async def read_request(client: Streams) -> ProxyRequest | None:
    """None, and an answer that says so, if it is not a request for a proxy."""
    head = await client[0].readuntil(_END_OF_HEAD)
    line, *headers = head.removesuffix(_END_OF_HEAD).decode("latin-1").split("\r\n")
    match line.split(" "):
        case [method, target, version] if method == "CONNECT" or target.startswith("http://"):
            address = parse_address(target)
            # A lone line feed could end the head early for the server.
            plain = line.isascii() and not any(map(_CONTROL.search, [line, *headers]))
            if address and address.port and plain:
                return ProxyRequest(method, target, version, tuple(headers), address)
    answer(client, "400 Bad Request", "This is Ecluse's proxy: send CONNECT or an http:// URL.")
    return None


def answer(client: Streams, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close"
    client[1].write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)


def check(address: Address, grants: Grants, banned: Callable[[str], str | None]) -> None:
    """Raises RefusedError unless the command may reach the address."""
    if reason := banned(str(address)):
        raise RefusedError(Blocked(Obstacle.BAN, str(address), f"{address}: {reason}"))
    if not grants.wide and not _is_granted(address, grants):
        grant = _grant_for(address)
        message = f"It tried to reach {address}, which was not granted. Ask for the grant {grant}."
        raise RefusedError(Blocked(Obstacle.NETWORK, str(address), message, grant))


def _grant_for(address: Address) -> str:
    if address.is_loopback:
        return f"port:{address.port}"
    registries = (
        f"registry:{name}" for name, tool in tools().items() if str(address) in tool.hosts
    )
    return next(registries, f"host:{address.host}")


def _is_granted(address: Address, grants: Grants) -> bool:
    if address.is_loopback:
        return address.port in grants.host_ports
    return any(
        granted.port in (None, address.port) and fnmatch.fnmatchcase(address.host, granted.host)
        for granted in filter(None, map(parse_address, grants.hosts))
    )


async def forward(client: Streams, request: ProxyRequest, server: Streams) -> None:
    if request.method == "CONNECT":
        client[1].write(_ESTABLISHED)
    else:
        server[1].write(request.head(request.path))
    await splice(client, server)


async def forward_out(client: Streams, request: ProxyRequest, proxies: Mapping[str, str]) -> None:
    """To a host beyond this machine, through the user's own proxy if there is one."""
    upstream = _upstream_for(request, proxies)
    try:
        resolved = await _resolve(request.address)
    except (socket.gaierror, UnicodeError):
        if not upstream:
            raise OSError(f"the name {request.address.host} is not known") from None
        resolved = []  # behind a proxy, often only the proxy knows outside names
    if not upstream:
        # By number, so that a second look-up cannot give another answer.
        await forward(client, request, await _connect(resolved, request.address.port))
        return
    proxy = parse_address(upstream)
    if proxy is None or not upstream.startswith(("http://", "https://")):
        raise OSError("only an http:// or https:// proxy can be used")
    server = await _connect([proxy.host], proxy.port, tls=upstream.startswith("https://"))
    with closing(server[1]):
        server[1].write(_head_for_upstream(request, upstream))
        if request.method == "CONNECT":
            # After a refusal it would take the client's next bytes for another request.
            status = (await server[0].readuntil(_END_OF_HEAD)).partition(b"\r\n")[0]
            if status.split()[1:2] != [b"200"]:
                raise OSError(f"your proxy answered {status.decode('latin-1')!r}")
            client[1].write(_ESTABLISHED)
        await splice(client, server)


def _upstream_for(request: ProxyRequest, proxies: Mapping[str, str]) -> str:
    url = proxies.get("https" if request.method == "CONNECT" else "http") or proxies.get("all")
    if not url:
        return ""
    # Slow to import, and few users have a proxy.
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(str(request.address), proxies):
        return ""
    return url if "://" in url else f"http://{url}"


def _head_for_upstream(request: ProxyRequest, upstream: str) -> bytes:
    parts, headers = urlsplit(upstream), []
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
    if request.method != "CONNECT":
        return request.head(f"http://{request.address}{request.path}", *headers)
    lines = [f"CONNECT {request.address} HTTP/1.1", f"Host: {request.address}", *headers]
    return "\r\n".join(lines).encode() + _END_OF_HEAD


async def _resolve(address: Address) -> list[str]:
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    numbers = [str(entry[4][0]) for entry in found]
    if off_limits := next(filter(is_off_limits, numbers), None):
        message = f"{address} leads to {off_limits}, a loopback or link-local address."
        raise RefusedError(Blocked(Obstacle.NETWORK, str(address), message))
    return numbers


async def _connect(hosts: list[str], port: int | None, tls: bool = False) -> Streams:
    for host in hosts[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS / len(hosts)):
                return await asyncio.open_connection(host, port)
    async with asyncio.timeout(_CONNECT_SECONDS):
        return await asyncio.open_connection(hosts[-1], port, ssl=tls or None)
