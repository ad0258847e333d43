"""What sessions do, for an approver to follow: as it happens, or afterwards from the trail."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice

from ecluse.api.calls import ReadTrailRequest
from ecluse.api.errors import InvalidError
from ecluse.api.results import SessionClosed, SessionEvent, SessionInfo, TrailEntry, TrailPage
from ecluse.audit import storage, wording
from ecluse.audit.reading import Query, entries_after, read_backwards, read_entries
from ecluse.audit.records import Entry, Event, Record
from ecluse.sessions.registry import Sessions, describe
from ecluse.sessions.scope import SessionScope, real_folder

MAX_ENTRIES = 1000
_USUAL_ENTRIES = 100
_PAGE_BYTES = 2 << 20
_GATHER_SECONDS = 0.2  # one look serves a burst of events, and stays off a command's way
_POLL_SECONDS = 1  # `ecluse undo` and `ecluse mode` write to the trail themselves


async def watch(
    sessions: Sessions,
    scope: SessionScope,
    events: tuple[str, ...],
    emit: Callable[[SessionEvent], Awaitable[None]],
) -> None:
    """Emits how things differ from what the watcher knows, so nothing piles up for a slow one."""
    if unknown := set(events) - set(Event):
        raise InvalidError(f"{min(unknown)[:100]!r} is not one of the events: {', '.join(Event)}")

    def is_wanted(record: Record) -> bool:
        is_chosen = not events or record.event in events
        return is_chosen and (not record.workspace or scope.covers((), record.workspace))

    trail, known = sessions.shared.trail.path, dict[str, SessionInfo]()
    with sessions.shared.activity.watching() as watcher:
        changed = set(sessions.by_id)
        stamp = _stamp(trail)
        newest = await asyncio.to_thread(lambda: next(read_backwards(Query(), trail), None))
        seen = newest.number if newest else 0
        while True:
            for session in [each for each in sessions.by_id.values() if each.id in changed]:
                if scope.covers((), session.workspace):
                    info = describe(session, approver=True)
                    if known.get(info.id) != info:
                        known[info.id] = info
                        await emit(info)
            closed = [each for each in known if each in changed and each not in sessions.by_id]
            if stamp != (stamp := _stamp(trail)):
                seen = await _emit_entries(trail, seen, is_wanted, emit)
            for session_id in closed:
                del known[session_id]
                await emit(SessionClosed(session_id))
            await watcher.wait(_POLL_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)
            changed = watcher.take()


def read_trail(call: ReadTrailRequest, path: str) -> TrailPage:
    """Blocks."""
    if call.limit > MAX_ENTRIES:
        raise InvalidError(f"a page holds at most {MAX_ENTRIES} entries")
    query = Query(
        events=call.events,
        session=call.session_id,
        operation=call.operation_id,
        workspace=call.workspace and real_folder(call.workspace),
        after=call.after or 0,
        before=call.before,
    )
    limit = call.limit or _USUAL_ENTRIES
    if call.after is not None:
        return _page(read_entries(query, path), limit)
    newest = _page(read_backwards(query, path), limit)
    return TrailPage(newest.entries[::-1], newest.more)


async def _emit_entries(
    path: str,
    seen: int,
    is_wanted: Callable[[Record], bool],
    emit: Callable[[TrailEntry], Awaitable[None]],
) -> int:
    """Gives the number of the last entry. Wording and sending one costs more than reading it."""

    def read(after: int) -> tuple[list[Entry], list[TrailEntry]]:
        entries = list(islice(entries_after(after, path), _USUAL_ENTRIES))
        return entries, [_as_told(entry) for entry in entries if is_wanted(entry.record)]

    while True:
        entries, wanted = await asyncio.to_thread(read, seen)
        for entry in wanted:
            await emit(entry)
        seen = entries[-1].number if entries else seen
        if len(entries) < _USUAL_ENTRIES:
            return seen


def _stamp(trail: str) -> bytes:
    """Differs after each append, and costs less than opening the trail."""
    try:
        with open(storage.head_path(trail), "rb") as head:
            return head.read()
    except OSError:
        return b""


def _page(entries: Iterable[Entry], limit: int) -> TrailPage:
    page: list[TrailEntry] = []
    size = 0
    for entry in entries:
        if len(page) == limit or size > _PAGE_BYTES:
            return TrailPage(tuple(page), more=True)
        page.append(_as_told(entry))
        size += 2 * len(page[-1].json)
    return TrailPage(tuple(page))


def _as_told(entry: Entry) -> TrailEntry:
    record = entry.record
    return TrailEntry(
        number=entry.number,
        time=entry.time,
        event=str(record.event),
        session_id=record.session,
        operation_id=record.operation,
        client=record.client,
        workspace=record.workspace,
        mode=record.mode,
        tool=record.tool,
        command=record.command,
        verdict=record.verdict,
        rule=record.rule,
        flags=record.flags,
        targets=record.targets,
        answer=str(record.answer or ""),
        message=record.message,
        exit_status=record.exit_status,
        summary=wording.summary(record),
        json=wording.as_json(entry),
    )
