"""What SQLite needs of the file system under it."""

import os

import psutil

from ecluse_classifiers.places import is_within

_NETWORK = frozenset(
    """nfs nfs4 cifs smb3 smbfs afs ceph lustre gpfs beegfs 9p virtiofs vboxsf
    fuse.sshfs fuse.glusterfs fuse.ceph-fuse fuse.juicefs fuse.rclone""".split()
)


def is_on_network(path: str) -> bool:
    real = os.path.realpath(path)
    around = [each for each in psutil.disk_partitions(all=True) if is_within(real, each.mountpoint)]
    innermost = max(reversed(around), key=lambda each: len(each.mountpoint), default=None)
    return innermost is not None and innermost.fstype in _NETWORK


def journal_pragma(path: str) -> str:
    """A write-ahead log's index is shared memory, which two machines cannot share."""
    return f"PRAGMA journal_mode = {'TRUNCATE' if is_on_network(path) else 'WAL'}"
