"""`ecluse policy init`, `policy check --json` and `check --policy`."""

import hashlib
import json
import re

from tests.support.policy import rule


def test_a_first_policy_does_something_and_is_never_replaced(desk):
    assert desk.cli("policy", "init").returncode == 0
    assert desk.cli("check", "git push origin HEAD:main").returncode == 4
    desk.user_file.write_text(text := desk.user_file.read_text() + "# mine\n")
    assert "it exists" in desk.cli("policy", "init").stderr
    assert desk.user_file.read_text() == text
    assert desk.verdict("ecluse policy init", "skip").rule == "tampering"


def test_its_recipes_work_once_they_are_uncommented(desk):
    text = re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", desk.cli("policy", "init", "-").stdout)
    done = desk.cli("policy", "check", "--strict", "--json", desk.write("team.toml", text))
    assert (done.returncode, len(json.loads(done.stdout)["rules"])) == (0, 6 + 6)


def test_the_json_names_files_and_problems(desk):
    export = rule("export", to="otlp", headers={"authorization": "hunter2"})
    desk.user('revision = "7"', rule("ban", command="a"), rule("grant", grants="prot:1"), export)
    output = desk.cli("policy", "check", "--json").stdout
    report, digest = json.loads(output), hashlib.sha256(desk.user_file.read_bytes()).hexdigest()
    assert report["files"] == [
        {"path": str(desk.user_file), "tier": "user", "hash": digest, "revision": "7"}
    ]
    assert [(p["severity"], p["line"]) for p in report["problems"]] == [("warning", 7)]
    assert json.loads(desk.cli("doctor", "--json").stdout)["policy"] == report["files"]
    assert "hunter2" not in output + desk.cli("policy", "check").stdout
    done = desk.cli("policy", "check", "--json", desk.write("a.toml", "version = 1\n  mode = 1"))
    [problem] = json.loads(done.stdout)["problems"]
    assert (done.returncode, problem["severity"], problem["line"], problem["column"]) == (
        1,
        "error",
        2,
        3,
    )


def test_a_command_is_checked_under_a_draft(desk):
    desk.user(rule("ban", command="ls"))
    rules = rule("ban", command="cat") + rule("ban", id="soon", command="ls", enforce=False)
    draft = desk.write("draft.toml", f"version = 1\n{rules}")
    assert desk.cli("check", "--policy", draft, "cat a").returncode == 4
    done = desk.cli("check", "--policy", draft, "--mode", "auto", "ls")
    assert (done.returncode, "On trial" in done.stdout) == (0, True)
    assert desk.cli("check", "--policy", "absent.toml", "ls").returncode == 4
    assert desk.cli("check", "--policy", draft, "--deep", "ls").returncode == 2
