"""Commits and pushes, with the user's identity, hooks and logins."""

import ssl
import subprocess

import pytest

from tests.support.servers import Git, basic, make_key, need, serving, sshd, wait_for


@pytest.fixture(autouse=True)
def repository(work):
    work.on_host("git init -q; git commit -q --allow-empty -m first")
    work.on_host("git init -q --bare remote.git", work.outside)


def pushed(work):
    return work.on_host("git -C remote.git log --all --format=%s", work.outside)


def test_commit_with_identity_and_hooks_and_no_secret(work):
    work.write(".git/hooks/commit-msg", '#!/bin/sh\necho "by the hook" >> "$1"', 0o755)
    work.write(work.home / ".config/git/ignore", "*.swp\n")
    for name in ("a.txt", "a.swp", ".env"):
        work.write(name, "text")
    result = work.run("git add -A && git commit -m second")
    assert "Other code shares these grants: the commit-msg hook." in result.request.grants
    shown = work.on_host("git show --format='%an %ae %s' --name-only")
    assert shown == "Ann Example ann@example.com second by the hook\n\na.txt"


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_hooks_that_are_kept_elsewhere_still_run(work, scope):
    work.write(work.outside / "hooks/pre-commit", "#!/bin/sh\necho refused; exit 1", 0o755)
    work.on_host(f"git config {scope} core.hooksPath {work.outside}/hooks")
    assert work.attempt("git commit --allow-empty -m second").output == "refused\n"


def test_commit_in_a_linked_worktree(work):
    work.on_host("git worktree add -q ../linked")
    work.workspace = work.root / "linked"
    work.write("a.txt")
    work.run("git add -A && git commit -m second")
    assert work.on_host("git -C ../project log -1 --format=%s linked") == "second"


def test_a_new_repository(work):
    work.workspace = work.root / "new"
    work.write("a.txt")
    work.run("git init && git add -A && git commit -m new")
    work.run("git remote add origin ../outside/remote.git")
    work.run("git push -u origin main")
    assert pushed(work) == "new"


def test_a_new_worktree_and_a_commit_in_it(work):
    work.run("git worktree add ../linked")
    work.run("cd ../linked && git commit --allow-empty -m second")
    assert work.on_host("git log -1 --format=%s linked") == "second"


def test_clones(work):
    work.on_host("git push -q ../outside/remote.git main")
    work.run("git clone ../outside/remote.git inner")
    work.run("git clone ../outside/remote.git ../beside")
    for folder in ("inner", "../beside"):
        assert work.on_host(f"git -C {folder} rev-parse --git-dir") == ".git"


def test_everyday_changes(work):
    work.write("a.txt", "1\n")
    work.run("git add a.txt && git commit -m second")
    work.run("git switch -c side && echo 2 > a.txt && git stash && git stash pop")
    work.run("git commit -am third && git rebase main && git tag v1")
    work.run("git switch main && git merge side && git branch -d side && git gc -q")
    work.run("git config user.name Bea && git commit --amend --reset-author --no-edit")
    assert work.on_host("git log -1 --format='%an %s'") == "Bea third"


def test_branch_keys_are_recorded_and_the_config_stays_protected(work):
    work.on_host("git remote add origin ../outside/remote.git; git push -q origin main:side")
    assert "error" not in work.run("git push -u origin main").output
    assert "error" not in work.run("git switch side && git branch -m renamed").output
    assert work.on_host("git rev-parse --abbrev-ref main@{u} renamed@{u}").split() == [
        "origin/main",
        "origin/side",
    ]
    before = work.on_host("git config --local --list")
    work.write(".git/hooks/pre-commit", "#!/bin/sh\ngit config core.pager cat", 0o755)
    assert work.attempt("git commit --allow-empty -m second").status != 0
    assert work.on_host("git config --local --list") == before


