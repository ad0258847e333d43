import shlex

import pytest

from ecluse.grants.model import Grants
from ecluse.sandbox.credentials.ssh import permitted_call

PUSH = Grants(remotes=("ssh://git@forge.example/team/x.git",), push=True)
FETCH = Grants(remotes=PUSH.remotes)
LOGIN = Grants(remotes=("ssh://box.example",))
UPLOAD = '''git@forge.example "git-upload-pack 'team/x.git'"'''
RECEIVE = UPLOAD.replace("upload", "receive")


@pytest.mark.parametrize(
    ("call", "grants"),
    [
        (f"-o SendEnv=GIT_PROTOCOL {UPLOAD}", FETCH),
        (f"-i /keys/a -o IdentitiesOnly=yes -p 22 {RECEIVE}", PUSH),
        ("git@forge.example git-lfs-authenticate team/x.git upload", PUSH),
        ("-p 2222 -l me box.example ls -l", LOGIN),
    ],
)
def test_granted_calls_run_on_the_host(call, grants):
    assert permitted_call(shlex.split(call), grants)


@pytest.mark.parametrize(
    ("call", "grants"),
    [
        (RECEIVE, FETCH),
        ("git@forge.example git-lfs-authenticate team/x.git upload", FETCH),
        (UPLOAD.replace("x.git", "y.git"), PUSH),
        (UPLOAD.replace("git@", "root@"), PUSH),
        (UPLOAD.replace("forge", "other"), PUSH),
        (f"-p 23 {UPLOAD}", PUSH),
        (f"{UPLOAD} '; ls'", PUSH),
        ("git@forge.example", PUSH),
        ("-o ProxyCommand=true box.example", LOGIN),
        ("-o HostName=other.example box.example", LOGIN),
        ("-F config box.example", LOGIN),
        ("-L 1:a:2 box.example", LOGIN),
        ("-E log box.example", LOGIN),
        ("-A box.example", LOGIN),
        ("", LOGIN),
    ],
)
def test_other_calls_do_not(call, grants):
    assert permitted_call(shlex.split(call), grants) is None


def test_words_after_the_host_are_never_options():
    call = permitted_call(["box.example", "-oProxyCommand=true"], LOGIN)
    assert call.arguments[-3:] == ("--", "box.example", "-oProxyCommand=true")


def test_a_named_known_hosts_file_is_only_read():
    call = permitted_call(["-o", "UserKnownHostsFile=/notes", "box.example"], LOGIN)
    assert {"GlobalKnownHostsFile=/notes", "UserKnownHostsFile=/dev/null"} < set(call.arguments)
