"""Secret files in the workspace stay hidden, whatever a command or the user does to them."""

import asyncio
import os

import pytest

from ecluse.api.jobs import Obstacle
from ecluse.grants.model import Grants
from tests.support.sandbox import EDIT, GIT, SECRET, also, finish, python, until


@pytest.mark.parametrize(
    "name", [".env", "api/.ENV.local", "a b\n/tls.key", ".aws/x", "target/.env"]
)
async def test_hidden(box, name):
    file = box.write(name, SECRET)
    result = await box.run("grep -r TOKEN .; find . -type f -exec tee {} + <<<x")
    assert SECRET not in result.out and file.read_text() == SECRET


async def test_the_result_says_what_was_hidden_and_the_grant_shows_it(box):
    file = box.write(".env", SECRET)
    result = await box.run(python("print(open('.env').read())"), Grants())
    assert (result.out, result.grants) == ("", [f"read:{file}"])
    assert not (await box.run("ls -la", Grants())).blocked
    assert (await box.run("cat .env", Grants(secrets=(str(file),)))).out == SECRET
    assert (await box.run("cat .env", Grants())).out == ""


@pytest.mark.parametrize(
    "trick",
    [
        "mv api/.env api/plain",
        "ln api/.env api/plain",
        "cp -r api copy",
        "mv api node_modules",
        "touch api/pyvenv.cfg",
        "chmod 300 api .",
        "unshare -rm sh -c 'umount api/.env; cp api/.env api/plain'",
    ],
)
async def test_no_trick_reveals_one_to_a_later_session(box, trick):
    box.write("api/.env", SECRET)
    await box.run(trick)
    await box.close()
    box.new_session()
    assert SECRET not in (await box.run("cat api/.env api/plain copy/.env node_modules/.env")).out


SAVES = [
    "echo {text} > draft; mv draft .env",
    "rm .env; echo {text} > .env",
    "mv .env backup.env; echo {text} > .env",
]


@pytest.mark.parametrize("save", SAVES)
async def test_replaced_between_commands(box, save):
    box.write(".env", "old")
    await box.run("true")
    box.host(save.format(text=SECRET))
    assert (await box.run("cat .env; echo ran")).out == "ran\n"


@pytest.mark.parametrize("save", SAVES)
async def test_a_running_job_gets_the_mask_back(box, save):
    box.write(".env", "old")
    job = await box.start("read; cat .env; echo ran", interactive=True)
    box.host(save.format(text=SECRET))
    seen = f"/proc/{job.tree.pids()[0]}/root{box.workspace}/.env"
    await until(lambda: os.path.islink(seen))
    job.close_input()
    assert (await finish(job)).out == "ran\n"


async def test_a_job_is_stopped_if_the_mask_cannot_come_back(box):
    box.write(".env", "old")
    job = await box.start("cat", interactive=True)
    box.host("touch other; ln -sf other .env")
    result = await finish(job)
    assert result.signal and result.blocked[0].obstacle is Obstacle.STOPPED
    assert ".env" in result.blocked[0].message


async def test_one_that_appears_later(box):
    await box.run("true")
    box.write("new/deep/.env", SECRET)
    assert (await box.run("cat new/deep/.env; echo ran")).out == "ran\n"


@pytest.mark.parametrize("server", ["sleep 30 & echo up", "echo up; sleep 30"])
async def test_one_that_appears_is_hidden_from_a_running_server(box, server):
    job = await box.start(server)
    await anext(job.output())
    await asyncio.sleep(0.2)  # for a measurement after its last word
    seen = f"/proc/{job.tree.pids()[0]}/root{box.write('.env', SECRET)}"
    await until(lambda: os.path.islink(seen))


@pytest.mark.parametrize(
    "making",
    ["echo mine > test.key", "cp draft test.key", "mv draft test.key", "(cp draft test.key &)"],
)
async def test_a_command_can_read_a_key_that_it_makes(box, making):
    script = f"echo mine > draft; sleep 0.15; {making}; sleep 0.3; cat test.key"
    assert (await box.run(script)).out == "mine\n"


