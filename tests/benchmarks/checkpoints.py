"""What a checkpoint adds to an operation: `begin` and `finish`, without the work between them."""

import itertools
import time
from statistics import median

from tests.benchmarks.inputs import FILES_PER_FOLDER
from tests.benchmarks.measuring import duration, judged, timed
from tests.support.checkpoints import Project

HEADER = ("What", "Time", "Target")
_ROUNDS = 15
_TARGET_FILES, _OPAQUE_SECONDS, _KNOWN_SECONDS = 20_000, 0.1, 0.005

_versions = itertools.count()


def rows(inputs):
    folder = inputs.new_folder()
    inputs.workspace(inputs.files).rename(folder / "workspace")
    project = Project(folder)
    yield f"First look at {inputs.files:,} files", duration(timed(_prime, project.history)), ""
    project.restart()
    yield "The same after a restart", duration(timed(_prime, project.history)), ""
    for what, edited, named in (
        ("Opaque command, no change", 0, False),
        ("Opaque command, 10 files changed", 10, False),
        ("Edit of 1 named file", 1, True),
        ("Edit of 5 named files", 5, True),
    ):
        added = median(_added(project, edited, named) for _ in range(_ROUNDS))
        most = _KNOWN_SECONDS if named else _OPAQUE_SECONDS
        target = judged(f"at most {duration(most)}", added <= most)
        yield what, duration(added), target if inputs.files <= _TARGET_FILES else ""
    project.store.close()


def _prime(history):
    history.prime()
    while not (history.progress.ready or history.progress.problem):
        time.sleep(0.01)
    assert history.progress.ready, history.progress.problem


def _added(project, edited, named):
    paths = [f"package0/module0/file{number % FILES_PER_FOLDER}.py" for number in range(edited)]
    start = time.perf_counter()
    checkpoint = project.begin(*paths if named else ())
    paused = time.perf_counter()
    for path in paths:
        (project.root / path).write_text(f"value = {next(_versions)}\n" * 100)
    resumed = time.perf_counter()
    assert len(checkpoint.finish().changes) == edited
    return paused - start + time.perf_counter() - resumed
