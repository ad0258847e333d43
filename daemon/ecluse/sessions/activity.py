"""Tells watchers which sessions have changed. With nobody watching, it costs nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class SessionWatcher:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._changed: set[str] = set()

    def note(self, session_id: str) -> None:
        if session_id not in self._changed:
            self._changed.add(session_id)
            self._loop.call_soon_threadsafe(self._woken.set)

    async def wait(self, seconds: float) -> None:
        """Returns when a session has changed, or else after that long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()

    def take(self) -> set[str]:
        """The ids of the sessions that have changed since the last call."""
        self._woken.clear()
        return {self._changed.pop() for _ in range(len(self._changed))}


class SessionWatchers:
    def __init__(self) -> None:
        self._watchers: tuple[
            SessionWatcher, ...
        ] = ()  # replaced, not changed, since threads read it

    def note(self, session_id: str) -> None:
        """Any thread may call this."""
        for watcher in self._watchers:
            watcher.note(session_id)

    @contextmanager
    def watching(self) -> Iterator[SessionWatcher]:
        watcher = SessionWatcher()
        self._watchers += (watcher,)
        try:
            yield watcher
        finally:
            self._watchers = tuple(each for each in self._watchers if each is not watcher)
