"""An agent's side of a rewritten command: it calls the hook, and runs what that hands back."""

import json
import subprocess
import sys

from tests.support.hooks import FILE, PRE, SNAKE, SPEAKERS, Speaker, hook

_OPENCODE = Speaker("opencode", PRE, SNAKE, ("bash", "read", "write"), FILE)
LAUNCHER = f"""#!/bin/sh
exec {sys.executable} -c 'from ecluse.agents.shell.client import redeem; redeem()' "$@"
"""


class AgentShell:
    def __init__(self, daemon, agent="claude", mode="contained", **envelope):
        self.daemon, self.speaker = daemon, (SPEAKERS | {"opencode": _OPENCODE})[agent]
        self.client = daemon.workspace.parent / "client"
        self.client.write_text(LAUNCHER)
        self.client.chmod(0o755)
        self.options = [agent, "--reports", "--mode", mode, "--shell", str(self.client)]
        self.envelope = {"permission_mode": "default", **envelope}

    def call(self, tool, arguments, *options, **more):
        """The hook's answer, in one form: `decision`, `reason` and `input`."""
        payload = self.speaker.call(self.daemon.workspace, tool, arguments, **self.envelope | more)
        done = hook(self.daemon, [*self.options, *options], payload)
        assert (done.returncode, done.stderr) == (0, "")
        outer = json.loads(done.stdout or "{}")
        answer = outer | outer.get("hookSpecificOutput", {})

        def first(*keys):
            return next((answer[key] for key in keys if key in answer), None)

        return {
            "decision": first("permissionDecision", "decision", "behavior"),
            "reason": first("permissionDecisionReason", "reason", "systemMessage"),
            "note": first("additionalContext"),
            "input": first("updatedInput", "tool_input", "modifiedArgs", "input"),
        }

    def judge(self, command, *options, **more):
        return self.call(self.speaker.tools[0], {"command": command}, *options, **more)

    def rewritten(self, command, **more):
        answer = self.judge(command, **more)
        assert answer["input"], answer
        return answer["input"]["command"]

    def start(self, text, **options):
        usual = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            ["env", "--default-signal=INT", "bash", "-c", text],
            cwd=self.daemon.workspace,
            env=self.daemon.environment,
            text=True,
            **usual | options,
        )

    def execute(self, text, given=None, **options):
        """The status, output and errors of a text, run as the agent's shell would."""
        process = self.start(text, **options, **({"stdin": subprocess.PIPE} if given else {}))
        output, errors = process.communicate(given, timeout=60)
        return process.returncode, output, errors

    def run(self, command, given=None, **more):
        """Runs what needs no question."""
        text = self.rewritten(command, **more)
        assert text.split()[1] == "run", self.judge(command, **more)
        return self.execute(text, given)

    def trail(self, command):
        """What followed the decisions on a command, in this workspace."""
        lines = self.daemon.cli("log", "--json").stdout.splitlines()
        wanted = command, str(self.daemon.workspace)
        mine = (
            e for e in map(json.loads, lines) if (e.get("command"), e.get("workspace")) == wanted
        )
        return [e.get("answer") or e["event"] for e in mine if e["event"] != "decision"]
