"""Tickets fail closed, and the trail has each question's answer and outcome."""

import json
import shlex
import signal
import subprocess
import unicodedata

import pytest

from ecluse.agents.shell.client import SEND_AGAIN
from ecluse.cli.daemon.serve import _IDLE_SECONDS
from tests.support.daemon import Daemon
from tests.support.hooks import HOOK
from tests.support.shells import AgentShell

ASKED = "echo x >> ~/asked"


@pytest.fixture
def shell(daemon):
    (daemon.home / "asked").unlink(missing_ok=True)
    return AgentShell(daemon)


def runs(daemon):
    path = daemon.home / "asked"
    return path.read_text().count("x") if path.exists() else 0


@pytest.mark.parametrize("agent", ["claude", "gemini", "copilot"])
def test_a_rewrite_never_comes_with_an_allow(daemon, agent):
    answer = AgentShell(daemon, agent).judge("make")
    assert (answer["decision"], " run " in answer["input"]["command"]) == (None, True)


def test_a_ticket_is_good_once_and_only_as_it_was_given(daemon, shell):
    text = shell.rewritten(ASKED)
    client, _, ticket, _ = text.split(" ", 3)
    changed = [
        text.replace(" ask ", " run "),
        f"{client} ask {ticket} ls",
        f"{client} ask {ticket}",
    ]
    for other in (*changed, text.replace(ticket, "0" * len(ticket)), client):
        assert shell.execute(other)[0] == 126
    assert [shell.execute(text)[0] for _ in range(2)] == [0, 126]
    assert runs(daemon) == 1
    assert shell.trail(ASKED) == ["accepted", "outcome"]


def test_after_a_rejection_the_model_gets_nothing_from_the_ticket(daemon, shell):
    copied, forgotten = shell.rewritten(ASKED), shell.rewritten(ASKED)
    assert shell.judge(copied)["decision"] == "deny"
    assert shell.judge(f"{shell.client} run 1234 ls")["decision"] == "deny"
    # The client itself can be copied into the sandbox, but the daemon cannot be reached from there.
    (daemon.workspace / "call").write_text(forgotten.replace(str(shell.client), "sh ./copy"))
    (daemon.workspace / "copy").write_text(shell.client.read_text())
    (daemon.workspace / "t.py").write_text("import os\nexit(os.system(open('call').read()) >> 8)")
    assert shell.run("python3 t.py")[0] != 0
    shell.judge("", "--event", "turn")
    assert [shell.execute(text)[0] for text in (copied, forgotten)] == [126, 126]
    assert runs(daemon) == 0
    assert shell.trail(ASKED) == ["withdrawn", "rejected"]


def test_a_ticket_ends_with_its_session_and_is_tied_to_its_folder(daemon, shell):
    assert "judged for the folder" in shell.execute(f"cd / && {shell.rewritten('ls')}")[2]
    text = shell.rewritten("ls")
    daemon.agent.close_session(daemon.approver.list_sessions()[0].id)
    assert shell.execute(text)[0] == 126


def test_a_command_that_means_something_else_by_then_is_asked_about(daemon, shell):
    text = shell.rewritten("echo x >> notes")
    (daemon.workspace / "notes").symlink_to(daemon.home / "asked")
    status, _, errors = shell.execute(text)
    assert (status, runs(daemon), "Send the same command again" in errors) == (126, 0, True)
    assert shell.judge("echo x >> notes")["decision"] == "ask"


def test_an_agent_that_drops_a_rewrite_is_from_then_on_judged_without_the_sandbox(shell):
    shell.rewritten("python3 t.py")
    shell.judge("python3 t.py", "--event", "done")
    answer = shell.judge("python3 t.py")
    assert (answer["decision"], answer["input"]) == ("ask", None)


def test_another_agent_that_loads_these_hooks_gets_no_rewrite(shell):
    answer = shell.call("run_in_terminal", {"command": "python3 t.py"})
    assert (answer["decision"], answer["input"]) == ("ask", None)


def test_codex_must_say_that_it_asks(daemon, shell):
    codex = AgentShell(daemon, "codex")
    assert "ecluse approve" in codex.execute(codex.rewritten(ASKED))[2]
    assert codex.judge(ASKED, permission_mode="bypassPermissions")["decision"] == "deny"
    assert runs(daemon) == 0
    text = codex.rewritten(ASKED)
    assert "outside" in text
    codex.judge(text, "--event", "prompt")
    assert (codex.execute(text)[0], runs(daemon)) == (0, 1)


def test_what_was_accepted_inside_the_agents_sandbox_runs_once_when_it_is_sent_again(daemon, shell):
    codex = AgentShell(daemon, "codex")
    text = codex.rewritten(ASKED)
    codex.judge(text, "--event", "prompt")
    codex.judge(text, "--event", "done", tool_response=SEND_AGAIN)
    assert " ask " in codex.rewritten(f"{ASKED}2")
    assert (codex.run(ASKED)[0], runs(daemon)) == (0, 1)
    assert " ask " in codex.rewritten(ASKED)


