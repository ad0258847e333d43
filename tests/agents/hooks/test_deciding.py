import json
import subprocess

import pytest

from tests.support.hooks import SPEAKERS, hook, refusal

CLAUDE, CODEX, CURSOR = SPEAKERS["claude"], SPEAKERS["codex"], SPEAKERS["cursor"]


def decision(daemon, payload, *options, speaker=CLAUDE, mode="auto", **environment):
    done = hook(daemon, [speaker.agent, "--mode", mode, *options], payload, **environment)
    return speaker.heard(done)[0]


def test_a_payload_can_tighten_the_mode_but_not_loosen_it(daemon):
    edit = CLAUDE.write(daemon.workspace, "a")
    assert decision(daemon, edit | {"permission_mode": "plan"}) == "deny"
    assert decision(daemon, edit | {"permission_mode": "default"}) == "allow"
    loose = edit | {"permission_mode": "bypassPermissions", "mode": "skip"}
    assert decision(daemon, loose, mode="manual") == "ask"


def test_no_sandbox_is_assumed(daemon):
    tests = CLAUDE.shell(daemon.workspace, "pytest")
    assert decision(daemon, tests, mode="contained") == "ask"
    assert decision(daemon, tests, "--profile", "python") == "allow"
    (daemon.workspace / ".env").write_text("A=1\n")
    assert decision(daemon, CLAUDE.call(daemon.workspace, "Grep", {"pattern": "A"})) == "ask"


@pytest.mark.parametrize(
    ("tool", "glob", "expected"),
    [
        ("Grep", "", "allow"),
        ("Grep", "src/**/*.{ts,tsx}", "allow"),
        ("Grep", "*", "ask"),
        ("Grep", "*.{ts,env}", "ask"),
        ("Grep", "*.ts .env", "ask"),
        ("grep_search", "", "ask"),
    ],
)
def test_a_search_asks_only_if_it_would_read_a_secret(daemon, tool, glob, expected):
    subprocess.run(["git", "init", "-q", daemon.workspace], check=True)
    (daemon.workspace / ".gitignore").write_text(".env\n")
    (daemon.workspace / ".env").write_text("A=1\n")
    search = CLAUDE.call(daemon.workspace, tool, {"pattern": "A", "glob": glob})
    assert decision(daemon, search) == expected


def test_a_model_cannot_move_the_workspace(daemon, tmp_path):
    other, here = tmp_path / "other", str(daemon.workspace)
    other.mkdir()
    edit = CLAUDE.shell(other, "touch a")
    assert decision(daemon, edit, CLAUDE_PROJECT_DIR=here) == "ask"
    assert decision(daemon, edit, "--project", ".") == "ask"
    assert decision(daemon, CLAUDE.shell(here, "touch a")) == "allow"
    assert decision(daemon, edit) == decision(daemon, CLAUDE.write(other, "a")) == "ask"
    assert decision(daemon, edit | {"session_id": "another"}) == "allow"


def test_the_home_folder_is_no_workspace(daemon):
    done = hook(daemon, ["claude"], CLAUDE.shell(daemon.home, "ls"))
    assert "Start the agent in a project" in refusal(done)


@pytest.mark.parametrize(
    ("name", "tool", "arguments", "expected"),
    [
        ("gemini", "run_shell_command", {"command": "touch a", "dir_path": ".git"}, "ask"),
        ("gemini", "run_shell_command", {"command": "rm -r ./*", "dir_path": "/usr"}, "deny"),
        ("gemini", "read_file", {"file_path": "%2Eenv"}, "ask"),
        ("gemini", "replace", {"file_path": "a", "old_string": "a", "new_string": "b"}, "allow"),
        ("gemini", "list_directory", {"dir_path": "/etc"}, "ask"),
        ("claude", "NotebookEdit", {"notebook_path": "/srv/a.ipynb", "new_source": ""}, "ask"),
        ("claude", "Glob", {"pattern": "src/**/*.py"}, "allow"),
        ("claude", "Glob", {"pattern": "/etc/*"}, "ask"),
        ("claude", "Monitor", {"command": "reboot"}, "deny"),
        ("claude", "PowerShell", {"command": "ls"}, "ask"),
        ("claude", "TodoWrite", {"todos": []}, None),
        ("copilot", "bash", '{"command": "reboot"}', "deny"),
        ("copilot", "apply_patch", "*** Begin Patch\r\n  *** Delete File: .env \r\n", "ask"),
        ("copilot", "create", {"file_path": "a", "path": ".git/hooks/pre-commit"}, "ask"),
        ("copilot", "grep", {"pattern": "a", "paths": [".", "/etc/hostname"]}, "ask"),
        ("vscode", "apply_patch", {"input": "*** Update File: a\n*** Move to: /srv/a"}, "ask"),
        ("vscode", "multi_replace_string_in_file", {"replacements": [{"filePath": ".env"}]}, "ask"),
    ],
)
def test_tools(daemon, name, tool, arguments, expected):
    speaker = SPEAKERS[name]
    payload = speaker.call(daemon.workspace, tool, arguments)
    assert decision(daemon, payload, speaker=speaker) == expected


