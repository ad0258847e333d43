"""What a daemon holds of the machine."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    megabytes: int
    descriptors: int
    processes: int
    mounts: int

    def __str__(self):
        return "{} MB, {} descriptors, {} child processes, {} mounts".format(*self)


def usage_of(daemon):
    process = psutil.Process(daemon.process.pid)
    return Usage(
        round(process.memory_info().rss / 1e6),
        process.num_fds(),
        len(process.children(recursive=True)),
        Path(f"/proc/{process.pid}/mountinfo").read_text().count("\n"),
    )


def orphans():
    """This script's descendants. It adopts whatever loses its parent, and reaps it here."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return set(psutil.Process().children(recursive=True))
