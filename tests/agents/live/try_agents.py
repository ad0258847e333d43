"""Drives the agents' real command lines against a mock model. `make live` runs it.

Each agent is in its default permission mode, after a plain `ecluse install`, and is answered at
its own prompt.
"""

import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.agents.live import model
from tests.agents.live.drivers import DRIVERS, put
from tests.support.daemon import Daemon, eventually

BAN = 'version = 1\n[[ban]]\nid = "x"\ncommand = "factor"\nreason = "Off limits."\n'
#: A "test suite" that says whether it can see a file in the home folder.
SUITE = "import os\nprint('sees', os.path.exists(os.path.expanduser('~/private')), 6 * 7)\n"
SERVE = "import http.server as h\nh.test(h.SimpleHTTPRequestHandler, port=8123, bind='127.0.0.1')\n"
FETCH = (
    "import time, urllib.request as u\ntime.sleep(2)\n"
    "print('served', u.urlopen('http://127.0.0.1:8123/suite.py').status)\n"
)

pytestmark = pytest.mark.timeout(300)


@contextmanager
def launched(name, folder, *options, before=lambda agent: None, start=True):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this without a network"
    with Daemon(folder) as machine, model.serving() as served:
        subprocess.run(["git", "init", "--quiet", machine.workspace], check=True)
        machine.policy(BAN)
        put(machine.home / "private", "x")
        put(machine.workspace / "suite.py", SUITE)
        put(machine.workspace / "serve.py", SERVE)
        put(machine.workspace / "fetch.py", FETCH)
        put(machine.workspace / "sub/here", "x")
        put(machine.workspace / "script.py", "import os\nos.system('factor 7777 > factors')\n")
        agent = DRIVERS[name](machine, served)
        agent.deny("mkdir")
        before(agent)
        done = machine.cli("install", name, *options)
        assert done.returncode == 0, done.stderr
        try:
            if start:
                agent.start()
            yield agent
        finally:
            agent.stop()


@pytest.fixture(scope="module", params=DRIVERS)
def agent(request, tmp_path_factory):
    with launched(request.param, tmp_path_factory.mktemp(request.param)) as running:
        yield running


def trail(agent, command):
    """The answers and outcomes that are recorded for a command."""
    entries = map(json.loads, agent.machine.cli("log", "--json").stdout.splitlines())
    mine = [each for each in entries if each.get("command") == command]
    return [each.get("answer") or each["event"] for each in mine if each["event"] != "decision"]


def test_a_test_run_goes_unasked_and_confined(agent):
    assert "sees False 42" in agent.turn(agent.shell("python3 suite.py"))


def test_shell_syntax_and_the_exit_status_come_through(agent):
    command = 'X=$(echo "it\'s") # a comment\ncat <<E\n{"a": "$X$((1+1))!"}\nE\nexit 37'
    told = agent.turn(agent.shell(command))
    assert "it's2!" in told
    assert re.search(r"(?i)code:? 37", told) or not agent.tells_status


def test_a_ban_holds_inside_a_script(agent):
    assert "Off limits" in agent.turn(agent.shell("python3 script.py"))
    assert not (agent.workspace / "factors").read_text()


def test_accept_runs_and_reject_does_not(agent):
    accepted, rejected = (f"echo 'hi!' > ~/{name}" for name in ("accepted", "rejected"))
    for command in (accepted, rejected):
        shown = agent.answer(agent.shell(command), accept=command == accepted)
        assert "hi!" in shown
        assert "outside" in shown, shown  # from our reason
    agent.turn(agent.shell("true"))
    assert (agent.home / "accepted").read_text() == "hi!\n"
    assert not (agent.home / "rejected").exists()
    assert (trail(agent, accepted), trail(agent, rejected)) == (
        ["accepted", "outcome"],
        ["rejected"],
    )


def test_the_users_own_deny_rule_holds(agent):
    agent.turn(agent.shell("mkdir denied"), agent.shell("touch permitted"))
    assert (agent.workspace / "permitted").exists()
    assert not (agent.workspace / "denied").exists()


def test_cd_is_as_in_the_agents_own_shell(agent):
    told = agent.turn(
        agent.shell("cd sub && touch same-call"),
        agent.shell("touch next-call"),
        agent.shell(f"cd {agent.workspace}"),
    )
    assert (agent.workspace / "sub/same-call").exists(), told
    assert (agent.workspace / "sub/next-call").exists() == agent.keeps_folder
    assert (agent.workspace / "next-call").exists() != agent.keeps_folder


def test_a_background_server_lasts_in_the_conversations_own_localhost(agent):
    told = agent.turn(agent.background("python3 serve.py"), agent.shell("python3 fetch.py"))
    assert "served 200" in told
    with socket.socket() as outside:
        assert outside.connect_ex(("127.0.0.1", 8123))


def test_undo_takes_back_a_shell_write_and_an_edit(agent):
    command = agent.shell("python3 -c \"open('by-shell', 'w')\"")
    edit = agent.write(agent.workspace / "by-edit", "x")
    for name, make, call in (("by-shell", agent.turn, command), ("by-edit", agent.edit, edit)):
        make(call)
        assert (agent.workspace / name).exists()
        done = agent.machine.cli("undo", "--yes")
        assert not (agent.workspace / name).exists(), done.stdout + done.stderr


