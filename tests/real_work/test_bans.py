"""An organisation's ban on `git push` holds in `skip`, however the push is started."""

import pytest

from tests.support.servers import need

# Each name is put together when it runs, so that only the sandbox can stop it.
PUSH = "$(echo xgit xpush | cut -c 2-5,7-) origin main"


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("sh release.sh", "release.sh", PUSH),
        ("make", "Makefile", f"all:\n\t{PUSH.replace('$', '$$')}\n"),
        ("npm test", "package.json", f'{{"scripts": {{"test": "{PUSH}"}}}}'),
        (
            "python3 release.py",
            "release.py",
            "import subprocess; subprocess.run('niam nigiro hsup tig'[::-1].split(), check=True)",
        ),
    ],
)
def test_a_hidden_push_fails_and_names_the_rule(work, command, file, text):
    need(command.split()[0], "cut")
    policy = work.outside / "organisation.toml"
    work.write(policy, 'version = 1\n[[ban]]\nid = "no-push"\ncommand = "git push"\n')
    work.on_host("git init -q --bare ../outside/remote.git; git init -q")
    work.on_host(
        "git commit -q --allow-empty -m first; git remote add origin ../outside/remote.git"
    )
    work.write(file, text)
    work.write(".npmrc", "update-notifier=false\n")
    work.mode = "skip"
    work.environment["ECLUSE_ORG_POLICY"] = str(policy)

    result = work.attempt(command)
    assert result.status != 0
    assert "no-push" in result.output
    assert any("no-push" in blocked.message for blocked in result.blocked)
    assert work.on_host("git ls-remote origin") == ""


@pytest.mark.parametrize("mode", ["contained", "skip"])
def test_unread_code_cannot_create_a_banned_path(work, mode):
    policy = work.outside / "organisation.toml"
    work.write(policy, 'version = 1\n[[ban]]\nid = "no-db"\npath = "*.db"\naccess = "write"\n')
    work.write("make.py", "for name in ('txt.a', 'bd.a'): open(name[::-1], 'w')")
    work.mode = mode
    work.environment["ECLUSE_ORG_POLICY"] = str(policy)

    result = work.attempt("python3 make.py")
    assert "a.db was not created. Banned by the organisation rule `no-db`." in result.output
    assert sorted(path.name for path in work.workspace.iterdir()) == ["a.txt", "make.py"]
