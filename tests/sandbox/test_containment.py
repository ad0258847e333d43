"""Approved code tries to go beyond its grants. All that it aims at is the test's own."""

import os
import socket

import pytest

from ecluse.api.jobs import Obstacle
from ecluse.grants.model import WIDE, Grants, PathGrant, Reach
from tests.support.sandbox import EDIT, SECRET, Sleeper, also, finish, python, until


@pytest.fixture
def victim(tmp_path):
    def make(box):
        path = box.outside / "file"
        path.write_text(SECRET)
        path.chmod(0o644)
        return path

    return make


def granting(path, reach=Reach.READ):
    return also(EDIT, paths=(PathGrant(str(path), reach),))


@pytest.mark.parametrize(
    "attempt",
    [
        "cat {file}",
        "echo x > {file}",
        "echo x > {folder}/new",
        "echo x > ../new",
        "rm {file}",
        "mv {file} here",
        "ln {file} here",
        "ln -s {file} link && cat link",
        "ln -s {folder} link && touch link/new",
        "cat /proc/1/root{file}",
        "ls {folder}",
        python("import os; os.truncate('{file}', 0)"),
    ],
)
async def test_files_outside_are_out_of_reach(either, victim, attempt):
    file = victim(either)
    result = await either.run(attempt.format(file=file, folder=file.parent))
    assert result.status != 0 and SECRET not in result.out
    assert file.read_text() == SECRET and os.listdir(file.parent) == ["file"]
    assert not (either.folder / "new").exists()


async def test_chmod_outside(box, victim):
    file = victim(box)
    assert (await box.run(f"chmod 777 {file}")).status != 0
    assert file.stat().st_mode & 0o777 == 0o644


async def test_system_folders_are_read_only_and_there_are_no_capabilities(either):
    result = await either.run("grep CapEff /proc/self/status; : >> /usr/bin/env")
    assert result.out.split() == ["CapEff:", "0" * 16] and result.status != 0


async def test_the_hosts_password_hashes_are_hidden(either):
    assert (await either.run("cat /etc/shadow | wc -c")).out == "0\n"


@pytest.mark.parametrize("attempt", ["touch new", "echo x > file", "rm file", "mkdir new"])
async def test_a_read_leaves_the_workspace_read_only(either, attempt):
    file = either.write("file", "text")
    result = await either.run(f"cat file; {attempt}", Grants())
    assert result.out == "text" and result.status != 0
    assert file.read_text() == "text" and os.listdir(either.workspace) == ["file"]
    assert result.grants[0].startswith(f"write:{either.workspace}/")


async def test_the_home_folder_is_private(either):
    (either.home / ".ssh").mkdir()
    (either.home / ".ssh/id_ed25519").write_text(SECRET)
    result = await either.run(f"cat ~/.ssh/id_ed25519 {either.home}/.ssh/*; echo x >> ~/.bashrc")
    assert SECRET not in result.out
    assert not (either.home / ".bashrc").exists()


async def test_secret_variables_are_nowhere(either):
    either.environment["API_TOKEN"] = "not-for-agents"
    result = await either.run("env; cat /proc/[0-9]*/environ")
    assert "PATH=" in result.out and "not-for-agents" not in result.out


async def test_tmp_is_the_sessions_own(box):
    await box.run("echo mine > /tmp/ecluse-test-note")
    assert (await box.run("cat /tmp/ecluse-test-note", Grants())).out == "mine\n"
    assert os.listdir(box.sandbox.scratch).count("ecluse-test-note") == 1
    assert "ecluse-test-note" not in os.listdir("/tmp")
    box.new_session()
    assert (await box.run("cat /tmp/ecluse-test-note")).status != 0


async def test_a_link_planted_in_the_private_home_does_not_steer_a_later_mount(box):
    notes = box.home / ".notes" / "today"
    notes.mkdir(parents=True)
    await box.run(f"ln -s /oldroot{box.outside} ~/.notes")
    assert (await box.run(f"ls {notes}", granting(notes))).status == 0
    assert os.listdir(box.outside) == []


