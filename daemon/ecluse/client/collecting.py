"""A command's events, gathered into one result."""

from collections.abc import Iterable

from msgspec import Struct

from ecluse.api.jobs import Chunk, Outcome, Stream
from ecluse.api.results import Changes, Decided, ExecuteEvent, Finished, Permit
from ecluse.api.verdict import Verdict


class Execution(Struct, frozen=True):
    operation_id: str  # also the id of its job
    verdict: Verdict
    permit: Permit | None  # None if the verdict allowed it
    stdout: bytes
    stderr: bytes
    outcome: Outcome | None  # None if it did not run, or was detached
    changes: Changes | None


def collect(events: Iterable[ExecuteEvent]) -> Execution:
    """Holds all the output in memory. With asyncio: `collect([event async for event in ...])`."""
    permit, finished = None, None
    output = {stream: bytearray() for stream in Stream}
    for event in events:
        match event:
            case Chunk():
                output[event.stream] += event.data
            case Decided():
                decided = event
            case Permit():
                permit = event
            case Finished():
                finished = event
    return Execution(
        decided.operation_id,
        decided.verdict,
        permit,
        bytes(output[Stream.STDOUT]),
        bytes(output[Stream.STDERR]),
        finished.outcome if finished else None,
        finished.changes if finished else None,
    )
