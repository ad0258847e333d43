"""What needs no running systemd. tests/systemd/boot.sh tries the units under a real one."""

import os
import shutil
import socket
import subprocess
from importlib import resources

import pytest

from tests.support.daemon import ECLUSE, Daemon, eventually

UNITS = resources.files("ecluse") / "systemd"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


def complaints(machine, *arguments):
    command = ["systemd-analyze", "verify", "--recursive-errors=no", *map(str, arguments)]
    done = subprocess.run(command, env=machine.environment, capture_output=True, text=True)
    return done.returncode, [line for line in done.stderr.splitlines() if "ecluse" in line]


@needs_systemd
def test_the_units_verify(machine):
    assert complaints(machine, "--user", UNITS / "ecluse.service") == (0, [])
    (machine.folder / "ecluse@.service.d").mkdir()
    shutil.copy(UNITS / "hardened.conf", machine.folder / "ecluse@.service.d")
    assert complaints(machine, shutil.copy(UNITS / "ecluse@.service", machine.folder)) == (0, [])


@needs_systemd
def test_install_writes_the_user_unit_and_starts_it(machine):
    calls, unit = machine.folder / "calls", machine.home / ".config/systemd/user/ecluse.service"
    stand_in = machine.folder / "systemctl"
    stand_in.write_text(f'#!/bin/sh\necho "$*" >> {calls}\n')
    stand_in.chmod(0o755)
    machine.environment["PATH"] = f"{machine.folder}:{os.environ['PATH']}"
    machine.environment["XDG_STATE_HOME"] = f"{machine.home}/100% state"
    assert machine.cli("install", "systemd").returncode == 0
    assert '/bin/ecluse" serve' in unit.read_text()
    assert "100%% state" in unit.read_text()
    assert complaints(machine, "--user", unit) == (0, [])
    assert calls.read_text().endswith("--user restart ecluse.service\n")
    assert machine.cli("uninstall", "systemd").returncode == 0
    assert "--user disable ecluse.service" in calls.read_text()
    assert not unit.exists()


def test_the_daemon_notifies_feeds_the_watchdog_and_keeps_the_socket_to_itself(tmp_path):
    name = f"ecluse-test-{os.urandom(8).hex()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(20)
        with Daemon(tmp_path, NOTIFY_SOCKET=f"@{name}", WATCHDOG_USEC="900000") as daemon:
            assert systemd.recv(999).startswith(b"READY=1\nSTATUS=Ready")
            assert [systemd.recv(99) for _ in range(2)] == [b"WATCHDOG=1"] * 2
            session = daemon.open("auto", environment={})
            events = daemon.agent.execute(session, 'echo "<$NOTIFY_SOCKET>"')
            assert b"<>\n" in [getattr(event, "data", None) for event in events]
            systemd.setblocking(True)
        assert b"STOPPING=1" in iter(lambda: systemd.recv(99, socket.MSG_DONTWAIT), b"")


def test_journal_lines_have_a_priority_and_no_date(machine):
    machine.policy("broken")
    with open(machine.log, "wb") as log:
        stream = "{0.st_dev}:{0.st_ino}".format(os.fstat(log.fileno()))
        environment = machine.environment | {"JOURNAL_STREAM": stream}
        with subprocess.Popen([*ECLUSE, "serve"], env=environment, stderr=log) as serving:
            try:
                eventually(lambda: "<6>Ready" in machine.log.read_text())
            finally:
                serving.terminate()
    assert machine.log.read_text().startswith("<4>Everything is refused")


@pytest.mark.parametrize("daemon_has_it", [True, False])
def test_clients_find_the_daemon_whoever_lacks_the_runtime_folder(machine, daemon_has_it):
    bare = {name: value for name, value in machine.environment.items() if "RUNTIME" not in name}
    starter, client = (machine.environment, bare)[:: 1 if daemon_has_it else -1]
    assert machine.cli("run", "--mode", "auto", "true", env=starter).returncode == 0
    assert "already running" in machine.cli("serve", env=client).stderr
    assert machine.cli("stop", env=client).stdout == "Stopped.\n"
    assert machine.cli("status", env=starter).returncode == 3
