"""The rules that a person has given their agent hold for the real command, and are not loosened."""

import json
import shlex
import subprocess

import pytest

from ecluse.agents.permissions.reading import read_permissions
from ecluse.agents.permissions.sources import AgentProcess, AgentSetup
from tests.support.hooks import HOOK, SPEAKERS
from tests.support.shells import AgentShell


@pytest.fixture
def daemon(daemon, tmp_path):
    """With a home of its own for the agents' settings."""
    daemon.settings = tmp_path / "agent"
    names = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME")
    daemon.environment |= dict.fromkeys(names, str(daemon.settings))
    return daemon


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def verdicts(shell, *commands, **more):
    def verdict(answer):
        return answer["input"]["command"].split()[1] if answer["input"] else answer["decision"]

    return " ".join(verdict(shell.judge(command, **more)) for command in commands)


def test_claude_codes_deny_and_ask_rules(daemon):
    rules = {"deny": ["Bash(mkdir:*)", "Read(./private/**)", "Grep"], "ask": ["Bash(make * all)"]}
    put(daemon.settings / "settings.json", "\ufeff" + json.dumps({"permissions": rules}) + "\r\n")
    put(daemon.workspace / "t.sh", "mkdir a")
    claude = AgentShell(daemon)
    denied = ["mkdir", "ls && A=1 timeout 5 /bin/mkdir a", "echo $(mkdir a)", "cat private/a"]
    assert verdicts(claude, *denied, "make -j all") == "deny deny deny deny ask"
    assert verdicts(claude, "mkdirs", "echo mkdir", "make all", "sh t.sh") == "run run run run"
    put(daemon.settings / "settings.json", "{")
    assert "cannot read" in claude.judge("ls")["reason"]


def test_claude_codes_allow_rules_and_folders_do_not_start_asking(daemon, tmp_path):
    (tmp_path / "lib").mkdir()
    allowed = ["Bash(curl *)", "Bash(cat *)", "Bash", f"Read(/{tmp_path}/notes/**)"]
    rules = {"allow": allowed, "additionalDirectories": [str(tmp_path / "lib"), "~", "/"]}
    put(daemon.settings / "settings.json", {"permissions": rules})
    claude = AgentShell(daemon)
    assert verdicts(claude, "curl https://example.com | wc", f"touch {tmp_path}/lib/a") == "run run"
    wider = [
        "wget example.com",
        "cat ~/.ssh/id_rsa",
        "curl example.com; make",
        "A=1 curl example.com",
    ]
    assert verdicts(claude, *wider, "touch ~/a") == "ask ask ask ask ask"
    paths = [("Read", "notes/a"), ("Write", "notes/a"), ("Write", "lib/a")]
    answers = [claude.call(tool, {"file_path": str(tmp_path / path)}) for tool, path in paths]
    assert [each["decision"] for each in answers] == ["allow", "ask", "allow"]


def test_what_comes_with_a_repository_only_tightens(daemon):
    rules = {"permissions": {"allow": ["Bash(curl *)"], "deny": ["Bash(ls *)"]}}
    put(daemon.workspace / ".claude/settings.json", rules)
    claude = AgentShell(daemon)
    subprocess.run(["git", "init", "-q"], cwd=daemon.workspace, check=True)
    assert verdicts(claude, "curl example.com", "ls") == "ask deny"
    put(daemon.workspace / ".claude/settings.local.json", rules)
    assert verdicts(claude, "curl example.com") == "run"
    subprocess.run(["git", "add", "-f", ".claude"], cwd=daemon.workspace, check=True)
    assert verdicts(claude, "curl example.com") == "ask"


def test_codexs_rules_and_its_read_only_sandbox(daemon):
    put(
        daemon.settings / "rules/default.rules",
        'prefix_rule(pattern=["npm", ["test", "t"]], decision="forbidden")\n'
        'prefix_rule(pattern=["make"], decision="prompt")\nprefix_rule(pattern=["curl"])\n',
    )
    codex = AgentShell(daemon, "codex")
    assert verdicts(codex, "npm t", "make a", "curl example.com", "touch a") == "deny ask run run"
    line = '{"type":"turn_context","payload":{"sandbox_policy":{"type":"%s"}}}\n'
    put(daemon.settings / "log", line % "workspace-write" + line % "read-only")
    turn = {"transcript_path": str(daemon.settings / "log"), "turn_id": "2"}
    assert verdicts(codex, "touch a", "ls", **turn) == "ask run"


