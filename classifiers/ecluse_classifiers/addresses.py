"""Hosts, ports and URLs, as commands and settings spell them."""

import ipaddress
import re

from msgspec import Struct

_DEFAULT_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}
_LAST_PORT = 65535
# Programs disagree on where a backslash ends the host, so text with one names none.
_ADDRESS = re.compile(
    r"""(?:(?P<scheme>[a-z][a-z0-9+.-]*)://|(?![a-z][a-z0-9+.-]*://))(?:[^/?\#\\]*@)?
    (?P<host>\[[0-9a-f:.]+\]|[\w.*-]*)(?::(?P<port>[0-9]{0,9}))?(?:[/?\#]|\Z)""",
    re.IGNORECASE | re.VERBOSE,
)
_LOGIN = re.compile(r"(?<=://)[^/@\s]*@")
_SCP_LIKE = re.compile(r"((?:[^/@]+@)?(?:\[[^/]+\]|[^/:]+)):(?!//)(.*)", re.DOTALL)


class Address(Struct, frozen=True):
    host: str  # in lower case, without brackets or a final dot
    port: int | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        """Whether it is spelled as this machine. What a name resolves to is another matter."""
        try:
            number = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return number.is_loopback or number.is_unspecified


def parse_address(text: str, scheme_port: bool = True) -> Address | None:
    """Reads `[user@]name[:port]` or a URL, which without a port has its scheme's."""
    if text.count(":") > 1 and not re.search(r"[/@\[]", text):
        text = f"[{text}]"
    found = _ADDRESS.match(text)
    if not found or int(found["port"] or 0) > _LAST_PORT:
        return None
    port = int(found["port"] or 0) or None
    host = found["host"].lower().strip("[]").rstrip(".") or ("localhost" if port else "")
    scheme = (found["scheme"] or "").lower().rpartition("+")[2] if scheme_port else ""
    return Address(host, port or _DEFAULT_PORTS.get(scheme)) if host else None


def as_url(remote: str) -> str:
    """Spells git's `host:path` as an ssh URL. Anything else stays as it is."""
    match = _SCP_LIKE.fullmatch(remote)
    return f"ssh://{match[1]}/{match[2].lstrip('/')}" if match else remote


def without_login(text: str) -> str:
    """Drops the user and password of each URL in the text."""
    return _LOGIN.sub("", text)


def is_off_limits(resolved: str) -> bool:
    """Whether an IP address is one that no granted name may lead to."""
    number = ipaddress.ip_address(resolved)
    if isinstance(number, ipaddress.IPv6Address) and number.ipv4_mapped:
        number = number.ipv4_mapped
    return number.is_loopback or number.is_link_local or number.is_unspecified
