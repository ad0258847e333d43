"""Hosts, ports and URLs, as commands and settings spell them."""

import ipaddress
import re
from urllib.parse import urlsplit

from msgspec import Struct

_DEFAULT_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}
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


def parse_address(text: str) -> Address | None:
    """Reads `name`, `name:port` or a URL. A URL without a port has its scheme's."""
    if text.count(":") > 1 and "/" not in text and "[" not in text:
        text = f"[{text}]"
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme.rpartition("+")[2])
    except ValueError:
        return None
    return Address(parts.hostname.rstrip("."), port) if parts.hostname else None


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
