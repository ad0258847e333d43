"""On a process's PYTHONPATH, moves its calendar time by the seconds in the file CLOCK_OFFSET."""

import os
import time
from pathlib import Path

real_time_ns, offset = time.time_ns, Path(os.environ["CLOCK_OFFSET"])
time.time_ns = lambda: real_time_ns() + int(offset.read_text()) * 10**9
time.time = lambda: time.time_ns() / 1e9
