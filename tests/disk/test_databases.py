from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from ecluse.audit.storage import open_to_write


@pytest.mark.parametrize(("kind", "mode"), [("nfs4", "truncate"), ("ext4", "wal")])
def test_no_write_ahead_log_on_a_network_file_system(tmp_path, monkeypatch, kind, mode):
    path = str(tmp_path / "trail.db")
    open_to_write(path).close()  # as an earlier release has left it
    mounts = [("/", "ext4"), (str(tmp_path), "autofs"), (str(tmp_path), kind), (f"{path}x", "nfs")]
    table = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    with closing(open_to_write(path)) as database:
        assert database.execute("PRAGMA journal_mode").fetchone()[0] == mode