async def test_through_a_symlink(box):
    box.write("settings/local", SECRET)
    (box.workspace / ".env").symlink_to("settings/local")
    assert (await box.run("cat .env settings/local")).out == ""


@pytest.mark.parametrize(
    "name", [".env.example", ".env/bin/x", "env/lib/site-packages/certifi/roots.pem"]
)
async def test_not_secret(box, name):
    box.write(".env/pyvenv.cfg")
    box.write(name, "shown")
    assert (await box.run(f"cat {name}")).out == "shown"


async def test_tracked_ones_are_shown_and_git_records_no_emptied_file(box):
    box.write("tests/fixture.pem", "shown")
    box.make_repository()
    box.write(".env", SECRET)
    box.write("we[i]rd name.key", SECRET)
    result = await box.run("cat tests/fixture.pem; touch new; git add -A; git commit -qm x", GIT)
    assert (result.out, result.status) == ("shown", 0)
    assert box.host("git show --name-status --format=") == "A\tnew\n"


async def test_putting_its_name_in_the_index_does_not_reveal_one(box):
    box.make_repository()
    file = box.write(".env", SECRET)
    forge = "git update-index --add --cacheinfo 100644,$(git hash-object -w tracked),.env"
    assert (await box.run(forge, GIT)).status == 0
    await box.close()
    box.new_session()
    assert (await box.run("cat .env")).out == ""
    await box.run("git add .env", also(GIT, secrets=(str(file),)))
    assert (await box.run("cat .env", EDIT)).out == SECRET


async def test_a_workspace_below_the_top_of_its_repository(box):
    box.write("sub/fixture.pem", "shown")
    box.make_repository()
    box.new_session(box.write("sub/.env", SECRET).parent)
    assert (await box.run("cat fixture.pem .env")).out == "shown"


async def test_a_hidden_file_is_never_an_empty_one(box):
    box.write("conf/.env", SECRET)
    result = await box.run("cat conf/.env || echo no; test -f conf/.env || echo no; cp conf/.env x")
    assert (result.out, result.status, (box.workspace / "x").exists()) == ("no\nno\n", 1, False)


async def test_a_key_that_code_made_stays_readable_until_the_person_changes_it(box):
    await box.run("echo k3y > app.key")
    await box.close()
    box.new_session()
    assert (await box.run("cat app.key")).out == "k3y\n"
    box.write("app.key", SECRET)
    assert (await box.run("cat app.key")).out == ""


async def test_a_copy_that_was_made_with_a_grant_is_hidden(box):
    await box.run("cp .env copy.key", also(EDIT, secrets=(str(box.write(".env", SECRET)),)))
    assert (await box.run("cat copy.key")).out == ""


async def test_a_build_can_delete_its_own_copy_of_a_secret(box):
    box.write(".next/standalone/.env", SECRET)
    result = await box.run("cat .next/standalone/.env; rm -rf .next")
    assert (result.out, result.status, os.listdir(box.workspace)) == ("", 0, [])


POLLER = """
import os
print(flush=True)
while not os.path.exists("stop"):
    try: print(open(".env").read(), end="")
    except OSError: pass
"""


@pytest.mark.parametrize(
    "is_server",
    [
        True,
        pytest.param(False, marks=pytest.mark.xfail(reason="holding its reads would slow a build")),
    ],
)
async def test_a_tight_loop_never_reads_what_the_person_saves(box, is_server):
    job = await box.start(python(POLLER), is_server=is_server)
    output = job.output()
    await anext(output)
    for save in range(50):  # so many that a race which can be won is won
        os.rename(box.write("../outside/draft", SECRET), box.workspace / ".env")
        await asyncio.sleep(0.01 * (save % 7))
    box.write("stop")
    assert [chunk.data async for chunk in output] == []
