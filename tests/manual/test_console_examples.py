"""The reference pages' examples, run in a scratch project. Programs that connect are stand-ins."""

import re
import shlex
import subprocess
import sys

import pytest

from ecluse import settings
from ecluse.client import collect
from tests.support.daemon import Daemon
from tests.support.manual import PAGES, Shell, blocks, is_shown, steps
from tests.support.policy import rule
from tests.support.sandbox import needs_sandbox

TIDY = """import os, shutil
os.remove("local.db"); shutil.rmtree("src"); open("report.txt", "w").write("Tidied.")
"""


@pytest.fixture
def shell(tmp_path):
    machine = Daemon(tmp_path)
    programs, project = tmp_path / "bin", machine.workspace
    for folder in (programs, project / "src", tmp_path / "library"):
        folder.mkdir()
    for name in ("data", "notes"):
        (machine.home / name).mkdir()
    for path in (*(programs / each for each in ("python", "psql", "make")), project / "fetch.sh"):
        path.write_text("#!/bin/sh\n")
        path.chmod(0o755)
    for name, text in {"tidy.py": TIDY, "local.db": "", "src/app.py": "", ".env": "A=1"}.items():
        (project / name).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=project, env=machine.environment, check=True)
    typed = Shell(machine, programs)
    with machine:
        yield typed


def succeeds(shell, command, promised=""):
    status, printed = shell.type(command)
    assert status == 0, f"{command}\n{printed}"
    assert is_shown(printed, promised), f"{command}\n{printed}"
    return printed


def commands(page, start):
    found = [step for _, text in blocks(page, "console") for step in steps(text)]
    chosen = [(command, promised) for command, promised in found if command.startswith(start)]
    assert chosen
    return chosen


@needs_sandbox
@pytest.mark.parametrize("page", ["sessions", "grants"])
def test_run(shell, page):
    with shell.machine.answering():
        for command, promised in commands(page, "ecluse run"):
            succeeds(shell, command.partition("  #")[0] + " </dev/null", promised)


@needs_sandbox
def test_publish(shell):
    machine = shell.machine
    serve = "python3 -m http.server 5173 --bind 127.0.0.1 & until lsof -i :5173; do sleep .1; done"
    assert collect(machine.agent.execute(machine.open("contained"), serve)).outcome.status == 0
    [(command, promised)] = commands("grants", "ecluse publish")
    succeeds(shell, command, promised.replace("5173", "…"))  # this machine may use that port


@needs_sandbox
def test_undo(shell):
    run, diff, undo = commands("checkpoints", "ecluse")
    succeeds(shell, *run)
    operation = succeeds(shell, "ecluse undo --list").split()[0]
    assert "+Tidied." in succeeds(shell, re.sub(r"\b[0-9a-f]{8}\b", operation, diff[0]))
    succeeds(shell, undo[0], undo[1].replace(": y\n", ": "))  # the terminal echoes the answer


@pytest.mark.parametrize(("command", "promised"), commands("approving", "ecluse allow"))
def test_allow(shell, command, promised):
    machine = shell.machine
    with machine.answering(accept=False):
        collect(machine.agent.execute(machine.open("auto"), "git tag --delete v1"))
    assert "Added to" in succeeds(shell, command, promised)


@needs_sandbox
def test_install(shell):
    [(command, promised)] = commands("agents", "ecluse install")
    succeeds(shell, f"{command} </dev/null", promised)


@needs_sandbox
def test_the_readme(shell):
    succeeds(shell, "ecluse mode contained && ecluse run 'touch a'")
    for line in blocks("README", "sh")[1][1].splitlines():
        if not line.startswith("ecluse approve"):  # it waits for keys; the screen has its tests
            status, printed = shell.type(line)
            assert status == (3 if line.startswith("ecluse check") else 0), printed


def test_check(desk):
    desk.organisation(
        rule("ban", id="no-push", command="git push", reason="Releases go through CI.")
    )
    [(command, promised)] = commands("modes", "ecluse check")
    policy = {"ECLUSE_ORG_POLICY": str(desk.organisation_file)}
    assert desk.cli(*shlex.split(command)[1:], **policy).stdout == promised


@pytest.mark.parametrize("page", ["README", "approving"])
def test_policies_are_valid(desk, page):
    [(_, text)] = blocks(page, "toml")
    desk.write(desk.user_file, "version = 1\n" + text.removeprefix("version = 1\n"))
    assert not desk.policy.broken


def test_the_settings_shown_are_the_defaults(desk):
    defaults = settings.load(desk.policy)
    desk.write(settings.path(), blocks("sessions", "toml")[0][1])
    assert settings.load(desk.policy) == defaults


@pytest.mark.parametrize(
    ("number", "last_line"),
    [(0, "/srv/app/docs|`docs`"), (1, "13 unexpected end of text")],
)
def test_the_classifier_as_a_library(number, last_line):
    printed = subprocess.check_output(
        [sys.executable, "-c", blocks("classifier", "python")[number][1]], text=True
    )
    assert re.search(last_line, printed.splitlines()[-1])


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    def anchors(path):
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / name if name else PAGES[page]
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
