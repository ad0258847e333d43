"""What the full sandbox makes harmless is not asked about."""

import fnmatch

import pytest

from ecluse.grants.knowledge import system, tools
from ecluse.grants.user import User

# As autoconf writes them.
CONFIGURE = """#!/bin/sh
(set) 2>&1 | sed -n 1p >> config.log
(/usr/convex/getsysinfo) 2>/dev/null || echo unknown
(hostinfo) 2>/dev/null || echo unknown
test -r /usr/local/etc/config.site && . /usr/local/etc/config.site
cat /etc/os-release /proc/cpuinfo >> config.log
if test -d / && ls -L / >/dev/null; then rm -rf conftest* "$ac_tmp"; fi
"""


@pytest.mark.parametrize(
    "command",
    [
        "test -e .. && [ -d ../.. ] && [[ -d / ]]",
        "ls /usr/bin | grep python",
        "grep -rn printf /usr/include",
        "sed -n 1,9p ~/go/pkg/mod/example.com/a@v1/a.go",
        "find ~/.cargo/registry -name lib.rs",
        "rm -rf /tmp/ecluse-absent/build",
        "echo DEBUG=1 > /tmp/ecluse-absent.env",
        'scratch=$(mktemp -d); rm -rf "$scratch"',
    ],
)
def test_it_asks_only_without_the_sandbox(desk, command):
    assert desk.decision(command) == "allow"
    assert desk.decision(command, sandboxed=False) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "ls ..",
        "grep -r password /usr/local",
        "test -e ../other",
        "cat /etc/os-release",
        "touch /usr/lib/x",
        "cd /usr/share && make",
        "cat ~/.nvm/.npmrc",
        "cat ~/go/pkg/mod/../../../.ssh/config",
        "rm -rf /tmp/ecluse-absent/../../srv/x",
        'rm -rf "$(mktemp -d)/../../srv/x"',
        "env",
    ],
)
def test_its_neighbours_still_ask(desk, command):
    assert desk.decision(command, "autonomous") == "ask"


def test_a_configure_script_runs_unasked_and_one_that_reads_the_persons_files_does_not(desk):
    desk.write("configure", CONFIGURE)
    assert desk.verdict("./configure --prefix=/usr/local && make", "contained").decision == "allow"
    for line in ("cat ../other/notes.txt", "cat ~/.aws/credentials", "touch /usr/local/x"):
        desk.write("configure", CONFIGURE + line)
        assert desk.decision("./configure", "contained") == "ask"


def test_every_sandbox_shows_what_counts_as_a_toolchain(desk):
    places = desk.policy.places
    user = User(str(desk.workspace), {}, places)
    patterns = [
        p for tool in tools().values() for p in (*tool.toolchains, *tool.caches, *tool.stores)
    ]
    shown = [*system().folders, *user.paths(pattern.replace("*", "") for pattern in patterns)]
    for path in [*places.toolchains.patterns, *places.probed]:
        path = path.replace("*", "") + "/"
        assert path.startswith("/proc/") or any(fnmatch.fnmatch(path, f"{s}/*") for s in shown), (
            path
        )
