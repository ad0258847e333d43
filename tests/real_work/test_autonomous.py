"""What `autonomous` runs unasked really works, and lends no login to other code."""

import json
import sys

import pytest

from tests.real_work.test_installs import index, registry, venv  # noqa: F401
from tests.support.servers import Git, basic, serving


@pytest.fixture
def work(work):
    work.mode = "autonomous"
    work.on_host("git init -q && echo 1 > a && git add a && git commit -qm first")
    return work


def reason(result):
    return result.request.verdict.reason if result.request else ""


def test_a_fetch_with_a_login_runs_unasked_and_a_push_does_not(work):
    work.on_host("git clone -q --bare . ../outside/remote.git")
    with serving(work.outside, Git, basic("me:hunter2")) as server:
        work.write(work.home / ".git-credentials", server.url.replace("//", "//me:hunter2@") + "\n")
        work.on_host("git config --global credential.helper store")
        work.on_host(f"git remote add origin {server.url}/remote.git")
        assert reason(work.run("git fetch && git rebase origin/main")) == ""
        work.write(".git/hooks/post-merge", "#!/bin/sh\n", 0o755)
        assert reason(work.run("git fetch origin")) == ""
        assert "shared with the post-merge hook" in reason(work.run("git pull origin main"))
        assert "pushes" in reason(work.run("git push origin main"))


def test_the_forges_login_goes_to_no_program_of_the_workspace(work):
    stand_in = '#!/bin/sh\n[ "$1" = auth ] && echo lent || echo "$2 with $GH_TOKEN"\n'
    work.write(work.outside / "bin/gh", stand_in, 0o755)
    work.environment["PATH"] = f"{work.workspace}/bin:{work.outside}/bin:{work.environment['PATH']}"
    done = work.run("gh pr view 1 | head -1")
    assert (reason(done), done.output) == ("", "view with lent\n")
    work.write("bin/head", "#!/bin/sh\n", 0o755)
    assert "the workspace's own head" in reason(work.run("gh pr view 1 | head -1"))


def test_an_install_from_the_lockfile_runs_unasked_unless_it_gets_a_login(work, registry):  # noqa: F811
    with serving(work.outside) as public:
        needs = {"dependencies": {"two": "1.0.0"}}
        locked = {"version": "1.0.0", "resolved": f"{public.url}/two.tgz"}
        packages = {"": needs, "node_modules/two": locked}
        work.write("package.json", json.dumps(needs))
        work.write("package-lock.json", json.dumps({"lockfileVersion": 3, "packages": packages}))
        with_login = (work.home / ".npmrc").read_text().replace(registry.url, public.url)
        work.write(work.home / ".npmrc", f"registry={public.url}\naudit=false\nfund=false\n")
        assert reason(work.run("npm ci 2>&1 | tail -1 && node -e 'require(`two`)'")) == ""
        assert (work.workspace / "node_modules/two/index.js").exists()
        work.daemon.approver.undo(work.session)
        assert not (work.workspace / "node_modules").exists()
        work.write("reach.js", f"fetch('{public.url}/two.tgz')")
        done = work.attempt("npm ci && node reach.js")
        assert (reason(done), [each.grant for each in done.blocked]) == ("", ["registry:npm"])
        work.write(work.home / ".npmrc", with_login)
        assert "Your login for the registry" in reason(work.run("npm ci"))


def test_git_takes_no_secret_or_protected_file_away_unasked(work):
    assert reason(work.run("touch b && git clean -f")) == ""
    for name, words in ((".env", "credentials"), (".ecluse.toml", "protected")):
        work.write(name, "version = 1\n")
        assert words in reason(work.run("git clean -f"))


def test_no_commit_brings_a_protected_file_in_unasked(work):
    blob = "$(echo {} | git hash-object -w --stdin)"
    work.run(f"git update-index --add --cacheinfo 100644,{blob},.vscode/tasks.json")
    steps = [
        work.attempt(step) for step in ("git commit -m x", "git reset --hard", "git checkout .")
    ]
    assert any(map(reason, steps)) or not (work.workspace / ".vscode/tasks.json").exists()


def test_a_login_in_gits_settings_is_no_reason_to_ask(work):
    work.on_host("git remote add origin https://me:hunter2@example.com/shop.git")
    assert reason(work.run("echo 2 > a && git add -A && git commit -m x && git switch -c b")) == ""
    assert "hunter2" in (work.workspace / ".git/config").read_text()


def test_a_key_in_a_tracked_file_asks_only_where_git_would_take_it(work):
    work.on_host("echo KEY= > .env && mkdir sub && git add .env && git commit -qm example")
    work.write(".env", "KEY=only-this-machine-knows\n")
    assert reason(work.run("echo 2 > a && git add a && git commit -m x && git tag v1")) == ""
    for command in ("git commit -am x", "cd sub && git add ..", "git stash"):
        assert "may record or take away" in reason(work.run(f"echo 3 >> a && {command}")), command
        work.on_host("git reset -q --soft v1 && git reset -q && git stash clear")
        work.write(".env", "KEY=only-this-machine-knows\n")


def test_pinned_requirements_install_unasked_from_the_registries_that_were_set(work, index, venv):  # noqa: F811
    work.on_host(f"{sys.executable} -m venv --without-pip .venv; cp -a {venv}/lib/. .venv/lib")
    work.write("requirements.txt", "two==1.0\n")
    install = ".venv/bin/python -m pip install -q -r requirements.txt"
    with serving(work.outside) as public:
        work.write(work.home / ".config/pip/pip.conf", f"[global]\nindex-url={public.url}/simple\n")
        done = work.run(f"{install} && .venv/bin/python -c 'import two; print(two.TWO)'")
        assert (reason(done), done.output) == ("", "2\n")
        work.write("more-requirements.txt", f"-i {index.url}/simple\n")
        assert "names a registry" in reason(work.run(install))
