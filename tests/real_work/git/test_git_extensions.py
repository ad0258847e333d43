"""Large files and signatures."""

import pytest

from tests.support.servers import need

TEST_WITH_A_REPOSITORY = """\
import subprocess, tempfile
with tempfile.TemporaryDirectory() as folder:
    for step in ("init -q", "commit -q --allow-empty -m t", "tag v1"):
        subprocess.run(["git", *step.split()], cwd=folder, check=True)
"""


@pytest.mark.parametrize("is_linked", [False, True])
def test_reading_a_repository_with_a_changed_large_file(work, is_linked):
    need("git-lfs")
    work.on_host("git init -q; git lfs install; git lfs track '*.bin'; echo one > a.bin")
    work.on_host("git add -A; git commit -qm one")
    objects = work.workspace / ".git/lfs/objects"
    if is_linked:
        work.on_host("git worktree add -q ../linked")
        work.workspace = work.root / "linked"
    work.write("a.bin", "two\n")
    before = sorted(objects.rglob("*"))
    commands = "git status --short", "git diff --stat", "git lfs status"
    results = [work.run(command) for command in commands]
    assert sorted(objects.rglob("*")) == before
    assert [each.request for each in results] == [None] * 3
    assert [each.output.strip() for each in results] == list(map(work.on_host, commands))
    work.run("git commit -qam two")
    assert work.run("git cat-file --filters HEAD:a.bin").output == "two\n"


@pytest.fixture
def signing(work):
    need("gpg")
    try:
        work.on_host("gpg --batch --passphrase '' --quick-gen-key ann@example.com ed25519")
        work.on_host(
            "git config --global commit.gpgSign true; git config --global tag.gpgSign true"
        )
        work.on_host("git config --global user.signingKey ann@example.com")
        work.on_host("git init -q; git commit -q --allow-empty -m signed; gpg --check-trustdb")
        yield
    finally:
        work.on_host("gpgconf --kill all")


def test_with_signing_on(work, signing):
    work.write("test_it.py", TEST_WITH_A_REPOSITORY)
    assert work.run("python3 test_it.py").request is None
    assert work.run("git log -1 --format=%G?").output == "G\n"
    work.run("git commit -q --allow-empty -m second && git verify-commit HEAD")
    assert work.on_host("git log -1 --format='%G? %s'") == "G second"
    work.write("keys.py", "import os; print(*os.listdir(os.path.expanduser('~/.gnupg')))")
    assert "private" not in work.run("python3 keys.py").output