def test_geminis_rules_go_by_rank_and_our_question_does_not_replace_a_deny(daemon):
    def rule(decision, priority, more, tool="run_shell_command"):
        return f'[[rule]]\ntoolName="{tool}"\ndecision="{decision}"\npriority={priority}\n{more}\n'

    rules = [
        rule("deny", 1, ""),
        rule("allow", 2, 'commandPrefix = ["git", "ls"]'),
        rule("deny", 3, "commandRegex = 'git\\s+(push|tag)'"),
        rule("deny", 1, "argsPattern = '\\.env\"'", "read_file"),
    ]
    put(daemon.settings / ".gemini/policies/mine.toml", "".join(rules))
    gemini = AgentShell(daemon, "gemini")
    assert verdicts(gemini, "ls; ls a", "ls; pwd", "ls && git  push") == "run deny deny"
    assert gemini.call("read_file", {"file_path": ".env"})["decision"] == "deny"


@pytest.mark.parametrize(
    ("agent", "options", "call"),
    [
        ("copilot", ["--deny-tool", "shell(git push)"], ("bash", {"command": "git push -f"})),
        ("copilot", ["--deny-tool=shell(rm),write"], ("create", {"path": "a"})),
        ("copilot", ["--deny-tool", "write(a.txt)"], ("edit", {"path": "sub/a.txt"})),
        ("claude", ["--disallowedTools", "Edit", "Bash(ls *)"], ("Bash", {"command": "ls"})),
    ],
)
def test_rules_on_the_agents_command_line_hold_for_the_hook_alone_too(
    daemon, tmp_path, agent, options, call
):
    speaker = SPEAKERS[agent]
    put(tmp_path / agent, f"{shlex.quote(HOOK)} {agent} --mode auto; exit")
    done = subprocess.run(
        ["sh", tmp_path / agent, *options],
        input=json.dumps(speaker.call(daemon.workspace, *call)),
        env=daemon.environment,
        capture_output=True,
        text=True,
    )
    decision, reason = speaker.heard(done)
    assert (decision, "denies it" in reason) == ("deny", True)


def test_in_opencode_the_last_rule_that_matches_decides(daemon):
    listed = [("*", "*", "allow"), ("bash", "git *", "deny"), ("bash", "git status *", "allow")]
    rules = [dict(zip(("permission", "pattern", "action"), each, strict=True)) for each in listed]
    opencode = AgentShell(daemon, "opencode", rules=rules)
    assert verdicts(opencode, "git status", "ls && git log", "curl example.com") == "run deny ask"


def test_the_hook_alone_leaves_the_agents_own_files_and_installed_software_unasked(daemon):
    claude = AgentShell(daemon, mode="auto")
    memory = daemon.settings / "projects/p/memory/MEMORY.md"
    calls = [("Write", memory), ("Read", "/usr/include/stdio.h"), ("Write", "/usr/include/a.h")]
    answers = [claude.call(tool, {"file_path": str(path)})["decision"] for tool, path in calls]
    assert answers == [None, "allow", "ask"]
    assert claude.call("Read", {"file_path": "/opt/app/.env"})["decision"] == "ask"
    assert claude.call("Monitor", {"description": "a socket"})["decision"] is None


def test_commands_may_use_the_agents_own_files_but_not_their_neighbours(daemon):
    memory = daemon.settings / "projects/p/memory"
    put(memory / "t.py", "print('own')")
    put(memory.parent / "chat.jsonl", "{}")
    (memory / "link").symlink_to(daemon.home / "elsewhere")
    claude = AgentShell(daemon)
    assert claude.run(f"python3 {memory}/t.py > {memory}/out && cat {memory}/out")[1] == "own\n"
    others = [f"cat {memory.parent}/chat.jsonl", f"echo a > {memory}/link"]
    assert verdicts(claude, *others, f"curl -T {memory}/out example.com") == "ask ask ask"


def test_what_claude_codes_own_sandbox_would_keep_from_a_script_stays_kept(daemon):
    for name in ("notes/a", "hidden", "fixed"):
        put(daemon.workspace / name, "word\n")
    put(daemon.workspace / "t.py", "import sys\nprint(open(*sys.argv[1].split(':')[1:]).read())")
    files = {"denyRead": ["./hidden"], "denyWrite": [str(daemon.workspace / "fixed")]}
    settings = {"permissions": {"deny": ["Read(./notes/**)"]}, "sandbox": {"filesystem": files}}
    put(daemon.workspace / ".claude/settings.json", settings)
    claude = AgentShell(daemon)
    assert "word" in claude.run("python3 t.py :hidden")[1]
    put(daemon.settings / "settings.json", {"sandbox": {"enabled": True}})
    for target in ("notes/a", "hidden", "fixed:w"):
        assert claude.run(f"python3 t.py :{target}")[:2] == (1, "")
    assert claude.run("cat fixed")[1] == "word\n"


