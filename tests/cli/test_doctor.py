import json
import os
import subprocess
import sys
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from ecluse.cli.daemon.doctor import command, fix_for
from ecluse.sandbox.levels import NO_BUBBLEWRAP, NO_LISTENER
from tests.support.daemon import Daemon
from tests.support.sandbox import needs_sandbox


def doctor(tmp_path, level):
    folders = dict.fromkeys(("HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"), str(tmp_path))
    result = CliRunner().invoke(command, env={**folders, "ECLUSE_SANDBOX": level})
    rows = [line.split(None, 1) for line in result.output.splitlines() if line.startswith("  ")]
    return result, [claim.split(" (")[0] for mark, claim in rows if mark != "yes"]


@needs_sandbox
def test_everything_holds_at_the_full_level(tmp_path):
    result, missing = doctor(tmp_path, "")
    assert (result.exit_code, missing) == (0, [])
    assert result.output.startswith("Sandbox level: full") and result.output.count("yes") == 13


@needs_sandbox
def test_landlock_shows_what_it_cannot_do(tmp_path):
    result, missing = doctor(tmp_path, "Landlock")
    assert result.exit_code == 0 and "Unset ECLUSE_SANDBOX" in result.output
    assert missing == [
        "Their permissions cannot be changed",
        "Secret files in the workspace are hidden",
        "Deep previews leave the workspace alone",
    ]


@needs_sandbox
def test_without_a_sandbox_only_the_limits_hold(tmp_path):
    result, missing = doctor(tmp_path, "nonsense")
    assert result.exit_code == 1 and "must be one of full, landlock, none" in result.output
    assert len(missing) == 10 and not any("limit" in claim for claim in missing)


@pytest.mark.parametrize(
    ("problem", "file", "text", "fix"),
    [
        (NO_BUBBLEWRAP, "unused", "", "apt install bubblewrap"),
        (NO_LISTENER, "proc/sys/kernel/osrelease", "6.6.87-microsoft-standard-WSL2", "wslconfig"),
        ("bubblewrap cannot", ".dockerenv", "", "container"),
        (
            "bubblewrap cannot",
            "proc/sys/kernel/apparmor_restrict_unprivileged_userns",
            "1\n",
            "AppArmor",
        ),
        ("bubblewrap cannot", "proc/sys/user/max_user_namespaces", "0\n", "sysctl user.max_user"),
    ],
)
def test_fixes(tmp_path, problem, file, text, fix):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    assert fix in fix_for(problem, tmp_path, {})


def test_the_fix_on_githubs_runners(tmp_path):
    assert "- run:" in fix_for("bubblewrap cannot", tmp_path, {"GITHUB_ACTIONS": "true"})


@needs_sandbox
def test_where_another_program_has_the_seccomp_listener(tmp_path):
    holder = (
        "import subprocess, sys; from ecluse.sandbox.inside import seccomp; seccomp.install([]);"
        "subprocess.run([sys.executable, '-m', 'ecluse', 'doctor', '--json'])"
    )
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    report = json.loads(subprocess.check_output([sys.executable, "-c", holder], env=environment))
    assert (report["level"], report["problem"]) == (
        "none",
        f"{NO_LISTENER} (Device or resource busy)",
    )
    assert all(trial["holds"] for trial in report["trials"] if trial["promised"])


@pytest.mark.parametrize("name", ["settings.toml", "policy.toml"])
def test_a_broken_file_is_named_even_where_nothing_can_be_tried(tmp_path, monkeypatch, name):
    (tmp_path / "ecluse").mkdir()
    (tmp_path / "ecluse" / name).write_text("version = 1\nbogus = 1\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr("ecluse.cli.daemon.doctor.sys", Mock(platform="darwin"))
    assert f"{name}:2: unknown key `bogus`" in doctor(tmp_path, "none")[0].output


@needs_sandbox
def test_an_agent_with_the_hook_alone_is_named(tmp_path):
    with Daemon(tmp_path) as daemon:
        assert daemon.cli("install", "claude", "--no-sandbox").returncode == 0
        assert "hook alone. `ecluse install claude` puts" in daemon.cli("doctor").stdout
