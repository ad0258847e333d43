"""Checks the `[[export]]` tables of a policy file."""

from urllib.parse import urlsplit

from ecluse.policy.loading.schema import ExportEntry

_SCHEMES = {"journald": (), "syslog": ("tls", "tcp", "udp"), "otlp": ("https", "http")}


def export_fault(entry: ExportEntry) -> str | None:
    schemes, address = _SCHEMES[entry.to], entry.address
    if entry.headers and entry.to != "otlp":
        return "`headers` goes with `otlp`"
    if entry.ca_file and not entry.ca_file.startswith("/"):
        return "`ca_file` is an absolute path"
    if not address or (address.startswith("/") and entry.to != "otlp"):
        return None
    try:
        url = urlsplit(address)
        if url.scheme in schemes and url.hostname and url.port != 0 and " " not in address:
            return "give a password in `headers`, not in the address" if url.username else None
    except ValueError as error:
        return f"`address`: {str(error).lower()}"
    forms = [f"`{scheme}://HOST:PORT`" for scheme in schemes]
    forms += [] if entry.to == "otlp" else ["the absolute path of a socket"]
    return f"the `address` of {entry.to} is {' or '.join(forms)}"
