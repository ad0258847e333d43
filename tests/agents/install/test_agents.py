import json
import os
import stat
import tomllib

import pytest
from click.testing import CliRunner

from ecluse.cli.main import main

SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/hooks.json",
    "copilot": ".copilot/hooks/ecluse.json",
    "opencode": "config/opencode/plugins/ecluse.js",
    "pi": ".pi/agent/extensions/ecluse.js",
}
THEIRS = {"type": "command", "command": "lint-hook"}
USED = {"model": "é", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}]}}


@pytest.fixture
def home(daemon, tmp_path, monkeypatch):
    """A new home, whose hooks reach the shared daemon."""
    for name, value in (daemon.environment | {"HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home/config"))
    for (
        name
    ) in "CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME COPILOT_HOME PI_CODING_AGENT_DIR".split():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(daemon.workspace)
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def ecluse(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


@pytest.mark.parametrize("agent", SETTINGS)
def test_install_is_idempotent_and_uninstall_takes_it_all_out(home, agent):
    options = ["--mcp"] * (agent not in ("opencode", "pi"))
    assert "ecluse-hook" in ecluse("install", agent, *options, "--dry-run")
    assert not contents(home)
    wraps = agent != "cursor"
    assert ecluse("install", agent, *options).count("Self-test passed") == 2 + wraps
    first = contents(home)
    assert f"ecluse-hook {agent} ".encode() in first[home / SETTINGS[agent]]
    assert (b"--mode contained" in first[home / SETTINGS[agent]]) == wraps
    assert not options or any(b'"contained"' in data for data in first.values())
    assert "Nothing to change" in ecluse("install", agent, *options)
    listed = {each["agent"]: each for each in json.loads(ecluse("install", "--list", "--json"))}
    assert [name for name in listed if listed[name]["installed"]] == [agent]
    assert listed[agent]["sandboxed"] == wraps
    ecluse("uninstall", agent, "--dry-run")
    assert contents(home) == first
    ecluse("uninstall", agent)
    assert not any(b"ecluse" in data for data in contents(home).values())


@pytest.mark.parametrize(
    ("agent", "switch"),
    [
        ("claude", '"onFailure": "block"'),
        ("codex", '"onFailure": "block"'),
        ("cursor", '"failClosed": true'),
    ],
)
def test_the_fail_closed_switch_is_set(home, agent, switch):
    ecluse("install", agent)
    text = (home / SETTINGS[agent]).read_text()
    assert text.count(switch) == text.count("ecluse-hook") - text.count("--event") > 0


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_other_settings_and_hooks_stay_as_they_were_saved(home, mark, newline):
    text = json.dumps(USED, indent=4, ensure_ascii=False).replace("\n", newline) + newline
    path = saved(home / SETTINGS["claude"], mark + text)
    ecluse("install", "claude")
    ecluse("install", "claude", "--mode", "manual")
    theirs, ours = json.loads(path.read_bytes())["hooks"]["PreToolUse"]
    assert theirs["hooks"] == [THEIRS]
    assert ours["hooks"][0]["command"].endswith("--mode manual")
    ecluse("uninstall", "claude")
    assert path.read_bytes() == text.encode()


def test_a_handler_that_shares_our_group_stays(home):
    ours = {"type": "command", "command": "ecluse-hook claude"}
    group = {"hooks": {"PreToolUse": [{"hooks": [ours, THEIRS]}]}}
    path = saved(home / SETTINGS["claude"], json.dumps(group))
    ecluse("uninstall", "claude")
    assert json.loads(path.read_text()) == {"hooks": {"PreToolUse": [{"hooks": [THEIRS]}]}}


def test_a_linked_file_stays_linked_with_its_comments_and_permissions(home):
    text = '{\n  // mine\n  "hooks": { // none yet\n  },\n  "theme": "dark" // really\n}\n'
    real = saved(home / "dotfiles/gemini.json", text)
    real.chmod(0o640)
    (home / ".gemini").mkdir()
    (home / SETTINGS["gemini"]).symlink_to(real)
    ecluse("install", "gemini", "--mcp")
    assert "ecluse-hook" in real.read_text()
    ecluse("uninstall", "gemini")
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (text, 0o640)


@pytest.mark.parametrize(
    "servers",
    [
        "",
        '[mcp_servers.other] # too\ncommand = "x"\n',
        'mcp_servers.other.command = "x"\nbelow = 1\n',
        'mcp_servers = { other = { command = "x" } }\n',
    ],
)
def test_codexs_toml_keeps_its_comments(home, monkeypatch, servers):
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    text = f'# mine\nmodel = "m"\n{servers}\n# about tui\n[tui]\nx = 1\n'
    path = saved(home / "elsewhere/config.toml", text)
    ecluse("install", "codex", "--mcp", "--mode", "plan")
    installed = tomllib.loads(path.read_text())
    assert installed["mcp_servers"].pop("ecluse")["args"] == ["mcp", "--mode", "plan"]
    assert installed == {"mcp_servers": {}} | tomllib.loads(text)
    path.write_text(path.read_text() + "# added later\n")
    ecluse("uninstall", "codex")
    assert "".join(path.read_text().split()) == "".join(f"{text}# added later".split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"a" 1}', "line 2"),
        ('{\n// mine\n"a": 1}', "line 2 has a comment"),
        ('{"a": [\n\n1,]}', "line 3 has a trailing comma"),
        ("[]", "JSON object"),
        ('{"hooks": []}', "`hooks` should be an object"),
        ('{"hooks": {"PreToolUse": {}}}', "`hooks.PreToolUse` should be a list"),
        ('{"disableAllHooks": true}', "turns the hook off"),
    ],
)
def test_settings_that_cannot_work_are_named_and_left_alone(home, text, cause):
    path = saved(home / SETTINGS["claude"], text)
    assert cause in ecluse("install", "claude", "--sandbox", status=1)
    assert contents(home) == {path: text.encode()}


