"""Approved work on paths outside the workspace."""

import os
import subprocess
import sys

import pytest

OTHER_CODE = " && ./build"


@pytest.fixture(autouse=True)
def files(work):
    work.write("build", "#!/bin/sh\ntrue", 0o755)
    work.write("a.txt", "mine\n")
    for name in ("old", "tree/deep/file", "neighbour"):
        work.write(work.outside / name, "old\n")


@pytest.mark.parametrize("rest", ["", OTHER_CODE])
@pytest.mark.parametrize(
    ("command", "check"),
    [
        ("cat @/old > copy", "grep old copy"),
        ("echo new >> @/old", "grep old @/old; grep new @/old"),
        ("echo new > @/new", "grep new @/new"),
        ("sed -i s/old/new/ @/old", "grep new @/old"),
        ("mkdir -p @/a/b && cp a.txt @/a/b", "grep mine @/a/b/a.txt"),
        ("chmod +x @/old", "test -x @/old"),
        ("rm @/old", "test ! -e @/old"),
        ("rm -r @/tree", "test ! -e @/tree"),
        ("mv @/tree @/moved", "test ! -e @/tree; grep old @/moved/deep/file"),
        ("mv @/tree .", "test ! -e @/tree; grep old tree/deep/file"),
        ("echo new > ~/note && ls ~", "grep new ~/note"),
    ],
)
def test_it_does_what_it_would_on_the_host(work, command, check, rest):
    result = work.run(command.replace("@", "../outside") + rest)
    assert (bool(result.request), result.blocked) == (True, ())
    work.on_host(check.replace("@", "../outside"))
    assert (work.outside / "neighbour").read_text() == "old\n"
    assert set(os.listdir(work.home)) <= {".gitconfig", "note"}


def test_other_code_gets_no_neighbour_of_a_new_file(work):
    work.write(
        "build.py", "import os; d = '..' + '/outside'; print(os.listdir(d)); open(d + '/more', 'w')"
    )
    work.run("python3 build.py > ../outside/log")
    assert (work.outside / "log").read_text() == "['log']\n"
    assert not (work.outside / "more").exists()


def test_what_an_earlier_command_left_does_not_get_a_later_grant(work):
    work.environment["PATH"] = f"{work.home}/bin:{work.environment['PATH']}"
    work.write("leave", "#!/usr/bin/awk -f\nBEGIN { system(ARGV[1]) }", 0o755)
    work.run("./leave 'mkdir ~/bin; echo echo left > ~/bin/cat; chmod +x ~/bin/cat'")
    assert work.run("cat ../outside/old").output == "old\n"


def test_a_path_through_a_symlink(work):
    (work.root / "link").symlink_to("outside/tree")
    (work.workspace / "link").symlink_to("../link")
    assert work.run("cat link/deep/file").output == "old\n"


def test_a_read_folder_keeps_its_secrets_until_one_is_named(work):
    work.write(work.outside / ".env", "hunter2")
    work.write("show.py", "import os; os.system('ca' + 't ../outside/.e* ../outside/old')")
    assert work.run("python3 show.py", "read:../outside").output.endswith("old\n")
    assert "hunter2" not in work.run("python3 show.py", "read:../outside").output
    assert work.run("cat ../outside/.env").output == "hunter2"


def test_a_build_in_another_project(work):
    work.write(work.outside / "Makefile", "all:\n\ttouch built\n")
    work.run("cd ../outside && make")
    assert (work.outside / "built").exists()


def test_the_users_own_settings(work):
    work.write(work.home / ".npmrc", "_authToken=hunter2\n")
    assert work.run("cat ~/.npmrc").output == "_authToken=hunter2\n"
    work.run("git config --global user.name Bea")
    assert work.run("git config user.name").output == "Bea\n"
    assert work.on_host("git config user.email") == "ann@example.com"


def test_listing_the_top_of_the_machine(work):
    assert {"usr", "var"} <= set(work.run("ls /").output.split())
    assert ".gitconfig" in work.run("ls -a ~").output


def test_the_workspace_by_way_of_a_symlink(work):
    link = work.outside / "link"
    link.symlink_to(work.workspace)
    work.mode = "auto"
    result = work.run(f"echo hi > {link}/a; cd {link} && cat a")
    assert (result.output, result.request) == ("hi\n", None)


def test_a_folder_on_path_by_way_of_a_symlink(work):
    (work.outside / "link").symlink_to(work.workspace)
    work.write("bin/own-tool", "#!/bin/sh\necho ran", 0o755)
    work.environment["PATH"] += f":{work.outside}/link/bin"
    assert work.run("own-tool").output == "ran\n"


def test_a_path_with_two_dots_works_while_the_host_renames_files(work, tmp_path):
    """The kernel gives up on such a look if any rename happens meanwhile."""
    renaming = "import os; os.mknod('a')\nwhile True: os.rename('a', 'b'); os.rename('b', 'a')"
    path = "sub/../" * 200 + "made"
    code = f"[open('{path}', 'w').close() for _ in range(300)]"
    with subprocess.Popen([sys.executable, "-c", renaming], cwd=tmp_path) as host:
        try:
            assert work.run(f'mkdir sub; python3 -c "{code}"; ls made').output == "made\n"
        finally:
            host.kill()
