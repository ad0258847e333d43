"""Hosts and URLs."""

import re
from urllib.parse import unquote

from ecluse_classifiers.addresses import as_url, parse_address
from ecluse_classifiers.analysis import Access, Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.paths.accesses import touch
from ecluse_classifiers.values import Value, prefix_of


def host_of(address: Value) -> str | None:
    """`host` or `host:port` from a URL, `[user@]host[:port]` or `host:path`, if it is known."""
    text = prefix_of(address)
    # What is computed could still lengthen a name that nothing has ended.
    if not isinstance(address, str) and not re.search(r"[/?]", text.split("://", 1)[-1]):
        return None
    found = parse_address(text, scheme_port=False) or parse_address(as_url(text), scheme_port=False)
    return str(found) if found and "*" not in found.host else None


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
