"""Notes each tree walk, run of git and import that a daemon makes on its event loop."""

import asyncio
import os
import sys
import traceback

LOG = os.environ["SLOW_WORK_LOG"]


def note(event, arguments):
    is_slow = (
        (event == "exec" and getattr(arguments[0], "co_filename", "").endswith(".py"))
        or event == "os.scandir"  # every walk uses it
        or (event == "subprocess.Popen" and os.path.basename(arguments[0]) == "git")
    )
    if is_slow and asyncio._get_running_loop() and os.path.exists(LOG):
        ours = [frame for frame in traceback.extract_stack() if "/ecluse" in frame.filename]
        where = " < ".join(f"{os.path.basename(f.filename)}:{f.name}" for f in ours[:-7:-1])
        with open(LOG, "a") as log:
            print(event, where, file=log)


sys.addaudithook(note)
