import os
from pathlib import Path

import pytest

from ecluse import locations
from ecluse.api.verdict import Mode
from ecluse.limits import Limits
from ecluse.policy.installation import Installation
from ecluse.policy.judge import judge
from ecluse.policy.loading.store import PolicyStore
from tests.support.policy import rule

BAN = "version = 1\n" + rule("ban", command="deploy")


def test_a_changed_file_is_reloaded_even_at_the_same_size_and_time(desk):
    desk.user()
    for program in ("aaa", "bbb", "ccc"):
        desk.user_file.write_text(BAN.replace("deploy", program))
        assert desk.decision(program) == "deny"
    assert desk.policy is desk.policy
    desk.user_file.unlink()
    assert desk.decision("ccc") == "ask"


@pytest.mark.parametrize("damage", ["", BAN[:-4], BAN + "oops = 1"])
@pytest.mark.parametrize("name", ["../home/.config/ecluse/policy.toml", ".ecluse.toml"])
def test_a_broken_file_keeps_the_last_good_policy_but_stops_a_start(desk, name, damage):
    desk.write(name, BAN)
    assert desk.decision("deploy") == "deny"
    path = desk.write(name, damage).resolve()
    assert (desk.decision("deploy"), desk.decision("ls")) == ("deny", "allow")
    assert [problem.file for problem in desk.policy.stale] == [str(path)]
    desk.restart()
    verdict = judge("ls", desk.situation("skip"), desk.policy).verdict
    assert verdict.decision == "deny"
    assert f"{path}:{desk.policy.broken[0].line}: " in verdict.reason
    desk.write(name, BAN)
    assert desk.decision("ls") == "allow"


def test_one_broken_file_does_not_hold_back_anothers_new_ban(desk):
    desk.organisation()
    assert desk.decision("deploy") == "ask"
    desk.write(desk.user_file, "broken")
    desk.organisation_file.write_text(BAN)
    assert desk.decision("deploy") == "deny"


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("nowhere", path)])
def test_what_is_no_file_is_broken(desk, make):
    make(desk.workspace / ".ecluse.toml")
    assert desk.policy.broken


def test_a_policy_behind_a_symlink_is_reloaded(desk):
    target = desk.write("../dotfiles/policy.toml", "version = 1")
    desk.user_file.parent.mkdir(parents=True)
    desk.user_file.symlink_to(target)
    assert desk.decision("deploy") == "ask"
    target.write_text(BAN)
    assert desk.decision("deploy") == "deny"


def test_the_organisations_folder_must_be_roots_alone(desk):
    path = desk.write(Path(locations.ORGANISATION_POLICY_FOLDER) / "a.toml", BAN)
    path.parent.chmod(0o755)
    path.chmod(0o644)
    policy = PolicyStore(desk.machine).policy()
    assert (len(policy.rules), len(policy.broken)) == ((1, 0) if os.geteuid() == 0 else (0, 1))
    path.chmod(0o664)
    assert "owned by root" in PolicyStore(desk.machine).policy().broken[0].message


def test_the_extra_organisation_file_and_the_workspaces_only_tighten(desk, monkeypatch):
    text = BAN + rule("allow", command="mystery")
    extra = desk.write("../extra.toml", text)
    desk.write(".ecluse.toml", text.replace("deploy", "release"))
    monkeypatch.setenv("ECLUSE_ORG_POLICY", str(extra))
    desk.store = PolicyStore()
    assert desk.decision("mystery") == "ask"
    assert desk.verdict("deploy", "skip").tier == "organisation"
    assert (desk.decision("release"), desk.decision("release", "skip")) == ("deny", "allow")
    assert desk.verdict("rm ../extra.toml", "skip").rule == "tampering"
    assert PolicyStore(Installation.current(f"{extra}.missing")).policy().broken


def test_of_the_settings_the_strictest_holds(desk):
    desk.organisation(
        'modes = ["plan", "auto", "manual"]\nunconfined = false\nprogressive_approval = false',
        'registries = ["*.corp.test", "one.example"]\n[limits]\nmemory = "1G"\nwall_time = 60',
    )
    desk.user(
        'modes = ["auto", "plan", "skip"]\nunconfined = true\nprogressive_approval = true',
        'registries = ["a.corp.test", "two.example"]\n[limits]\nmemory = "2G"\nwall_time = 30',
    )
    policy = desk.policy
    assert policy.modes == {Mode.PLAN, Mode.AUTO}
    assert not policy.unconfined
    assert not policy.progressive_approval
    assert policy.cap(Limits(processes=5)) == Limits(memory=1 << 30, wall_time=30, processes=5)
    hosts = ["a.corp.test", "a.corp.test:8443", "one.example", "two.example"]
    assert [policy.permits_registry(host) for host in hosts] == [True, True, False, False]
    assert desk.verdict("ls", "skip").tier == "organisation"
    assert desk.verdict("sudo ls").rule == "unconfined"


@pytest.mark.parametrize("pattern", ["vault", "vault/", "./vault/**", "**/vault/*.txt"])
def test_secret_paths_as_people_write_them(desk, pattern):
    desk.organisation(f"secret_paths = [{pattern!r}]")
    assert desk.verdict("cat vault/a.txt").flags == ["secret"]


def test_a_users_program_is_known_but_lifts_no_higher_ban(desk):
    desk.organisation(rule("ban", command="shipit production"))
    for name in ("peek", "shipit"):
        text = f'version = 1\n[{name}]\noperands = "text*"\nvalues = "--to"\n'
        desk.write(desk.user_file.parent / f"programs.d/{name}.toml", text)
    desk.write("programs.d/local.toml", 'version = 1\n[local]\noperands = "text*"\n')
    assert desk.decision("peek x") == "allow"
    assert desk.decision("local x") == "ask"
    assert desk.decision("shipit --to production") == "deny"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [("[peek]\nflags = x", 3, "invalid TOML"), ('[peek]\nflags = "x"', None, "[peek]: ")],
)
def test_a_mistake_in_a_programs_file_is_named_with_that_file(desk, text, line, message):
    path = desk.write(desk.user_file.parent / "programs.d/a.toml", f"version = 1\n{text}")
    [problem] = desk.policy.broken
    assert (problem.file, problem.line) == (str(path), line)
    assert problem.message.startswith(message)
