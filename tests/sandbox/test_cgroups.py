"""On a folder that stands in for a cgroup, since a test may change no real one."""

import os

import pytest

from ecluse.limits import Limits
from ecluse.sandbox.process import cgroups


@pytest.fixture
def service(tmp_path, monkeypatch):
    folder = tmp_path / "ecluse.service"
    folder.mkdir()
    (folder / "cgroup.controllers").write_text("cpu memory pids\n")
    (folder / "cgroup.procs").write_text(f"{os.getpid()}\n")
    monkeypatch.setattr(cgroups, "_cgroup_of", lambda pid: next(tmp_path.iterdir()))
    return folder


def test_the_daemon_moves_to_a_leaf_and_hands_out_controllers(service):
    assert cgroups.claim_delegated() == service
    assert (service / "daemon/cgroup.procs").read_text() == str(os.getpid())
    assert (service / "cgroup.subtree_control").read_text() == "+memory +pids"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: folder.rename(folder.with_name("session-1.scope")),
        lambda folder: (folder / "cgroup.procs").write_text(f"1\n{os.getpid()}\n"),
        lambda folder: (folder / "cgroup.controllers").write_text("pids\n"),
    ],
)
def test_a_cgroup_that_is_not_the_daemons_is_left_alone(service, spoil):
    spoil(service)
    assert cgroups.claim_delegated() is None
    assert not list(service.parent.glob("*/daemon"))


@pytest.mark.parametrize(
    ("kills", "refused", "limit"), [(0, 0, ""), (1, 0, "memory"), (0, 3, "processes")]
)
def test_the_counters_name_the_limit(tmp_path, kills, refused, limit):
    cgroup = cgroups.Cgroup(tmp_path / "job", Limits(memory=4096, processes=7))
    (tmp_path / "job/memory.events").write_text(f"max 9\noom {kills}\noom_kill {kills}\n")
    (tmp_path / "job/pids.events").write_text(f"max {refused}\n")
    assert [(tmp_path / "job" / name).read_text() for name in ("memory.max", "pids.max")] == [
        "4096",
        "7",
    ]
    assert cgroup.limit_hit() == limit
