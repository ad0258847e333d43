"""The screen against the real daemon."""

import asyncio
import os
import pty
import subprocess
import sys
import time

import pytest

from ecluse.cli.approver import key_delay
from ecluse.cli.approver.page import Page
from ecluse.cli.approver.screen import Approver
from ecluse.client import Answer, AsyncClient, Plan, Question, Write
from tests.support.daemon import daemon  # noqa: F401

# ruff: noqa: F811


class Scene:
    def __init__(self, daemon, agent, pilot):
        self.daemon, self.agent, self.pilot = daemon, agent, pilot
        self.session = daemon.open(mode="manual")

    def text(self):
        strips = self.pilot.app.screen._compositor.render_strips()
        return "\n".join(strip.text for strip in strips)

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition():
                await self.pilot.pause(0.02)

    async def sees(self, words):
        await self.until(lambda: words in self.text())

    async def asked(self, call, words):
        """Starts the agent's call, and waits until the screen has taken it in."""
        task = asyncio.ensure_future(call)
        await self.sees(words)
        await self.ready()
        return task

    async def ready(self):
        await self.until(lambda: self.pilot.app._guard.is_open(time.monotonic()))

    def command(self, text):
        return self.agent.authorize(self.session, text)


@pytest.fixture
def play(daemon, monkeypatch):
    monkeypatch.setattr(key_delay, "QUIET_SECONDS", 0)

    async def play(script):
        app = Approver(lambda: AsyncClient(socket=daemon.approver_socket))
        async with AsyncClient(daemon.agent_socket) as agent, app.run_test(size=(110, 40)) as pilot:
            return await script(Scene(daemon, agent, pilot))

    return play


async def test_one_key_answers_the_chosen_request(play):
    async def script(scene):
        first = await scene.asked(scene.command("touch first"), "1 waiting")
        second = await scene.asked(scene.command("touch second"), "2 waiting")
        await scene.pilot.press("down", "d")
        await scene.sees("Detail")
        await scene.ready()
        await scene.pilot.press("y")
        await scene.ready()
        await scene.pilot.press("n")
        await scene.sees("Nothing is waiting")
        return (await first).answer, (await second).answer

    assert await play(script) == (Answer.REJECTED, Answer.ACCEPTED)


async def test_a_lasting_answer_is_shown_before_it_is_chosen(play, daemon):
    (daemon.workspace / "package.json").write_text('{"scripts": {"test": "jest --coverage"}}')

    async def script(scene):
        once = await scene.asked(scene.command("npm test"), "package.json: jest --coverage")
        assert "command    workspace  Run npm test" in scene.text()
        await scene.pilot.press("s", "a", "n")
        assert not (await once).granted
        scene.session = daemon.open("auto")
        lasting = await scene.asked(scene.command("npm test"), 'command = "npm test"')
        assert "y once  s session  a project" in scene.text()
        await scene.pilot.press("s")
        await scene.sees("Accepted for this session")
        return (await lasting).granted, (await scene.command("npm test")).verdict.decision

    assert await play(script) == (True, "allow")


async def test_a_second_keypress_does_not_accept_the_next_request(play, daemon, monkeypatch):
    async def script(scene):
        first = await scene.asked(scene.command("touch first"), "1 waiting")
        second = await scene.asked(scene.command("touch second"), "2 waiting")
        monkeypatch.setattr(key_delay, "QUIET_SECONDS", 1000)
        await scene.pilot.press("y")
        assert (await first).granted
        await scene.pilot.press("y")
        await scene.sees("Ignored")
        waiting = [request.command for request in daemon.approver.list_requests()]
        second.cancel()
        return waiting

    assert await play(script) == ["touch second"]


async def test_a_message_stays_with_its_request(play, daemon):
    async def script(scene):
        first = await scene.asked(scene.command("touch first"), "1 waiting")
        second = await scene.asked(scene.command("touch second"), "2 waiting")
        await scene.pilot.press("m")
        first.cancel()
        await scene.sees("No longer waiting")
        await scene.pilot.press("y", "enter")
        await scene.sees("did not count")
        await scene.ready()
        await scene.pilot.press("m", *"query", "enter")
        return await second

    permit = await play(script)
    assert not permit.granted
    assert "query" in permit.message


async def test_questions_and_plans(play, daemon):
    async def script(scene):
        session = daemon.open(mode="plan")
        question = Question("Which database?", ("SQLite", "Postgres"))
        replies = []
        for call, words, keys in [
            (lambda: scene.agent.ask_question(session, question), "2. Postgres", ["2"]),
            (lambda: scene.agent.ask_question(session, question), "2. Postgres", [*"mno", "enter"]),
            (lambda: scene.agent.submit_plan(session, Plan("Port", ("Copy",))), "1. Copy", ["y"]),
        ]:
            reply = await scene.asked(call(), words)
            await scene.pilot.press(*keys)
            replies.append(await reply)
            await scene.sees("Nothing is waiting")
        return replies

    replies = await play(script)
    assert {reply.answer for reply in replies} == {Answer.ACCEPTED}
    assert [reply.message for reply in replies[:2]] == ["Postgres", "no"]


async def test_a_long_diff_can_be_read_to_its_last_character(play):
    async def script(scene):
        content = "line\n" * 3000 + "§" * 500 + "\n"
        call = scene.agent.access_file(scene.session, Write("long.txt", content))
        task = await scene.asked(call, "more below")
        await scene.pilot.press("d")
        seen = []
        for width in (110, 60):
            await scene.pilot.resize_terminal(width, 40)
            scene.pilot.app.query_one(Page).scroll_end(animate=False)
            await scene.sees("Detail")
            seen.append(scene.text().count("§"))
        task.cancel()
        return seen

    assert await play(script) == [500, 500]


def test_it_ends_when_its_terminal_is_gone(daemon):
    window, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    program = [sys.executable, "-m", "ecluse", "approve"]
    with subprocess.Popen(program, env=daemon.environment, **streams) as approver:
        try:
            os.close(terminal)
            while b"waiting" not in os.read(window, 65536):
                pass
            os.close(window)
            assert approver.wait(20) == 1
        finally:
            approver.kill()


def test_the_command_needs_a_terminal(daemon):
    result = daemon.cli("approve")
    assert (result.returncode, "needs a terminal" in result.stderr) == (1, True)
