"""An agent's own shell, and `ecluse run`: the programs that start anew for each command."""

import json
import shlex
from contextlib import suppress

from tests.benchmarks.installation import ECLUSE, PYTHON, codex
from tests.benchmarks.measuring import COMPARISON, compared, ecluse, medians, outruns, run

HEADER = COMPARISON
_FLOOD = "head -c 50000000 /dev/zero"


def rows(inputs):
    with inputs.daemon() as daemon:
        ecluse(daemon, "install", "claude")
        ecluse(daemon, "mode", "contained")
        hooks = json.loads((daemon.home / ".claude/settings.json").read_text())["hooks"]

        def hook(event, tool, **arguments):
            payload = {"session_id": "benchmark", "cwd": str(daemon.workspace), "tool_name": tool}
            argv = shlex.split(hooks[event][0]["hooks"][0]["command"])
            return run(daemon, *argv, stdin=json.dumps(payload | {"tool_input": arguments}))

        def shell(command):
            answer = json.loads(hook("PreToolUse", "Bash", command=command))
            call = answer["hookSpecificOutput"]["updatedInput"]["command"]
            run(daemon, *shlex.split(call))
            return call

        def edit(number):
            path = daemon.workspace / "edited.txt"
            hook("PreToolUse", "Write", file_path=str(path), content=str(number))
            path.write_text(str(number))
            hook("PostToolUse", "Write", file_path=str(path), content=str(number))

        bare, wrapped, reported, edited, typed = medians(
            50,
            lambda _: run(daemon, PYTHON, "-c", "pass"),
            lambda _: shell("ls"),
            lambda _: hook("PostToolUse", "Bash", command=shell("ls")),
            edit,
            lambda _: run(daemon, ECLUSE, "run", "true"),
        )
        direct, relayed = medians(
            5, lambda _: run(daemon, *_FLOOD.split()), lambda _: shell(_FLOOD)
        )
        beside, theirs = typed, None
        with suppress(AssertionError):  # its sandbox does not work on every machine
            if program := codex():
                beside, theirs = medians(
                    20,
                    lambda _: run(daemon, ECLUSE, "run", "true"),
                    lambda _: run(daemon, program, "sandbox", "--", "true"),
                )
    baseline = "`python -c pass`", bare
    yield compared("An agent's `ls`: hook and client", wrapped, *baseline, 3)
    yield compared("The same, and the hook that follows the call", reported, *baseline)
    yield compared("An agent's edit: both hooks, with the checkpoint", edited, *baseline)
    yield compared("`ecluse run true`", typed, *baseline, 2)
    yield outruns("`ecluse run true`", beside, "`codex sandbox`", theirs, 2)
    yield compared("50 MB of output through the client", relayed, "bare", direct)
