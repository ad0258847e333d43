"""Programs that start anew for each command: the hook, and `ecluse check`."""

import json

from tests.benchmarks.installation import HOOK, NAH, PYTHON
from tests.benchmarks.measuring import COMPARISON, compared, ecluse, medians, outruns, run, within

HEADER = COMPARISON


def rows(inputs):
    commands = inputs.commands[:: len(inputs.commands) // 50 or 1]
    with inputs.daemon() as daemon:

        def hook(*argv):
            return lambda number: ask_hook(daemon, commands[number], *argv)

        calls = [lambda _: run(daemon, PYTHON, "-c", "pass"), hook(HOOK, "claude")]
        calls += [hook(NAH, "_claude-hook")] if NAH.exists() else []
        bare, ours, *nah = medians(len(commands) - 1, *calls)
    yield compared("`ecluse-hook claude`", ours, "`python -c pass`", bare, 1.5)
    yield outruns("`ecluse-hook claude`", ours, "nah's hook", nah[0] if nah else None, 4)
    command = "git status --short && grep -n print src/app.py | head"
    [cold] = medians(30, lambda _: ecluse(daemon, "check", "--mode", "auto", command))
    yield within("`ecluse check`, cold", cold, 0.15)
    [rare] = medians(30, lambda _: ecluse(daemon, "check", "--mode", "auto", "mlr cat src/app.py"))
    yield within("`ecluse check` of a rare program, cold", rare, 0.15)


def ask_hook(daemon, command, *argv):
    payload = {
        "hook_event_name": "PreToolUse",
        "session_id": "benchmark",
        "cwd": str(daemon.workspace),
        "tool_name": "Bash",
        "tool_input": {"command": command},
    }
    return run(daemon, *argv, stdin=json.dumps(payload))
