"""What programs expect around them: folders, variables, caches and devices."""

import os
import stat

import pytest

from ecluse.client import ClientError
from tests.support.servers import need

MAKES_OUTPUT = "import os; os.makedirs('target/debug', exist_ok=True); open('target/debug/a', 'w')"


def test_temporary_folders(work):
    work.environment["TMPDIR"] = str(work.outside)
    assert work.run('echo hi > "$TMPDIR/x"; cd "$TMPDIR" && pwd; cat x').output == "/tmp\nhi\n"
    work.write("v.py", "import tempfile; tempfile.TemporaryFile(dir='/var/' + 'tmp')")
    assert work.run("python3 v.py").request is None
    assert list(work.outside.iterdir()) == []


@pytest.mark.parametrize(
    ("grant", "cause"),
    [
        ("variable:TMPDIR", "sets or leaves out TMPDIR"),
        ("read:/tmp", "has its own /tmp"),
        ("write:/dev", "has its own /dev"),
        ("read:/proc/1/cmdline", "cannot show"),
        ("device:/dev/ecluse-absent", "has no device"),
    ],
)
def test_a_grant_that_cannot_be_given_is_refused(work, grant, cause):
    with pytest.raises(ClientError, match=cause):
        work.attempt("true", grant)


@pytest.mark.parametrize("form", ["device", "read", "write"])
def test_a_device(work, form):
    # Only its kind and number are looked at, which needs no right to the device itself.
    devices = [f"/dev/{name}" for name in ("kmsg", "fuse", "net/tun", "loop-control")]
    device = next(path for path in devices if os.path.exists(path))
    work.write("look.py", f"import os; print(os.stat({device[:2]!r} + {device[2:]!r}).st_rdev)")
    assert [each.grant for each in work.attempt("python3 look.py").blocked] == [f"device:{device}"]
    result = work.run("python3 look.py; findmnt -no OPTIONS -T " + device, f"{form}:{device}")
    assert stat.S_ISCHR(os.stat(device).st_mode)
    assert result.output.startswith(f"{os.stat(device).st_rdev}\n")
    assert "nodev" not in result.output
    assert f"It may use the device {device}." in result.request.grants


def test_a_failure_names_the_variables_that_it_lacked(work):
    work.environment |= {"APP_MODE": "test", "UNRELATED": "x"}
    work.write("app.py", "import os; print(os.environ['APP_MODE'])")
    assert [each.grant for each in work.attempt("python3 app.py").blocked] == ["variable:APP_MODE"]
    assert [each.target for each in work.run('echo "$APP_MODE"').blocked] == ["APP_MODE"]
    assert work.run("python3 app.py", "variable:APP_MODE").output == "test\n"


def test_direnv(work):
    need("direnv")
    work.write(".envrc", "export APP_MODE=test\ndotenv_if_exists\n")
    work.write("app.py", "import os; print(os.environ['APP_MODE'], os.environ.get('FROM_FILE'))")
    work.on_host("git init -q; git add -A; git commit -qm first; direnv allow")
    assert work.run("direnv exec . python3 app.py").output.endswith("test None\n")
    work.end_session()
    loaded = {"APP_MODE": "test", "FROM_FILE": "x", "DIRENV_DIR": f"-{work.workspace}"}
    work.environment |= loaded
    assert work.run("python3 app.py").output == "test None\n"


def test_homebrew_and_another_folders_node_modules(work):
    need("gcc", "node")
    brew, packages = work.home / ".linuxbrew", work.home / "tools/node_modules"
    work.write(packages / "n/main.js", "console.log('from node')")
    work.write(packages / "n/bin/ntool", "#!/usr/bin/env node\nrequire('../main.js')", 0o755)
    work.on_host(
        f"mkdir {packages}/.bin; ln -s ../n/bin/ntool {packages}/.bin; mkdir {brew}; cd {brew};"
        "mkdir -p bin opt Cellar/{t/1/bin,l/1/lib}; ln -s ../Cellar/l/1 opt/l;"
        "ln -s ../Cellar/t/1/bin/btool bin;"
        "echo 'int f(){return 0;}' | gcc -xc -shared -o opt/l/lib/libl.so -;"
        "echo 'int f(); int main(){return f();}' |"
        " gcc -xc -o Cellar/t/1/bin/btool - -Lopt/l/lib -ll -Wl,-rpath,$PWD/opt/l/lib"
    )
    work.environment["PATH"] += f":{brew}/bin:{packages}/.bin"
    assert work.run("btool && ntool").output == "from node\n"


def test_a_build_folder_that_the_user_has_linked_elsewhere(work):
    work.write("build.py", MAKES_OUTPUT)
    work.run("python3 -c pass")
    work.on_host("sleep 0.02; ln -s ../outside target")
    for _ in range(2):
        assert work.run("python3 build.py").request is None
        (work.outside / "debug/a").unlink()
        work.end_session()


def test_such_a_link_is_not_followed_if_a_command_has_made_it(work):
    work.write("link.py", "import os; os.symlink('../out' + 'side', 'target')")
    work.write("build.py", MAKES_OUTPUT)
    work.run("python3 link.py")
    for _ in range(2):
        refused = work.attempt("python3 build.py")
        assert (refused.status, list(work.outside.iterdir())) == (1, [])
        assert any(str(work.outside) in each.grant for each in refused.blocked)
        work.end_session()


def test_nor_if_an_undo_has_brought_it_back(work):
    work.write("link.py", "import os; os.symlink('../out' + 'side', 'target')")
    work.write("unlink.py", "import os; os.unlink('tegrat'[::-1])")
    work.write("build.py", MAKES_OUTPUT)
    work.run("python3 link.py")
    work.run("python3 unlink.py")
    assert work.daemon.cli("undo", "--yes", cwd=work.workspace).returncode == 0
    assert (work.workspace / "target").is_symlink()
    assert (work.attempt("python3 build.py").status, list(work.outside.iterdir())) == (1, [])


def test_nor_if_the_repository_has_brought_it(work):
    work.write("build.py", MAKES_OUTPUT)
    work.on_host("ln -s ../outside target; git init -q; git add -A; git commit -qm first")
    assert work.attempt("python3 build.py").status == 1


@pytest.mark.parametrize("new_session", [False, True])
def test_a_cache_layer_does_not_hide_what_the_host_has_fetched_since(work, new_session):
    cache = work.home / ".cache/pre-commit"
    work.write(cache / "index", "empty")
    work.write(
        "hook.py",
        """\
import os, urllib.request
os.chdir(os.path.expanduser("~/.cache/pre-commit"))
if not os.path.exists("built/tool"):
    open("index", "w").write("half"); os.makedirs("built"); open("own", "w").write("kept")
    urllib.request.urlopen("https://pypi" + ".org")
print(open("index").read(), open("own").read())
""",
    )
    assert [each.grant for each in work.attempt("python3 hook.py").blocked] == ["registry:pypi"]
    work.write(cache / "index", "whole")
    work.write(cache / "built/tool")
    if new_session:
        work.end_session()
    assert work.run("python3 hook.py").output == "whole kept\n"


def test_a_server_that_is_not_running_is_not_blamed_on_the_sandbox(work):
    error = f"connection to server on socket '{work.outside}/db' failed: No such file or directory"
    work.write("client.py", f"raise SystemExit({error!r})")
    assert work.attempt("python3 client.py").blocked == ()
