"""Real daemons under load and faults: `python -m tests.reliability [--short] [SCENARIO...]`."""

import argparse
import ctypes
import faulthandler
import sys
import tempfile
import time
import traceback
from pathlib import Path

from ecluse.sandbox.mounts.scratch import remove_tree
from tests.reliability import faults
from tests.reliability.fairness import fairness
from tests.reliability.idle import idle
from tests.reliability.kills import kills
from tests.reliability.limits import limits
from tests.reliability.load import load

#: Each yields lines of figures, and raises if something is wrong.
SCENARIOS = {
    "load": load,
    "fairness": fairness,
    "kills": kills,
    "full-disk": faults.full_disk,
    "lost-workspace": faults.lost_workspace,
    "lost-client": faults.lost_client,
    "half-written-policy": faults.half_written_policy,
    "moved-clock": faults.moved_clock,
    "limits": limits,
    "idle": idle,
}
MOST_SECONDS = 1200  # for one scenario
PR_SET_CHILD_SUBREAPER = 36


def passes(name, short):
    folder, started = tempfile.mkdtemp(prefix=f"ecluse-{name}-"), time.monotonic()
    faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
    try:
        for line in SCENARIOS[name](Path(folder), short):
            print(f"{name}: {line}", flush=True)
    except Exception:
        traceback.print_exc()
        print(f"{name}: FAILED; its files are kept in {folder}")
        return False
    remove_tree(folder)
    print(f"{name}: passed in {time.monotonic() - started:.0f} s", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.reliability")
    parser.add_argument("--short", action="store_true", help="seconds instead of minutes")
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; all by default")
    options = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    results = [passes(name, options.short) for name in options.scenarios or SCENARIOS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