def test_options_are_checked_and_a_profile_is_offered(home, daemon):
    assert "nonsense" in ecluse("install", "claude", "--profile", "nonsense", status=1)
    assert "--disposable" in ecluse("install", "claude", "--mode", "skip", status=1)
    assert not contents(home)
    (daemon.workspace / "go.mod").touch()
    assert "--profile go" in ecluse("install", "claude", "--mode", "skip", "--disposable")


def test_the_self_test_notices_a_hook_that_refuses_everything(home, monkeypatch):
    monkeypatch.setenv("ECLUSE_ORG_POLICY", str(saved(home / "policy.toml", "broken")))
    assert "policy is broken" in ecluse("install", "claude", status=1)


def test_profiles_add_up(home):
    ecluse("install", "claude", "--no-sandbox", "--profile", "python", "--profile", "node")
    assert "--mode auto --profile python,node" in (home / SETTINGS["claude"]).read_text()


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_the_hook_alone_leaves_nothing_of_the_client(home, agent):
    ecluse("install", agent)
    assert any(b"ecluse/shell" in data for data in contents(home).values())
    assert "hook alone" in ecluse("install", agent, "--no-sandbox")
    assert not any(b"ecluse/shell" in data for data in contents(home).values())


def test_without_the_full_sandbox_it_says_so_and_sets_up_the_hook_alone(home, monkeypatch):
    monkeypatch.setenv("ECLUSE_SANDBOX", "landlock")
    assert "NO sandbox" in ecluse("install", "claude", "--sandbox")
    assert b"--shell" not in contents(home)[home / SETTINGS["claude"]]


def test_cursor_gets_the_sandbox_through_mcp(home):
    ecluse("install", "cursor", "--sandbox")
    assert "--sandbox" in (home / SETTINGS["cursor"]).read_text()
    assert "ecluse" in json.loads((home / ".cursor/mcp.json").read_text())["mcpServers"]


def test_a_terminal_is_offered_the_two_modes(home, daemon):
    ours, theirs = os.openpty()
    os.write(ours, b"autonomous\n")
    done = daemon.cli("install", "claude", stdin=theirs, env=os.environ)
    os.close(ours), os.close(theirs)
    assert "in the autonomous mode" in done.stdout


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", ".claude/settings.local.json", '{"disableAllHooks": true}'),
        ("copilot", ".github/copilot/settings.json", '\ufeff{"disableAllHooks": true}\r\n'),
        ("codex", ".codex/config.toml", "[features]\nhooks = false\n"),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"disabled": ["ecluse"]}} // off'),
    ],
)
def test_a_project_that_switches_the_hook_off_is_named(home, daemon, agent, name, text):
    path = saved(daemon.workspace / name, text)
    assert f"in {path} turns the hook off" in ecluse("install", agent)
    assert "NOT guarded" in ecluse("install", "--list")


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "copilot", "cursor"])
def test_managed_settings_are_for_everybody_to_read(home, tmp_path, agent):
    options = ["--managed", "--root", str(tmp_path / "root")]
    ecluse("install", agent, *options)
    written = contents(tmp_path / "root")
    assert not contents(home)
    assert any(b"ecluse-hook" in data for data in written.values())
    assert not any(str(tmp_path).encode() in data for data in written.values())
    assert {stat.S_IMODE(path.stat().st_mode) for path in written} <= {0o644, 0o755}
    ecluse("uninstall", agent, *options)
    assert not any(b"ecluse-hook" in data for data in contents(tmp_path / "root").values())


@pytest.mark.parametrize(
    "text", [None, "{}\n", '{"permissions": {"allow": [], "deny": []}, "hooks": {}, "a": 1}\n']
)
def test_uninstall_leaves_what_was_empty_or_absent_as_it_was(home, text):
    if text:
        saved(home / SETTINGS["claude"], text)
    before = contents(home)
    ecluse("install", "claude", "--mcp")
    ecluse("install", "claude", "--no-sandbox")
    ecluse("install", "claude")
    ecluse("uninstall", "claude")
    assert contents(home) == before


def test_installing_again_without_the_mcp_server_takes_it_out(home):
    path = saved(home / ".codex/config.toml", 'model = "m"\n')
    ecluse("install", "codex", "--mcp")
    ecluse("install", "codex")
    assert tomllib.loads(path.read_text()) == {"model": "m"}
