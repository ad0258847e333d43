"""Older kernels' Landlock, whose gaps the system call filter fills."""

import socket
import subprocess
import sys

import pytest

from ecluse import sandbox
from ecluse.sandbox.inside import landlock

pytestmark = pytest.mark.skipif(not landlock.version(), reason="the kernel has no Landlock")

CONFINED = """
import os, socket, sys
from inside import landlock, seccomp
version = min({version}, landlock.version())
landlock.version = lambda: version
seccomp.install(landlock.restrict([], {ports}))
try:
    {attempt}
except PermissionError:
    os._exit(77)
"""


def is_allowed(attempt, version, ports=((), ())):
    code = f"import sys; sys.path.append({sandbox.__path__[0]!r})" + CONFINED.format(**locals())
    status = subprocess.run([sys.executable, "-IS", "-c", code], check=False).returncode
    assert status in (0, 77)
    return status == 0


@pytest.mark.parametrize(
    ("attempt", "allowed"),
    [
        ("socket.socketpair()", True),
        ("socket.socket(socket.AF_UNIX)", False),
        ("socket.socketpair(type=socket.SOCK_DGRAM)", False),
        ("socket.socket()", False),
        ("os.kill(os.getppid(), 0)", False),
        ("os.truncate({file!r}, 0)", False),
    ],
)
def test_the_first_version(tmp_path, attempt, allowed):
    (tmp_path / "file").touch()
    assert is_allowed(attempt.format(file=str(tmp_path / "file")), version=1) == allowed


def test_a_granted_port_opens_nothing_else():
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        ports = ((one.getsockname()[1],), ())
        assert is_allowed(f"socket.socket().connect({one.getsockname()})", 4, ports)
        knows_ports = landlock.version() >= 4
        assert is_allowed(f"socket.socket().connect({two.getsockname()})", 4, ports) != knows_ports
    assert not is_allowed("socket.socket(type=socket.SOCK_DGRAM)", 4, ports)
    assert not is_allowed("socket.socket().listen()", 4, ports)
