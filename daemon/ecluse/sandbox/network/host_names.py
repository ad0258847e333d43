"""The /etc/hosts of a session, by which a program that knows no proxy finds a granted host."""

import ipaddress
import re
import threading
from collections.abc import Iterable

from ecluse_classifiers.addresses import parse_address

#: Reserved for tests of networks (RFC 2544), so no real server has one of these.
_STAND_INS = ipaddress.ip_network("198.18.0.0/15")
_NAME = re.compile(r"[a-z0-9_.-]*[a-z][a-z0-9_.-]*")


class HostNames:
    """Each name gets a stand-in address. It is really looked up only when it is connected to."""

    def __init__(self) -> None:
        #: Held while the file is written, so that an older text cannot replace a newer one.
        self.lock = threading.Lock()
        self._names: dict[str, str] = {}

    def add(self, hosts: Iterable[str]) -> None:
        for address in filter(None, map(parse_address, hosts)):
            if _NAME.fullmatch(address.host) and address.host not in self._names.values():
                self._names[str(_STAND_INS[len(self._names) + 1])] = address.host

    def name_of(self, number: str) -> str:
        return self._names.get(number, number)

    def added_to(self, text: str) -> str:
        """The machine's own file, with these names in place of what it says of them."""
        known = set(self._names.values())
        kept = re.sub(r"\S+", lambda word: "" if word[0].lower() in known else word[0], text)
        added = "".join(f"{number} {name}\n" for number, name in self._names.items())
        return f"{kept.removesuffix(chr(10))}\n{added}"
