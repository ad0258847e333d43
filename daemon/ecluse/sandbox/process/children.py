"""Starts the processes that make and serve sandboxes, and talks to them."""

import asyncio
import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from ecluse.disk.programs import program
from ecluse.sandbox.inside import channel
from ecluse.sandbox.inside.channel import Message
from ecluse.sandbox.inside_code import archive, python_running
from ecluse.sandbox.model import SandboxError

#: How many seconds our own processes get to answer. Only a broken one takes so long.
PATIENCE = 30


def required(name: str) -> str:
    if path := program(name):
        return path
    raise SandboxError(f"{name} is not installed")


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


class Child:
    """A process whose standard input is a channel to the daemon, and whose errors are kept."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.channel, theirs = channel.pair()
        self._errors = channel.memory_file(b"")
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[archive()],
                cwd="/",
                env={},
                start_new_session=True,
            )
        except OSError:
            self.channel.close()
            os.close(self._errors)
            raise
        finally:
            theirs.close()
        self.pid = self._process.pid

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        with suppress(ConnectionError):  # its end shows when its answer is read
            channel.send(self.channel, message, descriptors)

    async def receive(self) -> tuple[Message, list[int]]:
        async with asyncio.timeout(PATIENCE):
            await readable(self.channel.fileno())
        return channel.receive(self.channel)

    async def end(self, patience: float = PATIENCE) -> str:
        """Hangs up and waits for it to go. If it failed, gives its last words."""
        self.channel.close()
        handle = os.pidfd_open(self.pid)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await readable(handle)
            errors = os.fsdecode(channel.contents(self._errors)).strip()
        finally:
            self._process.kill()
            status = self._process.wait()
            os.close(handle)
            os.close(self._errors)
        return errors.rpartition("\n")[2] or f"status {status}" if status else ""


def entering(namespace: int, action: str, *arguments: object, as_owner: bool = True) -> Child:
    """Starts one of the actions of `inside.enter`."""
    child = Child(python_running("enter", passes_on=True))
    child.send((action, as_owner, *arguments), [namespace])
    return child


async def in_namespace(
    namespace: int, action: str, *arguments: object, as_owner: bool = True
) -> list[int]:
    """Does an action to its end. Gives the descriptors that it made."""
    child = entering(namespace, action, *arguments, as_owner=as_owner)
    try:
        _, descriptors = await child.receive()
    finally:
        failure = await child.end()
    if failure:
        raise SandboxError(failure)
    return descriptors
