"""Hosts and URLs."""

import re
from urllib.parse import unquote

from ecluse_classifiers.analysis import Access, Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import touch
from ecluse_classifiers.values import Value, prefix_of

_ADDRESS = re.compile(
    r"""(?:(?P<scheme>[a-z][a-z0-9+.-]*)://)?(?:[^/?\#\\]*@)?
    (?P<host>\[[0-9a-f:.]+\]|[\w.-]*)(?::(?P<port>\d+)(?![^/?\#]))?(?P<end>[:/?\#]|$)""",
    re.I | re.X,
)


def host_of(address: Value) -> str | None:
    """`host` or `host:port` from a URL or from `[user@]host[:port]`, if it is known."""
    found = _ADDRESS.match(prefix_of(address))
    if not found or (not isinstance(address, str) and found["end"] not in ("/", "?")):
        return None
    host = found["host"].lower().rstrip(".") or ("localhost" if found["port"] else None)
    return f"{host}:{found['port']}" if host and found["port"] else host


def reach(ev: Evaluation, address: Value) -> None:
    if isinstance(address, str) and address[:5].lower() == "file:":
        touch(ev, Access.READ, unquote(re.sub(r"^(//[^/]*)?", "", address[5:])))
        return
    host = host_of(address)
    ev.use(Resource.HOST, host)
    where = shown(host) if host else "a host that is computed"
    flag_network(ev, f"Connects to {where}.", (host,) if host else ())


def flag_network(ev: Evaluation, message: str, targets: tuple[str, ...]) -> None:
    if secret := ev.flows_from(Flag.SECRET):
        what = shown(ev.shorten(secret.targets[0])) if secret.targets else "a secret"
        ev.flag(Flag.SECRET, f"May send {what} over the network.", secret.targets)
    ev.flag(Flag.NETWORK, message, targets)
