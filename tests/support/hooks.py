"""Each agent's side of a hook call, written from its protocol and not from our tables."""

import json
import os
import subprocess
import sys

from msgspec import Struct

HOOK = os.path.join(os.path.dirname(sys.executable), "ecluse-hook")


class Speaker(Struct, frozen=True):
    agent: str  # the hook's argument
    envelope: dict
    keys: tuple[str, str, str]  # of the conversation, the tool's name and its arguments
    tools: tuple[str, str, str]  # shell, read, write
    fields: tuple[str, str]  # path, content
    can_ask: bool = True

    def call(self, cwd, tool, arguments, conversation="c1", **more):
        values = dict(zip(self.keys, (conversation, tool, arguments), strict=True))
        return self.envelope | {"cwd": str(cwd)} | values | more

    def shell(self, cwd, command, **more):
        return self.call(cwd, self.tools[0], {"command": command}, **more)

    def read(self, cwd, path, **more):
        return self.call(cwd, self.tools[1], {self.fields[0]: str(path)}, **more)

    def write(self, cwd, path, **more):
        if self.tools[2] == "apply_patch":
            patch = f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch\n"
            return self.call(cwd, "apply_patch", {"command": patch}, **more)
        arguments = dict(zip(self.fields, (str(path), "new\n"), strict=True))
        return self.call(cwd, self.tools[2], arguments, **more)

    def heard(self, done):
        """The decision and its reason, as this agent reads them."""
        assert (done.returncode, done.stderr) == (0, "")
        if not done.stdout:
            return "allow" if self.agent == "codex" else None, ""
        answer = json.loads(done.stdout)
        if self.agent == "gemini":
            return answer["decision"], answer["reason"]
        if self.agent == "cursor":
            return answer["permission"], answer.get("agent_message", "")
        if "toolName" not in self.keys:
            answer = answer.pop("hookSpecificOutput")
            assert answer["hookEventName"] == "PreToolUse"
        assert self.agent != "codex" or answer["permissionDecision"] == "deny"
        return answer["permissionDecision"], answer["permissionDecisionReason"]


SNAKE = ("session_id", "tool_name", "tool_input")
PRE = {"hook_event_name": "PreToolUse"}
FILE = ("file_path", "content")
SPEAKERS = {
    "claude": Speaker("claude", PRE, SNAKE, ("Bash", "Read", "Write"), FILE),
    "codex": Speaker("codex", PRE, SNAKE, ("Bash", "view_image", "apply_patch"), ("path",), False),
    "gemini": Speaker(
        "gemini",
        {"hook_event_name": "BeforeTool"},
        SNAKE,
        ("run_shell_command", "read_file", "write_file"),
        FILE,
    ),
    "cursor": Speaker(
        "cursor",
        {"hook_event_name": "preToolUse", "cursor_version": "2"},
        ("conversation_id", "tool_name", "tool_input"),
        ("Shell", "Read", "Write"),
        FILE,
        can_ask=False,
    ),
    "copilot": Speaker(
        "copilot",
        {},
        ("sessionId", "toolName", "toolArgs"),
        ("bash", "view", "create"),
        ("path", "file_text"),
    ),
    "vscode": Speaker(
        "copilot",
        {"hookEventName": "PreToolUse"},
        ("sessionId", "tool_name", "tool_input"),
        ("run_in_terminal", "read_file", "create_file"),
        ("filePath", "content"),
    ),
}


def hook(machine, arguments, payload, **environment):
    return subprocess.run(
        [HOOK, *arguments],
        input=payload if isinstance(payload, str) else json.dumps(payload),
        env=machine.environment | environment,
        cwd=machine.workspace,
        capture_output=True,
        text=True,
        timeout=60,
    )


def refusal(done):
    """The words of a hook that failed in the one way that every agent obeys."""
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Ecluse refused")
    return done.stderr
