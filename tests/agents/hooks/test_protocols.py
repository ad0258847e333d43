"""Every agent's payloads, through the real hook and daemon."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.daemon import eventually
from tests.support.hooks import HOOK, SPEAKERS, hook, refusal

every_agent = pytest.mark.parametrize("speaker", SPEAKERS.values(), ids=SPEAKERS)
holding_agents = pytest.mark.parametrize("speaker", [SPEAKERS["codex"], SPEAKERS["cursor"]])


def answer(daemon, speaker, payload, *options):
    return speaker.heard(hook(daemon, [speaker.agent, "--mode", "auto", *options], payload))


@every_agent
def test_reads_and_edits_in_the_workspace_are_allowed_in_one_session(daemon, speaker):
    here = daemon.workspace
    calls = [speaker.shell(here, "ls"), speaker.read(here, "a"), speaker.write(here, here / "a")]
    assert [answer(daemon, speaker, call)[0] for call in calls] == ["allow"] * 3
    assert not (here / "a").exists()
    (session,) = daemon.approver.list_sessions()
    assert (session.client, session.workspace) == (speaker.agent, str(here))


@every_agent
def test_bans_are_denied(daemon, speaker):
    here = daemon.workspace
    for call in (speaker.shell(here, "reboot"), speaker.write(here, daemon.config / "policy.toml")):
        decision, reason = answer(daemon, speaker, call)
        assert decision == "deny"
        assert "system" in reason


@every_agent
def test_the_agent_asks_if_it_can_and_else_is_told_how_to_attach_an_approver(daemon, speaker):
    here = daemon.workspace
    for call in (speaker.shell(here, "git push"), speaker.read(here, here / ".env")):
        decision, reason = answer(daemon, speaker, call)
        assert decision == ("ask" if speaker.can_ask else "deny")
        assert ("ecluse approve" in reason) != speaker.can_ask


@holding_agents
@pytest.mark.parametrize(("accept", "expected"), [(True, "allow"), (False, "deny")])
def test_a_held_hook_follows_the_approver(daemon, speaker, accept, expected):
    with daemon.answering(accept, "Tomorrow.") as seen:
        decision, reason = answer(daemon, speaker, speaker.shell(daemon.workspace, "git push"))
    assert (decision, [each.command for each in seen]) == (expected, ["git push"])
    assert accept or "Tomorrow." in reason


@pytest.fixture
def silent_approver(daemon):
    with ThreadPoolExecutor() as pool, type(daemon.approver)(daemon.approver_socket) as client:
        pool.submit(list, client.watch_requests())
        eventually(lambda: daemon.approver.get_status().approvers)
        yield
    eventually(lambda: not daemon.approver.get_status().approvers)


@holding_agents
def test_a_held_hook_denies_before_the_agents_timeout(daemon, speaker, silent_approver):
    payload = speaker.shell(daemon.workspace, "git push")
    decision, reason = answer(daemon, speaker, payload, "--timeout", "2")
    assert decision == "deny"
    assert "in time" in reason


def test_a_headless_gemini_is_held_since_it_would_wait_for_ever(daemon, tmp_path):
    gemini = SPEAKERS["gemini"]
    (tmp_path / "gemini").write_text(f"{HOOK} gemini; exit")
    done = subprocess.run(
        ["sh", tmp_path / "gemini", "-p", "go"],
        input=json.dumps(gemini.shell(daemon.workspace, "git push")),
        env=daemon.environment,
        capture_output=True,
        text=True,
    )
    decision, reason = gemini.heard(done)
    assert decision == "deny"
    assert "ecluse approve" in reason


def test_a_hook_that_is_killed_withdraws_its_request(daemon, silent_approver):
    payload = json.dumps(SPEAKERS["codex"].shell(daemon.workspace, "git push")).encode()
    with subprocess.Popen([HOOK, "codex"], stdin=subprocess.PIPE, env=daemon.environment) as held:
        held.stdin.write(payload)
        held.stdin.close()
        assert daemon.request().command == "git push"
        held.kill()
    eventually(lambda: not daemon.approver.list_requests(), seconds=5)


@every_agent
def test_a_daemon_that_hangs_is_a_refusal(daemon, speaker):
    impatient = f"from ecluse.agents import relay; relay.PATIENCE = .2; exec(open({HOOK!r}).read())"
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        done = subprocess.run(
            [sys.executable, "-c", impatient, speaker.agent],
            input=json.dumps(speaker.shell(daemon.workspace, "ls")),
            env=daemon.environment,
            capture_output=True,
            text=True,
        )
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert "in time" in refusal(done)


@every_agent
def test_malformed_input_is_a_refusal(daemon, speaker):
    here, shell = daemon.workspace, speaker.tools[0]
    payloads = [
        *("", "{", "[]", "{}", '{"a":' * 5000),
        *(speaker.call(here, shell, each) for each in (None, {}, {"command": ["ls"]})),
        speaker.call(here, speaker.tools[2], {}),
        speaker.shell(here, "ls", hook_event_name="PostToolUse"),
        speaker.read(here, "a\0b"),
    ]
    for payload in payloads:
        assert "Ecluse failed" not in refusal(hook(daemon, [speaker.agent], payload))


@every_agent
def test_a_daemon_that_cannot_start_is_a_refusal(machine, speaker):
    (machine.folder / "run/ecluse").touch()
    done = hook(machine, [speaker.agent], speaker.shell(machine.workspace, "ls"))
    assert "did not start" in refusal(done)


def test_hooks_start_the_daemon_if_none_runs(machine):
    def ask(speaker):
        return answer(machine, speaker, speaker.shell(machine.workspace, "ls"))[0]

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(ask, SPEAKERS.values())) == {"allow"}
    log = [json.loads(line) for line in machine.cli("log", "--json").stdout.splitlines()]
    assert sum("ls" in str(entry) and "allow" in str(entry) for entry in log) == len(SPEAKERS)


def test_bad_arguments_oversized_input_and_a_broken_installation_are_refusals(daemon, tmp_path):
    payload = SPEAKERS["claude"].shell(daemon.workspace, "ls")
    assert "Usage" in refusal(hook(daemon, ["clod"], payload))
    assert "three answers" in refusal(hook(daemon, ["claude", "--mode", "skip"], payload))
    assert "32 MiB" in refusal(hook(daemon, ["claude"], " " * (33 << 20)))
    (tmp_path / "ecluse.py").write_text("raise SystemExit(0)")
    refusal(hook(daemon, ["claude"], payload, PYTHONPATH=str(tmp_path)))


def test_the_client_imports_nothing_slow():
    probe = "import sys; a = {*sys.modules}; import ecluse.agents.relay; print(*{*sys.modules} - a)"
    imported = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert {name for name in imported if not name.startswith("ecluse")} <= {"_socket"}
