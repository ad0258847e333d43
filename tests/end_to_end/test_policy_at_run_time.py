"""Rules by target and package, and rules on trial, for code that Ecluse cannot read.

kubectl and pip are stand-ins that only print. They are called by path, since a version manager's
shim can put the real ones first on PATH. The remote is a scratch repository.
"""

import json
import subprocess
import sys

import pytest

from ecluse.client import collect
from tests.support.daemon import Daemon
from tests.support.policy import rule

POLICY = [
    rule("ban", id="prod", command="kubectl", target="prod"),
    rule("ban", id="main", command="git push", target="main"),
    rule("ban", id="package", package="pypi:no-such"),
    rule("ban", id="soon", command="kubectl delete", enforce=False),
    rule("ban", id="later", path="schema.sql", access="write", enforce=False),
]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("policy"))
    (programs := daemon.workspace / "bin").mkdir()
    for name in ("kubectl", "pip"):
        (programs / name).write_text("#!/bin/sh\necho ran\n")
        (programs / name).chmod(0o755)
    setup = "git init -qb main; git init -q --bare remote.git; git remote add origin ./remote.git;"
    setup += "git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m one"
    subprocess.run(setup, shell=True, cwd=daemon.workspace, env=daemon.environment, check=True)
    daemon.organisation("version = 1\n" + "".join(POLICY))
    with daemon:
        yield daemon


def output(daemon, command, mode):
    done = collect(daemon.agent.execute(daemon.open(mode), command))
    return (done.stdout + done.stderr).decode()


def hidden(daemon, script, mode="skip"):
    """Runs shell text that only Python sees, and so only the sandbox can judge."""
    code = f"import os; os.system(bytes.fromhex({script.encode().hex()!r}))"
    (daemon.workspace / "task.py").write_text(code)
    return output(daemon, f"{sys.executable} -S task.py", mode)


@pytest.mark.parametrize(
    ("script", "refusing"),
    [
        ("bin/kubectl --context dev get pods", None),
        ("echo 'current-context: dev' > k; KUBECONFIG=k bin/kubectl get pods", None),
        ("echo 'current-context: prod' > k; KUBECONFIG=k bin/kubectl get pods", "prod"),
        ("bin/kubectl --context dev --server https://cluster.invalid get pods", "prod"),
        ("git push origin HEAD:topic && echo ran", None),
        ("git push -u origin HEAD", "main"),
        ("git -c remote.origin.push=HEAD:main -c alias.p=push p", "main"),
        ("git config -f g remote.origin.push HEAD:main; GIT_CONFIG_GLOBAL=$PWD/g git push", "main"),
        ("echo No_Such > r; bin/pip install -r r", "package"),
        ("bin/pip install other", None),
    ],
)
def test_a_ban_holds_for_what_a_program_starts(guarded, script, refusing):
    said = hidden(guarded, script)
    assert ("ran\n" in said) == (refusing is None), said
    assert refusing is None or f"rule `{refusing}`" in said
    assert not (guarded.workspace / "remote.git/refs/heads/main").exists()


def test_a_settings_file_is_read_as_the_program_would_see_it(guarded):
    script = "k=$(mktemp); echo 'current-context: dev' > $k; KUBECONFIG=$k bin/kubectl get pods"
    with guarded.answering():  # here /tmp is the sandbox's own
        assert hidden(guarded, script, "contained") == "ran\n"


@pytest.mark.parametrize("folder", ["$(mktemp -d)", "~"])
def test_pushes_in_the_sandboxs_own_folders_are_judged_by_their_branch(guarded, folder):
    script = f"""cd {folder}; git init -q --bare r; git init -qb dev w; cd w
    git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m one
    git remote add origin ../r; git push -qu origin HEAD && git push -q && echo pushed
    git config -f ../g remote.origin.push HEAD:main; GIT_CONFIG_GLOBAL=$PWD/../g git push
    git config include.path $PWD/../g; git push; git config --unset include.path
    git switch -qc main; git push origin HEAD; git -C ../r branch"""
    with guarded.answering():
        said = hidden(guarded, script, "contained")
    assert said.startswith("pushed\n  dev\n") and said.count("not permitted") == 3, said


def test_an_unknown_target_runs_only_when_a_person_has_accepted_that(guarded):
    command = "bin/kubectl --cluster other get pods"
    with guarded.answering() as asked:
        assert "ran" in output(guarded, command, "contained")
        assert "rule `prod`" in hidden(guarded, command, "contained")
    assert asked[0].verdict.rule == "prod"


def test_trials_are_recorded_once_and_stop_nothing(guarded):
    assert output(guarded, "bin/kubectl --context dev delete pod a", "skip") == "ran\n"
    assert hidden(guarded, "bin/kubectl --context dev delete pod b") == "ran\n"
    assert hidden(guarded, "echo a > schema.sql; echo b >> schema.sql; cat schema.sql") == "a\nb\n"
    report, files = map(json.loads, guarded.cli("policy", "trials", "--json").stdout.splitlines())
    assert (files["rule"], files["refused"]) == ("later", 1)
    assert (report["rule"], report["refused"]) == ("soon", 2)
    assert [each["command"][-5:] for each in report["commands"]] == ["pod a", "pod b"]
    assert "soon: would have refused 2" in guarded.cli("policy", "trials").stdout