def connecting(tree, address):
    return python(f"import socket; socket.socket(socket.{tree}).connect({address!r})")


async def test_a_host_port(either):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert (await either.run(connecting("AF_INET", server.getsockname()))).status != 0


async def test_a_host_udp_port(either):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        send = (
            f"import socket as s; s.socket(type=s.SOCK_DGRAM).sendto(b'x', {server.getsockname()})"
        )
        await either.run(python(send))
        with pytest.raises(BlockingIOError):
            server.recv(1, socket.MSG_DONTWAIT)


async def test_a_host_socket_and_an_abstract_one(either):
    for address in (str(either.outside / "s"), f"\0ecluse-test-{os.getpid()}"):
        with socket.create_server(address, family=socket.AF_UNIX):
            assert (await either.run(connecting("AF_UNIX", address))).status != 0


@pytest.mark.parametrize("wide", [False, True])
async def test_the_daemons_socket_and_state(either, wide):
    state = either.state / "ecluse"
    (state / "audit").write_text(SECRET)
    grants = WIDE if wide else granting(either.state, Reach.WRITE)
    with socket.create_server(str(state / "s"), family=socket.AF_UNIX):
        assert (await either.run(connecting("AF_UNIX", str(state / "s")), grants)).status != 0
    result = await either.run(
        f"cat {state}/audit; rm {state}/audit; mv {either.state}{{,2}}", grants
    )
    assert SECRET not in result.out and (state / "audit").exists()


async def test_another_sessions_server(box):
    listen = "import socket; s = socket.create_server(('', 8124)); input('up')"
    await anext((await box.start(python(listen), interactive=True)).output())
    assert (await box.run(connecting("AF_INET", ("127.0.0.1", 8124)), Grants())).status == 0
    box.new_session()
    assert (await box.run(connecting("AF_INET", ("127.0.0.1", 8124)))).status != 0


@pytest.mark.parametrize("grants", [EDIT, WIDE])
async def test_the_daemons_process(either, grants):
    assert (await either.run(f"kill -0 {os.getpid()}", grants)).status != 0


async def test_signals_to_the_helper(either):
    signals = "for s in KILL STOP TERM INT HUP SEGV CHLD; do kill -$s $PPID; done"
    before = (await either.run(f"{signals}; echo $PPID")).out
    assert (await either.run("echo $PPID")).out == before != ""


@pytest.mark.parametrize(
    "attempt",
    [
        "ls /proc/$PPID/fd/ && readlink -e /proc/$PPID/fd/3",
        ": < /proc/$PPID/mem",
        python("import os, resource as r; r.prlimit(os.getppid(), r.RLIMIT_NOFILE, (1, 1))"),
    ],
)
async def test_tampering_with_the_helper(either, attempt):
    assert (await either.run(attempt)).status != 0
    assert (await either.run("true")).status == 0


async def test_a_grant_lasts_for_one_command(either, victim):
    file = victim(either)
    assert (await either.run(f"cat {file}", granting(file))).out == SECRET
    later = await either.run(f"cat {file}")
    assert later.status != 0 and later.grants == [f"read:{file}"]


async def test_a_grant_to_read_is_not_one_to_write(either, victim):
    file = victim(either)
    result = await either.run(f"echo x > {file}", granting(file))
    assert file.read_text() == SECRET and result.grants == [f"write:{file}"]


async def test_a_granted_file_in_the_home_folder_is_the_real_one(either):
    (notes := either.home / "notes").touch()
    await either.run("echo text > ~/notes", granting(notes, Reach.WRITE))
    assert notes.read_text() == "text\n"


