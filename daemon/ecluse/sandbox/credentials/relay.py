"""Runs inside the sandbox in place of ssh, a signing program or a credential helper.

    relay.py PORT PROGRAM STAND-IN ARGUMENT...
    relay.py PORT tunnel HOST HOST-PORT

It asks the broker, behind the proxy's port, to run the real one on the host. If the broker
declines, the real one runs here, with only what the sandbox has. Standard library only.
"""

import json
import os
import shlex
import shutil
import socket
import struct
import sys
import threading
from contextlib import suppress
from typing import BinaryIO, NoReturn

BROKER = "broker.ecluse.invalid:1"
#: A frame is its kind, a length, and that many bytes. The length of EXIT is the status instead.
FRAME = struct.Struct("!BI")
EXIT, STDOUT, STDERR, ACCEPTED, DECLINED = range(5)
_CHUNK = 1 << 16
_BROKEN = 255


def command(port: int, program: str, script: str = "") -> str:
    """The shell words that start this file, or the copy that the shell word `script` names."""
    python = shlex.quote(os.path.realpath(sys.executable))
    return f"{python} -I -S {script or shlex.quote(os.path.realpath(__file__))} {port} {program}"


def _connect(port: int, target: str) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    return connection


def _send_input(source: int, connection: socket.socket) -> None:
    def send() -> None:
        with suppress(OSError):
            while data := os.read(source, _CHUNK):
                connection.sendall(data)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()


def _write(output: BinaryIO, data: bytes) -> None:
    output.write(data)
    output.flush()


def _tunnel(port: int, host: str, host_port: str) -> int:
    """A ProxyCommand for ssh."""
    connection = _connect(port, f"[{host}]:{host_port}" if ":" in host else f"{host}:{host_port}")
    with connection.makefile("rb") as answer:
        if answer.readline().split()[1:2] != [b"200"]:
            _write(sys.stderr.buffer, answer.read().partition(b"\r\n\r\n")[2])
            return _BROKEN
        answer.readline()
        _send_input(0, connection)
        while data := answer.read1(_CHUNK):
            _write(sys.stdout.buffer, data)
    return 0


def _brokered(port: int, program: str, arguments: list[str]) -> int | None:
    """The program's exit status, or None if the broker declines."""
    connection = _connect(port, BROKER)
    connection.sendall(json.dumps([program, *arguments]).encode() + b"\n")
    with connection.makefile("rb") as answer:
        if answer.read(FRAME.size) != FRAME.pack(ACCEPTED, 0):
            return None
        if program == "ssh-keygen":  # its last argument is the file to sign
            os.dup2(os.open(arguments[-1], os.O_RDONLY), 0)
            os.dup2(os.open(f"{arguments[-1]}.sig", os.O_WRONLY | os.O_CREAT, 0o600), 1)
        _send_input(0, connection)
        while len(head := answer.read(FRAME.size)) == FRAME.size:
            kind, length = FRAME.unpack(head)
            if kind == EXIT:
                return int(length)
            _write((sys.stdout if kind == STDOUT else sys.stderr).buffer, answer.read(length))
    return _BROKEN


def _run_here(stand_ins: str, program: str, arguments: list[str]) -> NoReturn:
    folders = [folder for folder in os.get_exec_path() if folder != stand_ins]
    real = shutil.which(program, path=os.pathsep.join(folders))
    if real is None:
        sys.exit(f"{program}: command not found")
    os.execv(real, [program, *arguments])


def main(port: int, program: str, arguments: list[str]) -> int:
    if program == "tunnel":
        return _tunnel(port, *arguments)
    stand_ins = os.path.dirname(arguments.pop(0))
    if program == "credential":
        if arguments == ["get"]:
            _brokered(port, program, sys.stdin.read().splitlines())
        return 0
    if program in ("scp", "sftp"):  # they do not look for ssh on PATH
        _run_here(stand_ins, program, ["-S", os.path.join(stand_ins, "ssh"), *arguments])
    status = _brokered(port, program, arguments)
    if status is not None:
        return status
    if program == "ssh":
        tunnel = f"ProxyCommand={command(port, 'tunnel')} %h %p"
        # Root's files look like nobody's in here, and ssh refuses settings that are nobody's.
        arguments = ["-F", os.devnull, "-o", tunnel, *arguments]
    _run_here(stand_ins, program, arguments)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
