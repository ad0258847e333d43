"""Deep preview, in the real sandbox."""

import shutil
import socket

import pytest

from ecluse.api.verdict import Mode, Situation
from ecluse.checkpoints.model import OperationFilter
from ecluse.cli.preview import preview_alone
from ecluse.policy.loading.store import PolicyStore
from tests.support.checkpoints import actions

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture
def preview(project, monkeypatch):
    home = project.folder / "home"
    (home / ".config/ecluse").mkdir(parents=True)
    for name in ("XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "ECLUSE_ORG_POLICY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_STATE_HOME", str(project.state.parent))

    def run(script, policy=""):
        (home / ".config/ecluse/policy.toml").write_text(f"version = 1\n{policy}")
        root, before = str(project.root), project.picture()
        found = preview_alone(script, Situation(root, root, Mode.AUTO), PolicyStore().policy(root))
        assert project.picture() == before
        assert list(project.state.glob("sessions/*")) == []
        return found

    return run


@pytest.mark.parametrize(
    "script",
    [
        "echo 2 > a; touch same; chmod +x mode; ln -sf same link; rm -r d; mkdir -p n/m",
        "rm -r d; mkdir -p d/e; echo 1 > d/x; echo 2 > d/e/new",
        "mv d moved; rm a; mkdir a; echo 1 > a/b; echo 1 > d; mkdir -p node_modules/x",
        "rm link; mkdir link; echo 1 > link/x; echo 2 > d/e/y; chmod 0 d/e/y d/e",
    ],
)
def test_shows_what_a_real_run_then_does(project, preview, script):
    project.sh("mkdir -p d/e; echo 1 | tee a same mode d/x d/e/y; ln -s d link")
    found = preview(script)
    assert (found.unavailable, found.exit_status) == ("", 0)
    assert actions(found.changes) == project.run(script)
    assert found.diff == project.history.diff(OperationFilter(project.last))


def test_names_the_programs_and_what_was_refused(project, preview):
    project.sh("echo 'touch a; uname -a; exit 3' > script")
    found = preview("bash script", '[[ban]]\nid = "no-uname"\ncommand = "uname"')
    assert {"bash script", "touch a"} <= set(found.programs)
    assert "no-uname" in " ".join(found.refused)
    assert (found.exit_status, actions(found.changes)) == (3, {"a": "created"})


def test_reaches_nothing_outside(project, preview):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        found = preview(f"touch ../outside; echo > /dev/tcp/127.0.0.1/{port}")
    assert found.exit_status == 1
    assert not (project.folder / "outside").exists()


def test_secrets_are_pointed_out_and_masked(preview):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    found = preview(f"/bin/echo {token} > a; echo COLOUR=plum > new.env")
    assert [secret.path for secret in found.secrets] == ["a", "new.env"]
    assert token not in repr(found)
    assert "plum" not in found.diff


def test_says_so_where_there_is_no_overlay(preview, monkeypatch):
    monkeypatch.setenv("ECLUSE_SANDBOX", "none")
    assert "needs the full sandbox" in preview("touch a").unavailable
