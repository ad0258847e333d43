"""The daemon: the sessions, served on the agent and the approver socket."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from ecluse import locations
from ecluse.rpc.server import serving
from ecluse.sessions.lifetime import hosting
from ecluse.sessions.registry import Sessions


@asynccontextmanager
async def running(
    serving_hooks: Callable[[Sessions], AbstractAsyncContextManager[Callable[[], bool]]],
) -> AsyncIterator[tuple[Sessions, Callable[[], bool]]]:
    """The caller holds `instance.claim`. Clients take the approver socket as the sign of life."""
    async with (
        hosting() as sessions,
        serving_hooks(sessions) as has_tickets,
        serving(sessions, locations.agent_socket(), approver=False),
        serving(sessions, locations.approver_socket(), approver=True),
    ):
        try:
            yield sessions, has_tickets
        finally:
            await sessions.close_all()  # first, so that callers still learn how their jobs ended
