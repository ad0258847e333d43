"""Approved installs, from registries on loopback that want a login."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile

import pytest

from ecluse.grants.knowledge import tools
from tests.support.servers import basic, need, serving


@pytest.fixture
def index(work):
    folder = work.outside / "simple/two"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "two-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("two.py", "TWO = 2\n")
        wheel.writestr(
            "two-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: two\nVersion: 1.0"
        )
        wheel.writestr("two-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("two-1.0.dist-info/RECORD", "")
    work.environment |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_RETRIES": "0"}
    with serving(work.outside, authorization=basic("me:hunter2")) as server:
        yield server


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True, env={"HOME": str(folder)})
    return folder


def test_pip_install_into_the_workspaces_venv(work, index, venv):
    login = index.url.replace("//", "//me:hunter2@")
    work.write(work.home / ".config/pip/pip.conf", f"[global]\nindex-url = {login}/simple\n")
    work.on_host(f"{sys.executable} -m venv --without-pip .venv; cp -a {venv}/lib/. .venv/lib")
    result = work.run(".venv/bin/python -m pip install two")
    assert f"It may reach this machine's port {index.port}." in result.request.grants
    assert work.run(".venv/bin/python -c 'import two; print(two.TWO)'").output == "2\n"


def test_pip_install_into_an_active_venv_elsewhere(work, index, venv):
    work.write(work.home / ".netrc", "machine 127.0.0.1 login me password hunter2\n", 0o600)
    work.environment |= {
        "PATH": f"{venv}/bin:{work.environment['PATH']}",
        "PIP_INDEX_URL": f"{index.url}/simple",
    }
    try:
        work.run("pip install two")
        assert work.on_host("python -c 'import two; print(two.TWO)'") == "2"
    finally:
        work.on_host("pip uninstall -y two")


def test_a_fetch_that_no_analysis_foresaw_fails_at_once_and_names_the_grant(work, venv):
    work.write(work.home / ".config/pip/pip.conf", "[global]\nindex-url = https://mirror.invalid\n")
    work.environment["PATH"] = f"{venv}/bin:{work.environment['PATH']}"
    work.write("words", "pip download two")
    result = work.attempt("$(cat words)")
    assert (result.request, [each.grant for each in result.blocked]) == (None, ["registry:pypi"])
    assert "Retrying" not in result.output


@pytest.fixture
def registry(work):
    need("npm")
    about = {"name": "two", "version": "1.0.0", "bin": {"two": "index.js"}}
    files = {"package.json": json.dumps(about), "index.js": "#!/usr/bin/env node\nconsole.log(2)"}
    with tarfile.open(work.outside / "two.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    with serving(work.outside, authorization="Bearer hunter2") as server:
        version = about | {"dist": {"tarball": f"{server.url}/two.tgz"}}
        listing = {"name": "two", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        work.write(work.outside / "two", json.dumps(listing))
        work.write(
            work.home / ".npmrc",
            f"registry={server.url}\n//127.0.0.1:{server.port}/:_authToken=${{MY_TOKEN}}\n"
            f"prefix={work.home}/global\naudit=false\nfetch-retries=0\nupdate-notifier=false\n",
        )
        work.environment["MY_TOKEN"] = "hunter2"
        yield server


def test_npm_install_and_the_grant_ends_with_it(work, registry):
    work.write("package.json", "{}")
    public = tools()["npm"].hosts[0].partition(":")[0]
    assert public not in str(work.run("npm install two").request.grants)
    assert work.run("node_modules/.bin/two").output == "2\n"
    asked = len(registry.requests)
    work.write("later.js", f"console.log(process.env); fetch('{registry.url}/two')")
    later = work.attempt("node later.js")
    assert later.status != 0
    assert "hunter2" not in later.output
    assert len(registry.requests) == asked


def test_a_global_npm_install_reaches_its_real_destination(work, registry):
    work.environment["PATH"] += f":{work.home}/global/bin"
    work.run("npm install -g two")
    assert work.on_host("two") == "2"
    assert work.run("two").output == "2\n"
