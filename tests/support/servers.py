"""Servers on loopback for commands to reach: files, git over HTTP, and sshd."""

import base64
import getpass
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin"


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH):
            pytest.skip(f"{program} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


class Files(SimpleHTTPRequestHandler):
    """Serves a folder, to those with the server's `authorization` if it has one."""

    def log_message(self, *_):
        pass

    def parse_request(self):
        if not super().parse_request():
            return False
        self.server.requests.append(SimpleNamespace(line=self.requestline, headers=self.headers))
        if self.server.authorization in (None, self.headers["Authorization"]):
            return True
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.send_header("Content-Length", "0")
        self.end_headers()
        return False


class Git(Files):
    """Serves the repositories in a folder through `git http-backend`."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": SYSTEM_PATH,
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        done = subprocess.run(["git", "http-backend"], input=body, env=variables, stdout=-1)
        length = len(done.stdout.partition(b"\r\n\r\n")[2])
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n%s" % (length, done.stdout))

    do_POST = do_GET


@contextmanager
def serving(folder, handler=Files, authorization=None, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=str(folder))) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.authorization, server.requests, server.port = authorization, [], server.server_port
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


@contextmanager
def sshd(folder):
    """It lets this user in with `key`. `config` has it as the host `forge`, with that key."""
    need("sshd", "ssh", "ssh-keygen")
    folder.mkdir()
    port, user, key = free_port(), getpass.getuser(), folder / "key"
    host_key = make_key(folder / "host")
    make_key(key)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {host_key}")
    (folder / "config").write_text(
        f"Host forge\n HostName 127.0.0.1\n Port {port}\n IdentityFile {key}\n"
        f"Host *\n UserKnownHostsFile {folder}/known_hosts\n StrictHostKeyChecking yes\n"
        " KexAlgorithms curve25519-sha256\n"
    )
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {key}.pub\n"
        f"StrictModes no\nPidFile none\nPasswordAuthentication no\nSetEnv HOME={folder}\n"
        "PermitUserRC no\nSubsystem sftp internal-sftp\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # sshd as root does not start without it
    argv = [shutil.which("sshd", path=SYSTEM_PATH), "-D", "-E", folder / "log", "-f"]
    with subprocess.Popen([*argv, folder / "sshd_config"]) as process:
        try:
            wait_for(lambda: _listens(port) or process.poll() is not None)
            assert process.poll() is None, (folder / "log").read_text()
            yield SimpleNamespace(port=port, user=user, key=key, folder=folder)
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