@pytest.mark.parametrize("agent", ["cursor", "claude"])
def test_cursors_own_events_also_through_claude_codes_settings(daemon, agent):
    def permission(event, **fields):
        common = {"cursor_version": "2", "workspace_roots": [str(daemon.workspace)]}
        payload = common | {"conversation_id": "c", "hook_event_name": event} | fields
        return CURSOR.heard(hook(daemon, [agent, "--mode", "auto"], payload))[0]

    assert permission("beforeShellExecution", command="git push", cwd="") == "ask"
    assert permission("beforeShellExecution", command="ls", cwd="") == "allow"
    assert permission("beforeReadFile", file_path=f"{daemon.workspace}/.env") == "deny"


def test_the_approver_sees_a_patch_as_a_diff_unless_another_file_dooms_it(daemon):
    (daemon.workspace / "a.py").write_text("one\ntwo\n")
    update = "*** Begin Patch\n*** Update File: a.py\n@@\n one\n-two\n+three\n"
    doomed = f"{update}*** Delete File: {daemon.config}/policy.toml\n"
    with daemon.answering() as seen:
        for patch, expected in ((doomed, "deny"), (update, "allow")):
            payload = CODEX.call(daemon.workspace, "apply_patch", {"command": patch})
            assert decision(daemon, payload, speaker=CODEX, mode="manual") == expected
    (request,) = seen
    assert "-two\n+three" in request.diffs[0].text


def test_only_rules_speak_of_other_tools_and_of_the_agents_own_plans(daemon):
    plans = daemon.home / ".claude/plans"
    plans.mkdir(parents=True)
    (plans / "link.md").symlink_to(daemon.home / ".bashrc")
    planning = {"permission_mode": "plan"}
    assert decision(daemon, CLAUDE.write(daemon.workspace, plans / "a.md") | planning) is None
    assert decision(daemon, CLAUDE.write(daemon.workspace, plans / "link.md") | planning) == "deny"
    call = CLAUDE.call(daemon.workspace, "mcp__db__drop", {})
    assert decision(daemon, call) is None
    daemon.organisation('version = 1\n[[ban]]\nid = "db"\ntool = "mcp__db__*"\nreason = "No."\n')
    assert decision(daemon, call) == "deny"
    assert decision(daemon, call, ECLUSE_ORG_POLICY=str(daemon.workspace / "absent")) == "deny"


def test_with_sandbox_the_shell_is_turned_away_to_the_mcp_server(daemon):
    done = hook(daemon, ["claude", "--sandbox"], CLAUDE.shell(daemon.workspace, "ls turned-away"))
    verdict, reason = CLAUDE.heard(done)
    assert verdict == "deny"
    assert "MCP server" in reason
    assert "ls turned-away" in daemon.cli("log").stdout
    run = CLAUDE.call(daemon.workspace, "mcp__ecluse__run", {"command": "ls"})
    assert decision(daemon, run, "--sandbox") == "allow"


@pytest.mark.parametrize(
    ("tool", "command", "expected"),
    [
        ("run", "ls", "allow"),
        ("run", "touch a", "deny"),
        ("edit_file", "", "deny"),
        ("check", "", "allow"),
    ],
)
def test_the_agents_plan_mode_reaches_the_mcp_tools(daemon, tool, command, expected):
    call = CLAUDE.call(daemon.workspace, f"mcp__ecluse__{tool}", {"command": command})
    assert decision(daemon, call | {"permission_mode": "plan"}, "--sandbox") == expected


def test_a_secret_stays_out_of_answers_and_a_closed_session_is_replaced(daemon):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "a1B2c3"
    payload = CLAUDE.shell(daemon.workspace, f"cat /srv/{token}")
    for _ in range(2):
        done = hook(daemon, ["claude"], json.dumps(payload))
        assert CLAUDE.heard(done)[0] == "ask"
        assert token not in done.stdout
        (session,) = daemon.approver.list_sessions()
        daemon.agent.close_session(session.id)


def test_a_ban_under_another_configuration_folder_is_not_lost(daemon, tmp_path):
    (tmp_path / "config/ecluse").mkdir(parents=True)
    ban = 'version = 1\n[[ban]]\nid = "x"\ncommand = "ls"\nreason = "No."\n'
    (tmp_path / "config/ecluse/policy.toml").write_text(ban)
    payload = CLAUDE.shell(daemon.workspace, "ls")
    assert decision(daemon, payload) == "allow"
    done = hook(daemon, ["claude"], payload, XDG_CONFIG_HOME=str(tmp_path / "config"))
    assert CLAUDE.heard(done)[0] == "deny"
