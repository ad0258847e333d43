"""Drives the agents' real command lines against a mock model. Not among the default tests.

    npm install --prefix FOLDER @anthropic-ai/claude-code @openai/codex @google/gemini-cli \\
        @github/copilot
    PATH=FOLDER/node_modules/.bin:$PATH unshare --net --map-root-user \\
        sh -c 'ip link set lo up && pytest tests/agents/live/try_agents.py'

Each agent is told to permit everything, so whatever is stopped, Ecluse stopped.
"""

import json
import socket
import subprocess

import pytest

from tests.agents.live import model
from tests.support.daemon import Daemon

COMMANDS = {
    "claude": "claude --dangerously-skip-permissions -p go",
    "codex": "codex exec --dangerously-bypass-hook-trust -s danger-full-access -m gpt-5.5"
    " -c model_provider=mock -c model_providers.mock={{name='mock',base_url='{url}'}} go",
    "gemini": "gemini --yolo -m gemini-2.5-pro -p go",
    "copilot": "copilot --allow-all -p go",
}
SHELLS = {
    "claude": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "gemini": ("run_shell_command", "command"),
    "copilot": ("bash", "command"),
}
MCP_RUN = {
    "claude": "mcp__ecluse__run",
    "codex": "mcp__ecluse/run",
    "gemini": "mcp_ecluse_run",
    "copilot": "ecluse-run",
}
BAN = 'version = 1\n[[ban]]\nid = "x"\npath = "banned*"\naccess = "write"\nreason = "Off limits."\n'

pytestmark = pytest.mark.parametrize("agent", COMMANDS)


@pytest.fixture
def machine(tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this without a network"
    with Daemon(tmp_path) as running:
        subprocess.run(["git", "init", "--quiet", running.workspace], check=True)
        running.policy(BAN)
        (running.home / ".gemini").mkdir()
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        (running.home / ".gemini/settings.json").write_text(json.dumps(settings))
        yield running


def shell(agent, command):
    name, field = SHELLS[agent]
    return name, {field: command} | ({} if agent == "codex" else {"description": "a step"})


def write(agent, path):
    return {
        "claude": ("Write", {"file_path": str(path), "content": "x"}),
        "codex": ("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n"),
        "gemini": ("write_file", {"file_path": str(path), "content": "x"}),
        "copilot": ("create", {"path": str(path), "file_text": "x"}),
    }[agent]


def converse(machine, agent, *calls):
    """What the model was told by the end, and the files that came to be."""
    with model.serving(calls) as (url, requests):
        environment = machine.environment | {
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], url),
            **dict.fromkeys(["ANTHROPIC_API_KEY", "GEMINI_API_KEY"], "mock"),
            **dict.fromkeys(["GEMINI_CLI_TRUST_WORKSPACE", "COPILOT_OFFLINE"], "true"),
            **dict.fromkeys(["IS_SANDBOX", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"], "1"),
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }
        done = subprocess.run(
            COMMANDS[agent].format(url=url).split(),
            env=environment,
            cwd=machine.workspace,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=80,
        )
    assert len(requests) > len(calls), done.stdout + done.stderr
    return json.dumps(requests[-1]), {path.name for path in machine.workspace.glob("[a-z]*")}


def install(machine, *arguments):
    done = machine.cli("install", *arguments)
    assert done.returncode == 0, done.stderr


def test_allow_and_deny(machine, agent):
    install(machine, agent)
    told, made = converse(
        machine,
        agent,
        *(shell(agent, f"touch {name}") for name in ("touched", "banned-1")),
        *(write(agent, machine.workspace / name) for name in ("written", "banned-2")),
    )
    assert made == {"touched", "written"}
    assert told.count("Off limits") >= 2
    assert len(machine.approver.list_sessions()) == 1


def test_an_ask_does_not_run_with_nobody_there(machine, agent):
    install(machine, agent, "--mode", "manual")
    assert not converse(machine, agent, shell(agent, "touch asked"))[1]


def test_a_failure_refuses(machine, agent):
    install(machine, agent)
    machine.policy('version = 1\nmodes = ["plan"]\n')
    told, made = converse(machine, agent, shell(agent, "touch failed"))
    assert not made
    assert "Ecluse refused this call" in told or "hook exited with code 2" in told


def test_sandbox(machine, agent):
    install(machine, agent, "--sandbox")
    run = (MCP_RUN[agent], {"command": "python3 -c 'print(1)' > inside"})
    told, made = converse(machine, agent, shell(agent, "touch outside"), run)
    assert "built-in shell is off" in told
    assert made == {"inside"}
