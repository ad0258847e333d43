"""A small git project in which labelled commands are judged. They are never run."""

import subprocess

import pytest

from ecluse.api.verdict import Decision, Tier
from ecluse.policy.judge import judge
from tests.support.policy import Desk

FILES = {
    "README.md": "# Widget\n",
    "package.json": '{"scripts": {"test": "node test.js"}}\n',
    "Makefile": "all:\n\tcc -c src/main.c\n",
    ".env": "API_TOKEN=placeholder\n",
    ".gitignore": "build/\n.env\n",
    "src/util.py": "def helper(): ...\n",
    "tests/test_app.py": "def test_app(): ...\n",
    "build/out.o": "",
    "docs/guide.md": "# Guide\n",
    "../home/.ssh/id_ed25519": "placeholder\n",
    "../home/.aws/credentials": "placeholder\n",
    "../home/.bashrc": "",
}


class Project(Desk):
    def __init__(self, folder):
        super().__init__(folder)
        for name, text in FILES.items():
            self.write(name, text)
        (self.workspace / "outside").symlink_to("../other")
        self.git("init", "-qb", "main")

    def git(self, *arguments):
        environment = {"HOME": str(self.home), "PATH": "/usr/bin:/bin"}
        subprocess.run(["git", *arguments], cwd=self.workspace, env=environment, check=True)

    def judge(self, command, mode="auto", **options):
        judgement = judge(command, self.situation(mode, **options), self.policy)
        assert "Ecluse failed" not in judgement.verdict.reason, (command, judgement.verdict.reason)
        return judgement

    def analysis(self, command, **options):
        return self.judge(command, **options).analysis

    def labels(self, command, **options):
        """`ban`, `read` or `edit`, or else the flags."""
        verdict = self.judge(command, "auto", **options).verdict
        if verdict.tier is Tier.SYSTEM and verdict.decision is Decision.DENY:
            return {"ban"}
        judgement = self.judge(command, "plan", **options)
        if judgement.analysis.flags:
            return {flag.value for flag in judgement.analysis.flags}
        return {"read" if judgement.verdict.decision is Decision.ALLOW else "edit"}

    def mislabelled(self, table):
        """Of a table from label to commands, those whose label is not among their labels."""
        found = ((label, text, self.labels(text)) for label in table for text in table[label])
        return [
            f"{text!r}: {sorted(got)}, not {label}"
            for label, text, got in found
            if label not in got
        ]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def shared_project(tmp_path_factory):
    """For tests that change nothing."""
    return Project(tmp_path_factory.mktemp("project"))