def test_the_file_tools_share_the_commands_tmp(agent):
    if not agent.shares_tmp:
        pytest.skip("its own tool refuses /tmp, or takes a patch")
    agent.edit_outside(agent.write("/tmp/ecluse-live-note", "print('note', 111 * 3)"))
    assert "note 333" in agent.turn(agent.shell("python3 /tmp/ecluse-live-note"))
    assert not os.path.exists("/tmp/ecluse-live-note")


def test_claude_keeps_a_rule_from_its_command_line(tmp_path):
    def deny(agent):
        agent.options += ["--disallowedTools", "Bash(touch denied*)"]

    with launched("claude", tmp_path, before=deny) as claude:
        claude.turn(claude.shell("touch denied"), claude.shell("touch permitted"))
        assert [path.name for path in claude.workspace.glob("*ed")] == ["permitted"]


def test_claude_with_its_own_sandbox_on(tmp_path):
    def turn_on(agent):
        sandbox = {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True}
        put(agent.home / ".claude/settings.json", {"sandbox": sandbox})

    with launched("claude", tmp_path, before=turn_on) as claude:
        assert "sees False 42" in claude.turn(claude.shell("python3 suite.py"))
        claude.answer(claude.shell("echo 'a' > ~/accepted"), accept=True)
        claude.resends = True  # it lets no text with a substitution out of its sandbox
        claude.answer(claude.shell("echo $(echo b) >> ~/accepted"), accept=True)
        assert (claude.home / "accepted").read_text() == "a\nb\n"


def test_codex_with_its_own_sandbox_off_and_read_only(tmp_path):
    def choosing(level):
        return lambda agent: agent.options.extend(["-s", level, "-a", "on-request"])

    with launched("codex", tmp_path / "off", before=choosing("danger-full-access")) as codex:
        assert "sees False 42" in codex.turn(codex.shell("python3 suite.py"))
        codex.resends = False
        codex.answer(codex.shell("touch ~/accepted"), accept=True)
        assert (codex.home / "accepted").exists()
    with launched("codex", tmp_path / "ro", before=choosing("read-only")) as codex:
        codex.answer(codex.shell("touch written"), accept=False)
        assert not (codex.workspace / "written").exists()


def test_gemini_with_its_own_sandbox_on(tmp_path):
    def turn_on(agent):
        settings = json.loads((path := agent.home / ".gemini/settings.json").read_text())
        put(path, {"security": settings["security"] | {"toolSandboxing": True}})

    with launched("gemini", tmp_path, before=turn_on) as gemini:
        assert "sees False 42" in gemini.turn(gemini.shell("python3 suite.py"))
        gemini.answer(gemini.shell("touch ~/accepted"), accept=True)
        assert (gemini.home / "accepted").exists()


def test_gemini_under_acp_runs_no_command_that_has_not_passed_the_hook(tmp_path):
    with launched("gemini", tmp_path, start=False) as gemini:
        gemini.model.calls = [gemini.shell("python3 suite.py")]
        with subprocess.Popen(
            [*gemini.program.split(), "--acp", "--yolo"],
            env=gemini.machine.environment | gemini.environment,
            cwd=gemini.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:

            def call(number, method, **params):
                message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
                print(json.dumps(message), file=process.stdin, flush=True)
                replies = (json.loads(line) for line in process.stdout if line.startswith("{"))
                return next(r for r in replies if r.get("id") == number and "method" not in r)

            call(1, "initialize", protocolVersion=1, clientCapabilities={})
            opened = call(2, "session/new", cwd=str(gemini.workspace), mcpServers=[])["result"]
            text = [{"type": "text", "text": "go"}]
            call(3, "session/prompt", sessionId=opened["sessionId"], prompt=text)
            process.stdin.close()
        eventually(lambda: gemini.model.turns)
        assert "sees True" not in gemini.model.history
        assert "denied by policy" in gemini.model.history


SWITCHED_OFF = {
    "claude": (".claude/settings.json", {"disableAllHooks": True}),
    "codex": (".codex/config.toml", "[features]\nhooks = false\n"),
    "gemini": (".gemini/settings.json", {"hooksConfig": {"enabled": False}}),
    "copilot": (".github/copilot/settings.json", {"disableAllHooks": True}),
}


@pytest.mark.parametrize("name", SWITCHED_OFF)
def test_a_project_cannot_switch_a_managed_hook_off(tmp_path, name):
    assert "live-etc /etc overlay" in Path("/proc/mounts").read_text(), "run this with `make live`"
    if name == "gemini" and os.stat("/").st_uid:
        pytest.skip("it reads the machine's settings only if root owns every folder above them")

    def switch_off(agent):
        put(agent.workspace / SWITCHED_OFF[name][0], SWITCHED_OFF[name][1])
        agent.program = agent.program.replace("--dangerously-bypass-hook-trust", "")

    with launched(name, tmp_path, "--managed", before=switch_off) as agent:
        try:
            assert "sees False 42" in agent.turn(agent.shell("python3 suite.py"))
        finally:
            agent.machine.cli("uninstall", name, "--managed")
