"""An installer replaces Ecluse under a running daemon."""

import json
import os
import shutil

import pytest

import ecluse
from ecluse.api.results import Detached
from ecluse.client import collect
from tests.support.daemon import Daemon, eventually


def install(site, version):
    """Only the package's metadata, which comes first on the path."""
    folder = site / "ecluse.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "RECORD").write_text("ecluse.dist-info/METADATA,,\n")
    (folder / "new").write_text(f"Metadata-Version: 2.1\nName: ecluse\nVersion: {version}\n")
    (folder / "new").replace(folder / "METADATA")


def status(daemon):
    return json.loads(daemon.cli("status", "--json").stdout)


@pytest.fixture
def old(tmp_path):
    install(tmp_path / "site", "7.1")
    with Daemon(tmp_path, PYTHONPATH=str(tmp_path / "site")) as daemon:
        yield daemon
        daemon.cli("stop")


def test_it_is_replaced_once_its_job_has_ended(old):
    session = old.open("skip")
    *_, last = old.agent.execute(session, "sleep 60", detach_after=0)
    assert isinstance(last, Detached)
    install(old.folder / "site", "7.2")
    assert old.cli("start").returncode == 0
    before = status(old)
    assert (before["version"], before["pid"]) == ("7.1", old.process.pid)
    assert "out of date" in before["problems"][-1]
    old.agent.signal_job(session, last.job_id, 9)
    eventually(lambda: old.process.poll() is not None)


def test_its_new_sandboxes_run_the_code_that_it_started_with(tmp_path):
    package = shutil.copytree(ecluse.__path__[0], tmp_path / "site/ecluse")
    with Daemon(tmp_path, PYTHONPATH=str(package.parent)) as daemon:
        for path in package.glob("sandbox/inside/*.py"):
            path.write_text("raise SystemExit('a newer version')")
        with daemon.answering():
            done = collect(daemon.agent.execute(daemon.open("contained"), "ls /proc/self/fd"))
        assert done.stdout.split() == [b"0", b"1", b"2", b"3"]


@pytest.mark.parametrize("has_recorded_itself", [True, False])
def test_an_idle_one_is_replaced_at_once(old, has_recorded_itself):
    install(old.folder / "site", "7.2")
    if not has_recorded_itself:
        os.unlink(old.folder / "run/ecluse/daemon.build")
    assert old.cli("start").returncode == 0
    after = status(old)
    assert (after["version"], after["pid"] != old.process.pid) == ("7.2", True)
    assert not any("out of date" in problem for problem in after["problems"])
