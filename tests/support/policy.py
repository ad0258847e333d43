"""A scratch home and workspace with policy files, for judging commands. Nothing is executed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ecluse import locations
from ecluse.api.verdict import Mode, Situation
from ecluse.policy.installation import Installation
from ecluse.policy.judge import judge
from ecluse.policy.loading.store import PolicyStore


def rule(kind, **keys):
    """The TOML of one rule. Python's spelling of its strings is TOML's too."""
    return f"[[{kind}]]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return str(value).lower() if isinstance(value, bool) else repr(value)


class Desk:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.home = self.folder / "home"
        self.workspace = self.folder / "workspace"
        self.organisation_file = self.folder / "organisation/policy.toml"
        self.user_file = self.home / ".config/ecluse/policy.toml"
        self.home.mkdir()
        self.write("src/app.py", "print()\n")
        self.write("../other/notes.txt", "notes\n")
        self.machine = Installation.with_home(str(self.home))
        self.restart()

    def write(self, name, text=""):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def restart(self):
        files = [str(self.organisation_file)] if self.organisation_file.exists() else []
        self.store = PolicyStore(self.machine, files)

    def organisation(self, *parts):
        self.write(self.organisation_file, "version = 1\n" + "\n".join(parts))
        self.restart()

    def user(self, *parts):
        self.write(self.user_file, "version = 1\n" + "\n".join(parts))
        self.restart()

    def local(self, *parts):
        self.write(".ecluse.toml", "version = 1\n" + "\n".join(parts))
        self.restart()

    @property
    def policy(self):
        return self.store.policy(str(self.workspace))

    def situation(self, mode="auto", sandboxed=True, profile="", **environment):
        here = str(self.workspace)
        return Situation(here, here, Mode(mode), sandboxed, profile, environment=environment)

    def verdict(self, command, mode="auto", **options):
        policy = self.policy
        assert not policy.broken, policy.broken
        verdict = judge(command, self.situation(mode, **options), policy).verdict
        assert "Ecluse failed" not in verdict.reason, verdict.reason
        return verdict

    def decision(self, command, mode="auto", **options):
        return self.verdict(command, mode, **options).decision.value

    def cli(self, *arguments, stdin="", **variables):
        """Run `ecluse` in the workspace, as the user of the scratch home."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), **variables}
        return subprocess.run(
            [
                sys.executable,
                "-c",
                "from ecluse.cli.main import main; main()",
                *map(str, arguments),
            ],
            input=stdin,
            cwd=self.workspace,
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )


@pytest.fixture
def desk(tmp_path, monkeypatch):
    made = Desk(tmp_path)
    monkeypatch.setenv("HOME", str(made.home))
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "ECLUSE_ORG_POLICY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(locations, "ORGANISATION_POLICY_FOLDER", f"{made.folder}/etc/policy.d")
    return made