def test_copilot_is_asked_through_the_approver_and_let_run_only_our_call(daemon, shell):
    copilot = AgentShell(daemon, "copilot")
    assert copilot.judge(ASKED)["decision"] == "deny"
    with daemon.answering():
        text = copilot.rewritten(ASKED)
    permits = [copilot.judge(each, "--event", "prompt") for each in (text, f"{text};id", ASKED)]
    assert [each["decision"] for each in permits] == ["allow", None, None]
    assert (copilot.execute(text)[0], runs(daemon)) == (0, 1)
    assert copilot.judge(text)["decision"] == "deny"  # an imitation is the plain command, anew
    assert copilot.run(f"{copilot.client} run 1234 'echo plain'")[1] == "plain\n"


def test_a_report_never_blocks_the_agent(machine):
    assert AgentShell(machine).judge("", "--event", "turn")["decision"] is None
    assert not (machine.state / "daemon.log").exists()


def edit(shell, name, event):
    arguments = {"file_path": str(shell.daemon.workspace / name), "content": "new"}
    decision = shell.call("Write", arguments)["decision"]
    (shell.daemon.workspace / name).write_text("new")
    shell.call("Write", arguments, "--event", event)
    return decision


def test_an_accepted_edit_is_undone(daemon, shell):
    assert edit(shell, ".mcp.json", "done") == "ask"
    assert shell.trail("Write .mcp.json") == ["accepted", "outcome"]
    assert daemon.cli("undo", "--yes").returncode == 0
    assert not (daemon.workspace / ".mcp.json").exists()


@pytest.mark.parametrize("event", ["turn", "failed"])
def test_the_persons_own_change_is_not_taken_for_an_edit_that_was_not_made(daemon, shell, event):
    edit(shell, ".mcp.json", event)
    (session,) = daemon.approver.list_sessions()
    daemon.agent.close_session(session.id)
    daemon.cli("undo", "--yes")
    assert (daemon.workspace / ".mcp.json").read_text() == "new"


def test_a_patch_of_several_files_is_undone_as_one(daemon):
    codex = AgentShell(daemon, "codex")
    patch = {"command": "*** Add File: a\n+1\n*** Add File: b\n+2\n"}
    codex.call("apply_patch", patch)
    for name in "ab":
        (daemon.workspace / name).touch()
    codex.call("apply_patch", patch, "--event", "done")
    daemon.cli("undo", "--yes")
    assert not list(daemon.workspace.glob("[ab]"))


def test_an_edit_that_follows_a_rejected_one_does_not_claim_what_came_between(daemon, shell):
    path = daemon.workspace / ".mcp.json"
    shell.call("Write", {"file_path": str(path), "content": "new"})
    path.write_text("the person's")
    edit(shell, ".mcp.json", "done")
    daemon.cli("undo", "--yes")
    assert path.read_text() == "the person's"


def test_the_person_is_told_when_another_hooks_rewrite_has_won(shell):
    shell.rewritten("python3 t.py", tool_use_id="1")
    assert not shell.judge("ls", "--event", "done", tool_use_id="2")["reason"]
    told = shell.judge("time python3 t.py", "--event", "done", tool_use_id="1")["reason"]
    assert "outside the sandbox" in told
    assert shell.judge("python3 t.py")["decision"] == "ask"


def test_every_call_shows_its_command_readably(shell):
    shown = unicodedata.normalize("NFKC", shlex.split(shell.rewritten("echo 'a' > b && ls $X"))[3])
    assert shown == "echo 'a' > b && ls $X"
    asked = shell.rewritten("echo 'a' \"$X\" \u2019 > ~/b")
    assert asked.endswith(" 'echo \u2019a\u2019 \"$X\" \\u2019 > ~/b'")


def test_an_outdated_daemon_stays_for_a_question_that_is_still_open(tmp_path):
    with Daemon(tmp_path) as daemon:
        shell = AgentShell(daemon)
        text = shell.rewritten(ASKED)
        daemon.process.send_signal(signal.SIGUSR1)
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(3 * _IDLE_SECONDS)
        assert (shell.execute(text)[0], runs(daemon)) == (0, 1)
        assert daemon.process.wait(30) == 0


def test_opencode_is_not_left_to_ask_when_it_would_answer_by_itself(daemon, shell, tmp_path):
    opencode = AgentShell(daemon, "opencode")
    (tmp_path / "opencode").write_text(f"{shlex.join([HOOK, *opencode.options])}; exit")
    payload = json.dumps(opencode.speaker.shell(daemon.workspace, ASKED, permission_mode="default"))
    plain, automatic = (
        json.loads(opencode.execute(f"sh {tmp_path}/opencode {option}", payload)[1])
        for option in ("", "--auto")
    )
    assert " ask " in plain["input"]["command"]
    assert (automatic["decision"], "ecluse approve" in automatic["reason"]) == ("deny", True)