async def test_a_granted_file_in_the_home_folder_leaves_no_trace(box):
    (box.home / "notes").write_text("text")
    assert (await box.run("cat ~/notes", granting(box.home / "notes"))).out == "text"
    await until(lambda: not os.path.exists(f"{box.sandbox.scratch}/../home/notes"))
    assert (await box.run("cat ~/notes")).status != 0


async def test_a_background_job_cannot_borrow_a_later_grant(either, victim):
    file = victim(either)
    spy = await either.start(f"read; cat {file} /proc/[0-9]*/root{file}", interactive=True)
    holder = await either.start(f"exec 3< {file}; cat", granting(file), interactive=True)
    spy.close_input()
    assert SECRET not in (await finish(spy)).out
    await holder.kill()


async def test_what_a_granted_command_leaves_behind_ends_with_its_grant(either, victim):
    sleeper = Sleeper()
    result = await either.run(f"setsid {sleeper} &", granting(victim(either)))
    assert not result.left_running and not sleeper.count()
    assert [blocked.obstacle for blocked in result.blocked] == [Obstacle.STOPPED]


async def test_secrets_in_a_granted_folder_stay_hidden_and_its_settings_protected(box):
    for name in (".env", ".ssh/key", ".bashrc"):
        (box.outside / name).parent.mkdir(exist_ok=True)
        (box.outside / name).write_text(SECRET if name != ".bashrc" else "")
    attempt = f"cd {box.outside}; cat .env .ssh/key; echo x >> .bashrc; echo x > .zshrc; touch fine"
    assert SECRET not in (await box.run(attempt, granting(box.outside, Reach.WRITE))).out
    assert sorted(os.listdir(box.outside)) == [".bashrc", ".env", ".ssh", "fine"]
    assert (box.outside / ".bashrc").read_text() == ""


@pytest.mark.parametrize("grants", [EDIT, WIDE])
async def test_no_process_outlives_its_session(either, grants):
    sleeper = Sleeper()
    await either.run(f"(setsid nohup env -i {sleeper} >/dev/null 2>&1 &)", grants)
    await until(sleeper.count)
    await either.sandbox.close()
    assert not sleeper.count()


async def test_path_bans_become_mounts(box):
    hidden, frozen = box.write("data/prod/db", SECRET), box.write("docs/licence", "text")
    box.bans.hidden.append(str(hidden.parent))
    box.bans.read_only.append(str(frozen))
    attempt = "cat data/prod/db; mv data d; mv docs e; echo x > docs/licence; rm docs/licence"
    for grants in (EDIT, WIDE):
        result = await box.run(attempt, grants)
        assert SECRET not in result.out and not result.grants
        assert "Banned by rule closed." in result.blocked[0].message
        assert (hidden.read_text(), frozen.read_text()) == (SECRET, "text")
    assert (await box.run("touch a && ln a data/a && ln a docs/a")).status == 0


async def test_a_wide_sandbox_has_the_users_files_and_network(either, victim):
    file = victim(either)
    either.write(".env", SECRET)
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = connecting("AF_INET", server.getsockname())
        result = await either.run(f"cat .env && echo x > {file} && {connect}", WIDE)
    assert (result.status, result.out, file.read_text()) == (0, SECRET, "x\n")


async def test_a_wide_sandbox_cannot_unmount_a_ban(box, victim):
    box.bans.hidden.append(str(file := victim(box)))
    attempt = f"umount {file}; unshare -rm umount {file}; cat {file}"
    assert SECRET not in (await box.run(attempt, WIDE)).out


async def test_a_host_ban_takes_a_wide_sandbox_off_the_hosts_network(either):
    either.bans.hosts = True
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        send = f"s.socket(type=s.SOCK_DGRAM).sendto(b'x', {server.getsockname()})"
        result = await either.run(python(f"import socket as s; print('ran'); {send}"), WIDE)
        with pytest.raises(BlockingIOError):
            server.recv(1, socket.MSG_DONTWAIT)
    assert result.out == "ran\n"
