"""What checkpoints add to an operation: `python -m tests.benchmarks.checkpoints [FILES...]`.

Each figure is `begin` plus `finish`, without the command between them. A read takes no checkpoint.
Exits 1 if a target for 20,000 files is missed.
"""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.checkpoints import Project

ROUNDS = 15
FILES_PER_FOLDER = 20
TARGET_FILES, OPAQUE_MS, KNOWN_MS = 20_000, 100, 5

_versions = itertools.count()


def fill(project, files):
    """A git repository of 2 kB source files, with bytecode caches in a tenth of its folders."""
    for number in range(files // FILES_PER_FOLDER):
        folder = project.root / f"package{number // 30}" / f"module{number}"
        (folder / "__pycache__" if number % 10 == 0 else folder).mkdir(parents=True)
        for each in range(FILES_PER_FOLDER):
            (folder / f"file{each}.py").write_text(f"value = ({number}, {each})\n" * 100)
    project.sh("git init -q; git add package0")


def prime(project):
    started = time.perf_counter()
    project.history.prime()
    while not (project.history.progress.ready or project.history.progress.problem):
        time.sleep(0.02)
    assert project.history.progress.ready, project.history.progress.problem
    return time.perf_counter() - started


def added_ms(project, edited, named):
    """The median wall time and CPU time."""
    paths = [f"package0/module{n // 20}/file{n % 20}.py" for n in range(edited)]
    samples = []
    for _ in range(ROUNDS):
        clocks = time.perf_counter(), time.process_time()
        checkpoint = project.begin(*paths if named else ())
        before = _since(clocks)
        for path in paths:
            (project.root / path).write_text(f"value = {next(_versions)}\n" * 100)
        clocks = time.perf_counter(), time.process_time()
        report = checkpoint.finish()
        samples.append([sum(pair) for pair in zip(before, _since(clocks), strict=True)])
        assert len(report.changes) == edited
    return [statistics.median(column) * 1000 for column in zip(*samples, strict=True)]


def _since(clocks):
    return time.perf_counter() - clocks[0], time.process_time() - clocks[1]


def measure(project, files):
    """Prints the figures, and gives whether the targets are met."""
    fill(project, files)
    print(f"{files:,} files")
    print(f"  {'priming':32}{prime(project):8.1f} s")
    project.restart()
    print(f"  {'priming after a restart':32}{prime(project):8.1f} s")
    met = True
    for label, edited, named, target in (
        ("opaque command, no change", 0, False, OPAQUE_MS),
        ("opaque command, 10 files", 10, False, OPAQUE_MS),
        ("edit of 1 known file", 1, True, KNOWN_MS),
        ("edit of 5 known files", 5, True, KNOWN_MS),
    ):
        wall, cpu = added_ms(project, edited, named)
        print(f"  {label:32}{wall:8.1f} ms  ({cpu:.1f} ms of CPU)")
        met &= files != TARGET_FILES or wall <= target
    return met


def main():
    met = True
    for files in [int(each) for each in sys.argv[1:]] or [TARGET_FILES, 10 * TARGET_FILES]:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder).resolve())
            met &= measure(project, files)
            project.store.close()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
