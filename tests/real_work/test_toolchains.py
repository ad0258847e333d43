"""What builds offline on the host builds in the sandbox, unasked."""

import os
import sys
import zipfile

import pytest

from tests.support.servers import need


def unasked(work, command):
    result = work.run(command)
    assert (result.request, result.blocked) == (None, ())
    return result.output


def test_pytest_in_a_virtual_environment(work):
    work.on_host(f"{sys.executable} -m venv --without-pip .venv")
    [packages] = work.workspace.glob(".venv/lib/*/site-packages")
    pytests_folder = os.path.dirname(os.path.dirname(pytest.__file__))
    (packages / "pytest.pth").write_text(pytests_folder)
    work.environment |= {"PYTHONPATH": pytests_folder, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    work.write(
        "test_it.py",
        "import sys\ndef test_it(tmp_path):\n"
        "    (tmp_path / 'a').write_text('a')\n    assert sys.prefix.endswith('.venv')\n",
    )
    assert "1 passed" in unasked(
        work, ". .venv/bin/activate && python -m pytest --basetemp /tmp/inner"
    )


def test_python_multiprocessing_and_asyncio(work):
    work.write(
        "main.py",
        """\
import asyncio, multiprocessing, tempfile
async def main():
    path = tempfile.mkdtemp() + "/socket"
    async with await asyncio.start_unix_server(lambda _, w: w.write(b"unix\\n"), path):
        reader, writer = await asyncio.open_unix_connection(path)
        child = await asyncio.create_subprocess_exec("echo", "child", stdout=-1)
        print(await reader.readline(), await child.stdout.read(), await child.wait())
if __name__ == "__main__":
    for method in "fork", "forkserver", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(abs, [-1, -2]))
    with multiprocessing.Manager() as manager:
        print(manager.list([3]))
    asyncio.run(main())
""",
    )
    expected = "[1, 2]\n" * 3 + "[3]\nb'unix\\n' b'child\\n' 0\n"
    assert unasked(work, "python3 main.py") == expected


def test_npm_test(work):
    need("npm")
    work.write(work.home / ".npmrc", "//x.example/:_authToken=hunter2\n")
    work.write("package.json", '{"scripts": {"test": "node --test"}}')
    work.write("it.test.js", "require('node:test')('adds', () => require('assert').equal(1+1, 2))")
    assert "pass 1" in unasked(work, "npm test")


def test_make_with_gcc(work):
    need("make", "gcc")
    work.write("hello.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    work.write("Makefile", "run: hello\n\t@./hello\nhello: hello.c\n\t@gcc -o $@ $<\n")
    assert unasked(work, "make -j2") == "built\n"


def test_java(work):
    need("javac")
    work.write(
        "Main.java",
        "class Main { public static void main(String[] a) throws Exception {"
        ' java.io.File.createTempFile("abc", null); System.out.println("ran"); } }',
    )
    assert unasked(work, "javac Main.java && java Main") == "ran\n"


def test_cargo_test(work):
    need("cargo")
    work.write(work.home / ".cargo/credentials.toml", 'token = "hunter2"')
    work.write(
        work.home / ".cargo/config.toml",
        f'[source.crates-io]\nreplace-with = "here"\n[source.here]\ndirectory = "{work.outside}"\n',
    )
    work.write(work.outside / "two/Cargo.toml", '[package]\nname = "two"\nversion = "1.0.0"\n')
    work.write(work.outside / "two/.cargo-checksum.json", '{"files": {}}')
    work.write(work.outside / "two/src/lib.rs", "pub const TWO: u8 = 2;")
    work.write(
        "Cargo.toml",
        '[package]\nname = "it"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\ntwo = "1"\n',
    )
    work.write("src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, two::TWO); }")
    assert "1 passed" in unasked(work, "cargo test --lib")


@pytest.fixture
def go_project(work):
    """It depends on a module in a proxy folder."""
    need("go")
    versions = work.outside / "example.com/two/@v"
    module = "module example.com/two\n"
    work.write(versions / "v1.0.0.mod", module)
    work.write(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/two@v1.0.0/go.mod", module)
        archive.writestr("example.com/two@v1.0.0/two.go", "package two\nconst Two = 2\n")
    work.write("go.mod", "module it\ngo 1.19\nrequire example.com/two v1.0.0\n")
    work.write(
        "it_test.go",
        'package it\nimport ("testing"; "example.com/two")\n'
        "func TestIt(t *testing.T) { if two.Two != 2 { t.Fail() } }\n",
    )
    work.environment |= {"GOPROXY": work.outside.as_uri(), "GOSUMDB": "off", "GOFLAGS": "-mod=mod"}
    return work.home / "go/pkg/mod/example.com/two@v1.0.0"


def test_go_test_with_a_dependency_from_the_hosts_cache(work, go_project):
    work.on_host("go mod download example.com/two")
    work.environment["GOPROXY"] = "off"
    assert unasked(work, "go test -vet=off ./...").startswith("ok")


def test_writes_to_a_cache_last_for_the_workspace_and_stay_off_the_host(work, go_project):
    go_project.parent.mkdir(parents=True)
    work.write("fetch", "#!/bin/sh\n$(echo Z28= | base64 -d) list -deps -test . | grep two", 0o755)
    assert "downloading" in unasked(work, "./fetch")
    assert not go_project.exists()
    work.end_session()
    work.environment["GOPROXY"] = "off"
    assert unasked(work, "./fetch") == "example.com/two\n"


def test_an_approved_download_goes_to_the_real_cache(work, go_project):
    assert work.run("go mod download example.com/two").request
    assert (go_project / "two.go").exists()


def test_a_toolchain_in_the_home_folder(work):
    work.write(work.home / "kit/libexec/real", "#!/bin/sh\necho from the kit", 0o755)
    work.write(work.home / "kit/bin/tool", '#!/bin/sh\n"$(dirname $0)/../libexec/real"', 0o755)
    (work.home / "current").symlink_to("kit")
    work.environment["PATH"] += f":{work.home}/current/bin"
    assert unasked(work, "tool") == "from the kit\n"
