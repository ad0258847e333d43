"""Sending entries to journald and to syslog."""

import errno
import fcntl
import json
import os
import socket
import ssl
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from ecluse.audit.records import Entry
from ecluse.audit.wording import fields, is_warning, summary
from ecluse.policy.loading.schema import ExportEntry

_TIMEOUT_SECONDS = 10
_JOURNAL, _SYSLOG = "/run/systemd/journal/socket", "/dev/log"
_PORTS = {"tcp": 514, "udp": 514, "tls": 6514}
_WARNING, _INFO, _AUTHPRIV = 4, 6, 10
# Servers cut a message at about 8 KiB, and after a far longer one rsyslog loses those that follow.
_LONGEST_MESSAGE = 7600
_SEALS = fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE


def to_journald(destination: ExportEntry, entries: Sequence[Entry]) -> None:
    with _local(destination.address or _JOURNAL) as connection:
        for entry in entries:
            message = _journal_message(entry)
            try:
                connection.send(message)
            except OSError as error:
                if error.errno not in (errno.EMSGSIZE, errno.ENOBUFS):
                    raise
                _send_as_file(connection, message)


def _journal_message(entry: Entry) -> bytes:
    values = {
        "MESSAGE": summary(entry.record),
        "PRIORITY": str(_severity(entry)),
        "SYSLOG_IDENTIFIER": "ecluse",
    }
    for key, value in fields(entry).items():
        values[f"ECLUSE_{key.upper()}"] = value if isinstance(value, str) else json.dumps(value)
    # With its length before each value, a newline in a command cannot start another field.
    encoded = ((key.encode(), value.encode()) for key, value in values.items())
    return b"".join(b"%s\n%s%s\n" % (k, struct.pack("<Q", len(v)), v) for k, v in encoded)


def _send_as_file(connection: socket.socket, message: bytes) -> None:
    """How journald takes what does not fit in a datagram."""
    with open(os.memfd_create("entry", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC), "wb") as file:
        file.write(message)
        file.flush()
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, _SEALS)
        socket.send_fds(connection, [b""], [file.fileno()])


def to_syslog(destination: ExportEntry, entries: Sequence[Entry]) -> None:
    address = destination.address or _SYSLOG
    if address.startswith("/"):
        with _local(address) as connection:
            for entry in entries:  # in the traditional form, which every local daemon reads
                connection.send(f"<{_priority(entry)}>ecluse: {_fitted(entry)}".encode())
        return
    url = urlsplit(address)
    host, port = url.hostname or "", url.port or _PORTS[url.scheme]
    if url.scheme == "udp":
        _send_datagrams(host, port, entries)
        return
    connection = socket.create_connection((host, port), _TIMEOUT_SECONDS)
    if url.scheme == "tls":
        context = ssl.create_default_context(cafile=destination.ca_file or None)
        connection = context.wrap_socket(connection, server_hostname=host)
    with connection:
        messages = (_rfc_5424(entry) for entry in entries)
        connection.sendall(b"".join(b"%d %s" % (len(message), message) for message in messages))
        _wait_until_read(connection)


def _wait_until_read(connection: socket.socket) -> None:
    """Syslog has no receipts, but a server that closes with data unread resets the connection."""
    if isinstance(connection, ssl.SSLSocket):
        with suppress(ssl.SSLEOFError):  # some servers close without a word
            connection.unwrap()
        return
    connection.shutdown(socket.SHUT_WR)
    while connection.recv(4096):
        pass


def _send_datagrams(host: str, port: int, entries: Sequence[Entry]) -> None:
    family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as connection:
        connection.connect(address)
        for entry in entries:
            connection.send(_rfc_5424(entry))
            time.sleep(0.001)  # nothing else keeps a backlog from overflowing the server's buffer
        if number := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))


def _local(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        connection.settimeout(_TIMEOUT_SECONDS)
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection


def _rfc_5424(entry: Entry) -> bytes:
    record = entry.record
    host = "".join(c for c in record.host if "!" <= c <= "~") or "-"
    head = f"<{_priority(entry)}>1 {fields(entry)['time']} {host} ecluse - {record.event} -"
    return f"{head} {_fitted(entry)}".encode()


def _fitted(entry: Entry) -> str:
    """The entry as JSON, with its longest fields cut until it fits."""
    values = fields(entry)
    while len(text := json.dumps(values)) > _LONGEST_MESSAGE:
        key = max(values, key=lambda each: len(json.dumps(values[each])))
        longest = values.pop(key)
        if isinstance(longest, str | list | tuple) and len(longest) > 1:
            values[key] = longest[: min(len(longest) * 3 // 4, _LONGEST_MESSAGE)]
        values["shortened"] = True
    return text


def _severity(entry: Entry) -> int:
    return _WARNING if is_warning(entry.record) else _INFO


def _priority(entry: Entry) -> int:
    return _AUTHPRIV * 8 + _severity(entry)
