"""The recipes of just, mise and Task are looked into, as a Makefile's are."""

import pytest

JUSTFILE = """set shell := ["bash", "-cu"]
import 'more.just'
mod tools
alias s := ship
top := "/"
where := top + "etc"

# The first recipe is the default one.
check: (wipe "docs")
    @echo checking

[private]
@wipe folder='src':
    -rm -rf {{ folder }}

ship: build && announce
    git push

build:
    #!/usr/bin/env bash
    cd src
    cat ../.env

announce:
    curl https://example.com

ruin:
    rm -rf {{where}}

other:
    #!/usr/bin/env python3
    reboot = 1
"""
MISE = """[vars]
victim = "/etc"
[tasks]
short = "git push"
[tasks.check]
alias = "c"
depends = ["lint:*"]
run = ["echo one", { task = "short" }]
[tasks."lint:secrets"]
dir = "src"
run = "cat ../.env"
[tasks.wipe]
run = "rm -rf"
[tasks.ruin]
run = "rm -rf {{vars.victim}}"
[tasks.again]
run = "mise run again"
"""
TASKFILE = """version: '3'
includes:
  tools: ./tools
vars:
  WHERE: docs
tasks:
  default: git push
  check:
    aliases: [c]
    deps: [secrets]
    cmds:
      - task: tools:fetch
      - defer: git commit -m x
  secrets:
    dir: src
    cmd: cat ../.env
  wipe:
    - rm -rf {{.WHERE}}
  again:
    cmds: [{task: again}, task again]
"""
FILES = {
    "justfile": JUSTFILE,
    "more.just": "imported:\n  git commit -m x\n",
    "tools/mod.just": "stop:\n  reboot\n",
    "mise.toml": MISE,
    "mise-tasks/db/drop.sh": "#!/bin/sh\n#MISE depends=['short']\ndropdb app\n",
    "Taskfile.yml": TASKFILE,
    "tools/Taskfile.yml": "tasks:\n  fetch: curl https://example.com\n",
}
EXPECTED = {
    "just": "recursive-delete",
    "cd src && just s": "git-push secret network",
    "just wipe ~": "ban",
    "just wipe src announce": "recursive-delete network",
    "just ruin": "ban",
    "just where=docs ruin": "recursive-delete",
    "just imported": "git-commit",
    "just tools stop": "ban",
    "just tools::stop": "ban",
    "just other": "",
    "just --dry-run ruin": "",
    "just --list": "",
    "mise short": "git-push network",
    "mise run c": "git-push network secret",
    "mise run wipe -- ~": "ban",
    "mise run again ::: ruin": "ban",
    "mise run db:drop": "git-push network remote-destroy",
    "mise run again": "",
    "mise run absent": "",
    "task": "git-push network",
    "task c": "secret network git-commit",
    "task wipe": "recursive-delete",
    "task wipe WHERE=/etc": "ban",
    "task -d tools fetch": "network",
    "task again": "",
    "task --list": "",
}


@pytest.mark.parametrize("start, ending", [("", "\n"), ("\ufeff", "\r\n")])
def test_what_a_recipe_does_is_found(project, start, ending):
    for name, text in FILES.items():
        project.write(name, start + text.replace("\n", ending))
    found = {command: project.labels(command) - {"runs-code"} for command in EXPECTED}
    assert found == {command: set(labels.split()) for command, labels in EXPECTED.items()}


@pytest.mark.parametrize("text", ["[" * 5000, "tasks: 3", "tasks = 3\na: &a [*a]", "a: (b\n  x"])
def test_a_broken_file_is_still_code(project, text):
    for name in ("justfile", "mise.toml", "Taskfile.yml"):
        project.write(name, text)
    assert project.labels("just a; mise run a; task a") == {"runs-code"}
