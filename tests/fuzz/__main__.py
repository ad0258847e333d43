"""Fuzzes one target with atheris (`pip install atheris`), which the test suite does not need.

    python -m tests.fuzz bash --seconds 600 --folder /tmp/fuzz

It goes on after a finding, and keeps one input for each kind in the folder's `findings`.
"""

import argparse
import hashlib
import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ecluse", "ecluse_classifiers"]):
    from tests.fuzz.seeds import seeds
    from tests.fuzz.targets import TARGETS
    from tests.support.project import Project

MAX_BYTES = 2000
HANG_SECONDS = 10  # of CPU time, with the instrumentation's cost


class Hang(BaseException):
    """Not an Exception, so that the code under test cannot turn it into a refusal."""


def raise_hang(*_arguments):
    raise Hang


def save(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / hashlib.sha1(data).hexdigest()
    path.write_bytes(data)
    return path


def fuzz(check, folder, seconds):
    kinds, inputs, deadline = set(), 0, time.monotonic() + seconds

    def try_one(data):
        nonlocal inputs
        inputs += 1
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            check(data)
        except (Exception, Hang) as error:
            kind = (traceback.extract_tb(error.__traceback__)[-1][:2], str(error)[:75])
            if kind not in kinds:
                kinds.add(kind)
                print(f"{save(folder / 'findings', data)}: {error!r:.300}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if time.monotonic() > deadline:
            print(f"{inputs} inputs, {time.process_time():.0f} s of CPU, {len(kinds)} findings")
            sys.stdout.flush()
            os._exit(bool(kinds))  # atheris would report SystemExit as a crash

    signal.signal(signal.SIGPROF, raise_hang)
    options = [f"-max_len={MAX_BYTES}", "-timeout=300", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], *options, str(folder / "corpus")], try_one)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--folder", default=os.path.join(tempfile.gettempdir(), "ecluse-fuzz"))
    options = parser.parse_args()
    folder = Path(options.folder).resolve() / options.target
    for seed in seeds(options.target):
        save(folder / "corpus", seed)
    with TARGETS[options.target](Project(tempfile.mkdtemp(dir=folder))) as check:
        fuzz(check, folder, options.seconds)


main()