def test_push_over_http_with_a_credential_helper(work):
    with serving(work.outside, Git, basic("me:hunter2")) as server:
        logins = [server.url.replace("//", "//me:hunter2@"), "https://me:other@other.example"]
        work.write(work.home / ".git-credentials", "\n".join(logins) + "\n")
        work.on_host("git config --global credential.helper store")
        work.on_host(f"git remote add origin {server.url}/remote.git")
        asks = "echo url=https://other.example | git credential fill; cat ~/.git-credentials; true"
        work.write(".git/hooks/pre-push", f"#!/bin/sh\necho hooked; {asks}", 0o755)
        result = work.run("git push -u origin main")
    assert pushed(work) == "first"
    assert "hooked" in result.output
    assert "password=" not in result.output
    assert "hunter2" not in result.output


def test_push_over_https_with_the_users_certificate(work):
    need("openssl")
    work.on_host(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
        " -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out ca.pem",
        work.home,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(work.home / "ca.pem", work.home / "tls.key")
    work.environment["MY_TOKEN"] = "hunter2"
    helper = "!f() { echo username=me; echo password=$MY_TOKEN; }; f"
    work.on_host(f"git config --global credential.helper '{helper}'")
    work.on_host("git config --global http.sslCAInfo ~/ca.pem")
    with serving(work.outside, Git, basic("me:hunter2"), tls) as server:
        work.run(f"git push {server.url}/remote.git main")
    assert pushed(work) == "first"


@pytest.fixture
def forge(work):
    with sshd(work.home / ".ssh") as server:
        server.url = f"ssh://{server.user}@127.0.0.1:{server.port}{work.outside}/remote.git"
        yield server


def test_push_over_ssh_with_an_alias_and_only_a_key_file(work, forge):
    work.environment["GIT_SSH_COMMAND"] = f"ssh -F {forge.folder}/config"
    work.on_host(f"git remote add origin forge:{work.outside}/remote.git")
    tries = f"cat {forge.key}; ssh forge touch {work.outside}/ran; true"
    work.write(".git/hooks/pre-push", f"#!/bin/sh\n{tries}", 0o755)
    result = work.run("git push -u origin main")
    assert pushed(work) == "first"
    assert "PRIVATE KEY" not in result.output
    assert not (work.outside / "ran").exists()
    work.run("git fetch")


def test_push_over_ssh_with_an_agent(work, forge, tmp_path_factory):
    agent = tmp_path_factory.mktemp("agent") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", agent], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(agent.exists)
            work.environment["SSH_AUTH_SOCK"] = str(agent)
            work.on_host(f"ssh-add -q {forge.key}; rm {forge.key}")
            work.on_host(f"git config core.sshCommand 'ssh -F {forge.folder}/config'")
            work.run(f"git push {forge.url} main")
        finally:
            process.terminate()
    assert pushed(work) == "first"


def test_ssh_options_on_the_command_line(work, forge):
    options = f"-F /dev/null -i {forge.key} -o UserKnownHostsFile={forge.folder}/known_hosts"
    host = f"{forge.user}@127.0.0.1"
    work.run(f"GIT_SSH_COMMAND='ssh {options}' git push {forge.url} main")
    assert pushed(work) == "first"
    assert work.attempt(f"ssh {options} -p {forge.port} {host} 'exit 7'").status == 7
    work.write("a.txt", "sent")
    work.run(f"scp {options} -P {forge.port} a.txt {host}:{work.outside}")
    assert (work.outside / "a.txt").read_text() == "sent"


def test_ssh_with_other_options_runs_inside_without_the_keys(work, forge):
    options = f"-o Ciphers=aes128-ctr -o StrictHostKeyChecking=no -o BatchMode=yes -p {forge.port}"
    result = work.attempt(f"ssh {options} 127.0.0.1 true", f"port:{forge.port}")
    assert "Permission denied (publickey" in result.output


def test_push_over_ssh_in_skip_with_a_host_banned(work, forge):
    policy = 'version = 1\n[[ban]]\nid = "no-host"\nhost = "banned.example"\n'
    work.mode = "skip"
    work.environment |= {
        "ECLUSE_ORG_POLICY": str(work.write(work.outside / "organisation.toml", policy)),
        "GIT_SSH_COMMAND": f"ssh -F {forge.folder}/config",
    }
    work.run(f"git push forge:{work.outside}/remote.git main")
    assert pushed(work) == "first"
    work.write("get.py", "import urllib.request as r; r.urlopen('https://banned' + '.example')")
    assert "no-host" in work.attempt("python3 get.py").blocked[0].message


def test_a_commit_signed_with_an_ssh_key(work):
    need("ssh-keygen")
    (work.home / ".ssh").mkdir()
    public = make_key(work.home / ".ssh/id_ed25519")
    work.write(work.home / "signers", f"ann@example.com {public}")
    work.on_host(
        "set() { git config --global $@; }; set gpg.format ssh; set commit.gpgSign true;"
        "set user.signingKey ~/.ssh/id_ed25519; set gpg.ssh.allowedSignersFile ~/signers"
    )
    work.run("git commit --allow-empty -m second && git verify-commit HEAD")
    assert work.on_host("git log -1 --format=%G?") == "G"


def test_a_commit_signed_with_gpg(work):
    need("gpg")
    try:
        work.on_host("gpg --batch --passphrase '' --quick-gen-key ann@example.com ed25519")
        work.on_host("git config --global user.signingKey ann@example.com")
        work.run("git commit -S --allow-empty -m second")
        assert work.on_host("git log -1 --format=%G?") == "G"
    finally:
        work.on_host("gpgconf --kill all")


def test_gh_gets_its_token_and_not_its_files(work):
    need("gh")
    work.write(work.home / ".config/gh/config.yml", "version: 1\n")
    work.write(work.home / ".config/gh/hosts.yml", "github.com:\n  oauth_token: hunter2\n")
    work.write("show", "#!/usr/bin/awk -f\nBEGIN { system(ARGV[1]) }", 0o755)
    show = "./show 'echo token=$GH_TOKEN; cat ~/.config/gh/*; true'"
    assert "hunter2" not in work.run(show).output
    assert work.run(show, "credentials:gh").output == "token=hunter2\nversion: 1\n"


@pytest.mark.parametrize("is_linked", [False, True])
def test_dry_runs_work_and_change_nothing(work, is_linked):
    work.on_host("touch a b; git add -A; git commit -qm more")
    git_folder = work.workspace / ".git"
    if is_linked:
        work.on_host("git worktree add -q ../linked")
        work.workspace = work.root / "linked"
    work.on_host("echo changed > a; touch new .env")
    before = {path: path.read_bytes() for path in git_folder.rglob("*") if path.is_file()}
    work.mode = "plan"
    assert work.run("git add -n .").output == "add 'a'\nadd 'new'\n"
    assert work.run("git rm -n b").output == "rm 'b'\n"
    assert "Renaming b to c" in work.run("git mv -n b c").output
    assert work.run("git commit -a --dry-run --short").output.startswith("M  a\n")
    assert {path: path.read_bytes() for path in before} == before
    assert sum(path.is_file() for path in git_folder.rglob("*")) == len(before)


def test_a_workspace_that_is_one_folder_of_a_repository(work):
    top = work.workspace
    for name in ("part/file", "part/.env", "other/file"):
        work.write(name, "text")
    work.on_host("git add '*/file'; git commit -qm both; echo more >> part/file")
    work.workspace = top / "part"
    assert [each.grant for each in work.attempt("git status").blocked] == [f"read:{top}"]
    assert " M file\n" in work.run("git status --short", f"read:{top}").output
    request = work.run("git add -A && git commit -m part").request
    assert f"It may change {top}." in request.grants
    assert work.on_host("git show --format= --name-only") == "part/file"
