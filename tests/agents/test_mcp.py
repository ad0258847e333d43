"""The MCP SDK's own client drives `ecluse mcp`."""

import asyncio
import base64
import re
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from tests.support.daemon import ECLUSE, eventually


class Model:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        text = "".join(each.text for each in result.content)
        assert result.is_error == fails, text
        return text


@asynccontextmanager
async def connected(machine, mode, protocol="auto"):
    arguments = [*ECLUSE[1:], "mcp", "--mode", mode]
    server = StdioServerParameters(
        command=ECLUSE[0], args=arguments, env=machine.environment, cwd=machine.workspace
    )
    async with Client(server, mode=protocol) as client:
        yield Model(client)


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
async def test_a_command_waits_for_the_approver(daemon, protocol):
    made = daemon.workspace / "made"
    async with connected(daemon, "manual", protocol) as call:
        assert "ecluse approve" in await call("run", command="touch made", fails=True)
        with daemon.answering(False, "Not now."):
            assert "Not now." in await call("run", command="touch made", fails=True)
        assert not made.exists()
        with daemon.answering(True) as seen:
            text = await call("run", command="touch made; echo out; exit 3")
    assert text.startswith("out\nExit status 3.")
    assert made.exists()
    assert [each.chain for each in seen] == [("mcp",)]
    await asyncio.to_thread(eventually, lambda: not daemon.approver.list_sessions())


async def test_files_jobs_and_checks(daemon):
    async with connected(daemon, "contained") as call:
        tools = (await call.client.list_tools()).tools
        parameters = {name for tool in tools for name in tool.input_schema["properties"]}
        assert not parameters & {"mode", "workspace", "session_id", "accept"}

        await call("write_file", path="a.json", content='{"a":  1}\n')
        await call("edit_file", path="a.json", old="1", new="2")
        await call("move_file", path="a.json", destination="b.json")
        assert await call("read_file", path="b.json") == '{"a":  2}\n'
        assert await call("search_files", pattern="2") == 'b.json:1:{"a":  2}'
        assert "b.json" in await call("list_files")
        assert '+{"a":  2}' in await call("get_diff")
        await call("delete_file", path="b.json")
        assert "b.json" in await call("read_file", path="b.json", fails=True)

        assert (await call("check", command="git push")).startswith("ask:")
        assert "system" in await call("run", command="ecluse mode auto", fails=True)

        flood = await call("run", command="seq 200000")
        assert re.fullmatch(r"1\n2\n.*left out.*200000\nExit status 0\.", flood, re.S)
        assert len(flood) < 41_000

        async def job():
            text = await call("run", command="cat", interactive=True, wait=0)
            return re.search(r"job (\w+)", text)[1]

        first, second = await job(), await job()
        await call("write_job", job_id=first, text="hello\n", close=True)
        assert await call("read_job", job_id=first, wait=20) == "hello\nExit status 0."
        await call("signal_job", job_id=second)
        assert "status 143" in await call("read_job", job_id=second, wait=20)


async def test_an_accepted_plan_lets_work_start(daemon):
    async with connected(daemon, "plan") as call:
        await call("write_file", path="a", content="", fails=True)
        with daemon.answering(True, "Blue."):
            assert await call("ask_question", text="Which colour?") == "Blue."
            assert "accepted" in await call("submit_plan", summary="Add a", files=["a"])
            await call("write_file", path="a", content="")
    assert (daemon.workspace / "a").exists()


async def test_it_starts_the_daemon_and_outlives_it(machine):
    async with connected(machine, "auto") as call:
        assert await call("run", command="echo 1") == "1\nExit status 0."
        assert machine.cli("stop").stdout == "Stopped.\n"
        assert await call("run", command="echo 2") == "2\nExit status 0."


async def test_an_image_is_read_as_one(daemon):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(20)
    (daemon.workspace / "shot").write_bytes(png)
    async with connected(daemon, "contained") as call:
        [image] = (await call.client.call_tool("read_file", {"path": "shot"})).content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", png)