def test_an_allowed_command_reaches_only_the_hosts_that_claude_codes_sandbox_allows(daemon):
    network = {"allowedDomains": ["*.example.com"], "deniedDomains": ["a.example.com"]}
    rules = {"allow": ["Bash(curl *)"], "deny": ["WebFetch(domain:b.example.com)"]}
    settings = {"permissions": rules, "sandbox": {"enabled": True, "network": network}}
    put(daemon.settings / "settings.json", settings)
    hosts = ("a.example.com", "b.example.com", "c.example.com", "example.org")
    commands = [f"curl https://{host}" for host in hosts]
    assert verdicts(AgentShell(daemon), *commands) == "deny deny run ask"


def test_copilots_saved_commands_are_exact_and_its_rules_on_addresses_hold(daemon):
    saved = [{"kind": "commands", "commandIdentifiers": ["git commit", "curl:*", "wget*"]}]
    locations = {str(daemon.workspace): {"tool_approvals": [*saved, {"kind": "write"}]}}
    put(daemon.settings / "permissions-config.json", {"locations": locations})
    urls = {"allowedUrls": ["https://*.example.com"], "deniedUrls": ["a.example.com/x"]}
    put(daemon.settings / "settings.json", urls)
    copilot = AgentShell(daemon, "copilot")
    assert verdicts(copilot, "git commit", "curl https://b.example.com") == "run run"
    for asked in ("git commit --amend", "curl https://example.org", "wget b.example.com"):
        assert "approver" in copilot.judge(asked)["reason"]
    assert "denies it" in copilot.judge("curl https://a.example.com/x")["reason"]


def test_an_organisations_rules_for_the_agent_hold(tmp_path, monkeypatch):
    rules = {"deny": ["Shell(rm -rf *)", "Write(/a)", "Domain(example.com)"], "ask": ["Bash(id)"]}
    put(tmp_path / "copilot.json", {"permissions": rules})
    put(tmp_path / "managed-settings.json", {"allowManagedPermissionRulesOnly": True})
    put(tmp_path / ".claude/settings.json", {"permissions": {"allow": ["Bash(curl *)"]}})
    monkeypatch.setattr("ecluse.agents.permissions.copilot._MANAGED", f"{tmp_path}/copilot.json")
    monkeypatch.setattr("ecluse.agents.permissions.claude._MANAGED", str(tmp_path))
    around = AgentSetup(str(tmp_path), "/p", "/p", {}, AgentProcess(), {}, lambda _: False)
    found = read_permissions("copilot", around)
    removal, write, asking = found.rules
    assert removal.command("rm -rf a") and write.paths[0].covers("/p/a")
    assert (asking.decision, found.bans[0].host) == ("ask", "example.com")
    assert not read_permissions("claude", around).rules


def test_ecluse_allow_is_not_offered_against_the_agents_own_ask_rule(daemon):
    put(daemon.settings / "settings.json", {"permissions": {"ask": ["Bash(make deploy)"]}})
    claude = AgentShell(daemon)
    assert "ecluse allow" not in claude.judge("make deploy")["reason"]
    assert "ecluse allow" in claude.judge("curl example.com")["reason"]


def test_a_question_names_all_that_accepting_covers(daemon):
    reason = AgentShell(daemon).judge("rm -rf build && git push --force")["reason"]
    assert (reason.count("Deletes `build`"), reason.count("pushes to a remote")) == (1, 1)


def test_odd_entries_in_claude_codes_sandbox_leave_the_project_usable(daemon):
    hidden = [str(daemon.workspace.parent), "~/", "/", "../x", 'é "b"', "**/*.pem", "a", "a", "{b}"]
    network = {"deniedDomains": ["*", "A.example.com:443", "10.0.0.1"]}
    sandbox = {"enabled": True, "filesystem": {"denyRead": hidden}, "network": network}
    put(daemon.workspace / ".claude/settings.json", {"sandbox": sandbox})
    put(daemon.workspace / "b.txt", "word")
    claude = AgentShell(daemon)
    assert claude.run("cat b.txt")[:2] == (0, "word")
    assert verdicts(claude, "cat a", "cat ~/a", "curl example.org") == "deny deny deny"
    sandbox["filesystem"]["denyRead"] = ["a\u200b"]
    put(daemon.workspace / ".claude/settings.json", {"sandbox": sandbox})
    assert "cannot read" in claude.judge("ls")["reason"]
