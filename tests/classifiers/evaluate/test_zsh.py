"""Where the agent's own shell is zsh, only text that it reads as bash does is proved harmless."""

import pytest

from ecluse.policy.installation import Installation
from tests.support.project import Project

DIFFERENT = [
    "cat **/*.md",
    "ls src/***/x",
    "ls *(e:'./x':)",
    "=ls src",
    "cat =ls",
    "cat <1-9>.txt",
    "echo x >! README.md",
    "rm ^keep",
    "f='a b'; touch $f",
    "f='src/*'; echo $f",
    "f=src/app.py; rm $f:h",
    'f=src/app.py; rm "$f:r"',
    "f=README.md; rm $f[1,3]",
    "f=src/app.py; rm ${f:h}",
    "f='a b'; echo $=f",
    "f='*'; echo $~f",
    "a=(README.md .env); cat $a",
    "path=.; ls",
    "for path in a; do ls; done",
    "cd src docs",
    "cd +1",
    "f=.env; f=README.md < missing; cat $f",
    "touch {a..e..2}",
    "touch k=~/a",
    'touch $"a"',
    "touch $'a\\qb'",
    "echo ls > out | sh",
    "cat < README.md < Makefile",
    "eval 'cat **/*.md'",
]
SAME = [
    "git status --short && ls src/*.py",
    "rg '**bold**' -g '**/*.md' docs",
    'grep -E "(a|b)$" README.md | sort',
    "[ a == a ] && echo yes",
    "git log HEAD^ --format=%h",
    'for f in src/*.py; do wc -l "$f"; done',
    'f=README.md; cat $f "${f%.md}.md"',
    "cat <<'E'\n**bold** (x) =y\nE",
    "ls 2>&1 >/dev/null | wc -l",
    "bash -c 'cat **/*.md'",
]


@pytest.fixture(scope="module")
def mac(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("zsh"))
    project.machine.has_zsh = True
    return project


@pytest.mark.parametrize("command", DIFFERENT)
def test_what_zsh_reads_differently_is_not_proved(command, mac):
    assert mac.decision(command, "auto", sandboxed=False) != "allow"


@pytest.mark.parametrize("command", SAME)
def test_what_it_reads_alike_still_is(command, mac):
    assert mac.labels(command, sandboxed=False) == {"read"}


def test_what_only_zsh_would_do_is_found(mac):
    assert mac.labels("=rm -rf ~", sandboxed=False) == {"ban"}
    assert "secret" in mac.labels("cat **/.env", sandboxed=False)
    assert "secret" in mac.labels("ls | cd src; cat ../.env", sandboxed=False)


def test_a_command_that_ecluse_runs_itself_is_read_as_bash(mac):
    assert mac.labels("cat **/*.md") == {"read"}


@pytest.mark.parametrize(
    ("system", "shell", "expected"),
    [("linux", "/bin/bash", False), ("linux", "/usr/bin/zsh", True), ("darwin", "", True)],
)
def test_the_system_and_the_users_shell_decide(system, shell, expected, monkeypatch):
    monkeypatch.setattr("sys.platform", system)
    monkeypatch.setenv("SHELL", shell)
    assert Installation.current().has_zsh is expected
