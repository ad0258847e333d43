"""Looking inside scripts, package.json, Makefiles and git aliases."""

import json

import pytest

from ecluse.api.verdict import Decision


def package(project, **scripts):
    project.write("package.json", json.dumps({"scripts": scripts}))


@pytest.mark.parametrize("call", ["./ship.sh", "bash ship.sh", ". ./ship.sh", "cat ship.sh | sh"])
@pytest.mark.parametrize("saved", ["{}", "\ufeff{}", "#!/bin/sh\r\n{}\r\n", "{}\nif then ("])
def test_a_script_adds_flags_and_keeps_runs_code(project, call, saved):
    project.write("ship.sh", saved.format("git push"))
    assert {"git-push", "runs-code"} <= project.labels(call)


def test_a_finding_names_its_script_and_points_at_the_call(project):
    script = project.write("ship.sh", "echo\ngit push\n")
    analysis = project.analysis("ls; ./ship.sh")
    push = next(finding for finding in analysis.findings if finding.flag == "git-push")
    assert (push.script, push.span) == (str(script), (4, 13))
    assert [path for path, _ in analysis.scripts] == [str(script)]


def test_a_script_gets_its_arguments_and_trips_bans(project):
    project.write("bin/wipe", '#!/usr/bin/env bash\ncd "$(dirname "$0")/.."\nrm -rf "$1"\n')
    assert project.labels("bin/wipe ~") == {"ban"}
    assert project.labels("bin/wipe dist") == {"runs-code"}
    assert project.labels("bin/wipe src") == {"runs-code", "recursive-delete"}


def test_a_script_is_judged_by_its_text_not_its_name(project):
    project.write("reboot", "#!/bin/sh\necho restarting the dev server\n")
    assert project.labels("./reboot") == {"runs-code"}


def test_scripts_that_call_each_other_end(project):
    project.write("a.sh", "sh b.sh; . ./a.sh")
    project.write("b.sh", "sh a.sh; git commit")
    assert "git-commit" in project.labels("sh a.sh")


def test_another_language_is_not_read_as_shell(project):
    project.write("tool", "#!/usr/bin/env python3\nreboot = 1\n")
    assert project.labels("./tool") == {"runs-code"}


def test_package_scripts_with_their_hooks_and_arguments(project):
    package(
        project, prerelease="git commit -am x", release="npm run ship", ship="git push", rm="rm -r"
    )
    assert {"git-commit", "git-push", "runs-code"} <= project.labels("cd src && npm run release")
    assert project.labels("npm run rm -- ~") == {"ban"}
    assert project.labels("npm run absent") == {"runs-code"}


@pytest.mark.parametrize(
    "clean",
    ["rm -rf dist build/x node_modules/.cache", "find . -name '*.pyc' -delete", "rm -f *.o"],
)
def test_deleting_build_output_in_a_script_adds_no_flag(project, clean):
    package(project, build=clean + " && a-bundler")
    assert project.labels("npm run build") == {"runs-code"}


def test_in_contained_a_script_counts_only_for_what_the_sandbox_would_stop(project):
    package(project, clean="rm -rf src", ship="git push")
    assert project.judge("npm run clean", "contained").verdict.decision is Decision.ALLOW
    assert project.judge("npm run ship", "contained").verdict.decision is Decision.ASK


MAKEFILE = """\
OUT := dist
GIT ?= git
.PHONY: all
all: clean
\t@cc -c main.c
clean:
\t-$(RM) -r $(OUT)
release: all tag
\t$(MAKE) push
push: ; $(GIT) \\
\t  push
include rules.mk
"""


@pytest.mark.parametrize(
    ("command", "labels"),
    [
        ("make", set()),
        ("make clean OUT=src", {"recursive-delete"}),
        ("make release", {"git-write", "git-push", "network"}),
        ("cd src && make -C .. tag", {"git-write"}),
        ("make -f rules.mk", {"git-write"}),
    ],
)
def test_makefile_recipes(project, command, labels):
    project.write("rules.mk", ".SUFFIXES:\n%.o: %.c\n\tcc $<\ntag:\n\tgit tag v1\n")
    project.write("Makefile", MAKEFILE)
    assert project.labels(command) == {"runs-code", *labels}


def test_make_runs_shell_functions_while_it_reads(project):
    project.write("Makefile", "X := $(shell rm -rf ~)\nall:\n")
    assert project.labels("make") == {"ban"}


def test_git_aliases(project):
    project.git("config", "alias.st", "status --short")
    project.git("config", "alias.up", '!f() { git push "$@"; }; f')
    project.git("config", "alias.loop", "loop")
    project.write("../home/.gitconfig", "[Alias]\r\n\tci = commit -v # comment\r\n")
    assert project.labels("git st") == {"read"}
    assert {"git-push", "runs-code"} <= project.labels("git up origin")
    assert "git-commit" in project.labels("git ci")
    assert "git-push" in project.labels("git -c alias.p=push p")
    assert project.labels("git loop") == {"unknown"}


def test_the_configured_hooks_folder_is_protected(project):
    project.git("config", "core.hooksPath", "tools/hooks")
    assert project.labels("touch tools/hooks/pre-commit") == {"protected-path"}
    assert project.labels("touch tools/other") == {"edit"}


def test_a_push_names_its_remote(project):
    project.git("remote", "add", "origin", "git@Example.com:team/widget.git")
    uses = {(use.resource.value, use.name) for use in project.analysis("git push").uses}
    assert {("git-remote", "git@Example.com:team/widget.git"), ("host", "example.com")} <= uses


def test_a_sed_script_file_is_read(project):
    project.write("plain.sed", "s/a/b/\n")
    project.write("writes.sed", "w ../other/x\n")
    assert project.labels("sed -f plain.sed README.md") == {"runs-code"}
    assert project.labels("sed -f writes.sed README.md") == {"runs-code", "outside-workspace"}
