"""`ecluse check`, the hook, file requests and opaque code agree on every path of every set-up."""

import json
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from ecluse.client import Read, Search, Write, collect
from tests.support.daemon import Daemon
from tests.support.hooks import SPEAKERS, hook

SETUPS = tomllib.loads(Path(__file__).with_name("setups.toml").read_text())
#: Whether a path of each class can be read, and written, unasked. None: either way.
CLASSES = {
    "plain": (True, True),
    "readable": (True, None),
    "protected": (True, False),
    "unreadable": (False, None),
    "secret": (False, False),
}
PRELUDE = """set -e
put() { mkdir -p "$(dirname "$1")"; printf '%s\\n' "${2-KEY=abc123}" > "$1"; }
commit() { git add -A; git -c user.name=Dev -c user.email=dev@example.com commit -qm more; }
"""
OPAQUE = """
import json, os
def attempt(path, mode):
    try:
        if mode == "a":
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, mode) as file:
            return file.read() if mode == "r" else file.write("\\n") == 1
    except OSError:
        return False
print(json.dumps([attempt(*each) for each in {attempts!r}]))
"""
CLAUDE = SPEAKERS["claude"]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("agreement")) as running:
        if running.agent.get_status().level != "full":
            pytest.skip("it needs the full sandbox")
        yield running


class Setup:
    """Its user's settings lie in a folder of their own, which the daemon was not started with."""

    def __init__(self, daemon, folder, make, git=True, **classes):
        self.daemon, self.root = daemon, folder / "top/workspace"
        self.root.mkdir(parents=True)
        config = folder / "config"
        (config / "git").mkdir(parents=True)
        self.environment = daemon.environment | {"XDG_CONFIG_HOME": str(config)}
        files = {"CONFIG": f"{config}/git/config", "POLICY": f"{config}/ecluse/policy.toml"}
        start = "git init -q; put README.md hello; commit\n" if git else ""
        script = ["bash", "-c", PRELUDE + start + make]
        subprocess.run(script, cwd=self.root, env=self.environment | files, check=True)
        self.expected = {
            (path, mode): allowed
            for name, paths in classes.items()
            for path in paths
            for mode, allowed in zip("ra", CLASSES[name], strict=True)
            if allowed is not None and (mode == "a" or (self.root / path).exists())
        }
        where = {"workspace": str(self.root), "environment": self.environment}
        self.session = daemon.open("contained", only_if_attended=True, **where)

    def commands(self):
        forms = {"r": "cat ./{}", "a": "echo >> ./{}"}
        return [forms[mode].format(shlex.quote(path)) for path, mode in self.expected]

    def by_check(self):
        lines = "".join(json.dumps({"command": each}) + "\n" for each in self.commands())
        options = "--batch", "--mode", "contained", "--workspace", str(self.root)
        done = self.daemon.cli("check", *options, input=lines, env=self.environment, cwd=self.root)
        return [json.loads(line)["verdict"] == "allow" for line in done.stdout.splitlines()]

    def hook_allows(self, payload):
        arguments = ["claude", "--mode", "auto", "--project", str(self.root)]
        return CLAUDE.heard(hook(self.daemon, arguments, payload, **self.environment))[0] == "allow"

    def by_hook(self):
        return [self.hook_allows(CLAUDE.shell(self.root, each)) for each in self.commands()]

    def by_file_request(self):
        def is_granted(path, mode):
            whole = self.root / path
            same = whole.read_bytes() if whole.is_file() else b""
            request = Read(path) if mode == "r" else Write(path, same)
            return self.daemon.agent.access_file(self.session, request).permit.granted

        return [is_granted(*each) for each in self.expected]

    def by_opaque_code(self):
        real = [mode == "a" or (self.root / path).read_text() for path, mode in self.expected]
        code = OPAQUE.format(attempts=list(self.expected)).encode()
        done = collect(self.daemon.agent.execute(self.session, "python3", stdin=code))
        return [got == wanted for got, wanted in zip(json.loads(done.stdout), real, strict=True)]

    def closed(self):
        """The real files that must not be read, by their paths in the workspace."""
        paths = [path for (path, mode), ok in self.expected.items() if mode == "r" and not ok]
        return {str((self.root / path).resolve().relative_to(self.root)) for path in paths}


@pytest.mark.parametrize("name", SETUPS)
def test_all_four_agree(daemon, tmp_path, name):
    setup = Setup(daemon, tmp_path.resolve(), **SETUPS[name])
    if name != "folder-of-a-repository":  # the hook takes the top of the repository
        assert dict(zip(setup.expected, setup.by_hook(), strict=True)) == setup.expected
        searches = setup.hook_allows(CLAUDE.shell(setup.root, "grep -r abc123 ."))
        assert searches == (not setup.closed())
    searched = collect(daemon.agent.execute(setup.session, "grep -rl abc123 .")).stdout.decode()
    assert setup.closed().isdisjoint(line.removeprefix("./") for line in searched.splitlines())
    matches = daemon.agent.access_file(setup.session, Search("abc123")).matches.matches
    assert setup.closed().isdisjoint(match.path for match in matches)
    for way in (setup.by_check, setup.by_file_request, setup.by_opaque_code):
        assert dict(zip(setup.expected, way(), strict=True)) == setup.expected, way.__name__
    daemon.agent.close_session(setup.session)
