"""Sends each destination the entries that it has not had. An entry may arrive twice, never not."""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec

from ecluse.audit import reading, storage
from ecluse.audit.export import progress
from ecluse.audit.export.progress import ExportProgress
from ecluse.audit.records import AuditError, Entry
from ecluse.policy.loading.schema import ExportEntry

_BATCH_ENTRIES, _BATCH_BYTES = 500, 1 << 20
_POLL_SECONDS, _LONGEST_WAIT_SECONDS, _LAST_CHANCE_SECONDS = 0.5, 30, 3

log = logging.getLogger(__name__)


def catch_up(destination: ExportEntry, trail: str) -> int:
    """Returns how many entries were sent. Raises AuditError, and notes it for `ecluse status`."""
    if not os.path.exists(trail):
        return 0
    try:
        with open(f"{progress.file_of(destination, trail)}.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the daemon and `ecluse log --export` take turns
            return _send_new(destination, trail)
    except Exception as error:
        problem = getattr(error, "strerror", None) or str(error) or repr(error)
        with suppress(OSError):
            last = progress.read(destination, trail)
            progress.write(destination, trail, msgspec.structs.replace(last, problem=problem))
        raise AuditError(f"Cannot export to {destination.title}: {problem}") from error


def _send_new(destination: ExportEntry, trail: str) -> int:
    count = 0
    for batch in _batches(reading.entries_after(progress.delivered(destination, trail), trail)):
        _sender(destination)(destination, batch)
        last = ExportProgress(number=batch[-1].number, hash=batch[-1].hash)
        progress.write(destination, trail, last)
        count += len(batch)
    return count


def _sender(destination: ExportEntry) -> Callable[[ExportEntry, Sequence[Entry]], None]:
    if destination.to != "otlp":
        from ecluse.audit.export import sockets

        return sockets.to_journald if destination.to == "journald" else sockets.to_syslog
    try:
        from ecluse.audit.export import otlp
    except ImportError:
        raise AuditError("OpenTelemetry's SDK is missing; install `ecluse[otlp]`") from None
    return otlp.send


def _batches(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    batch, size = list[Entry](), 0
    for entry in entries:
        batch.append(entry)
        size += len(msgspec.json.encode(entry))
        if len(batch) == _BATCH_ENTRIES or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Exporters:
    """A thread for each destination, so that one that hangs holds up nothing else."""

    def __init__(self, trail: str) -> None:
        self._trail = trail
        self._closing = False
        self._running: dict[bytes, tuple[threading.Thread, threading.Event]] = {}

    def keep(self, destinations: Sequence[ExportEntry]) -> None:
        """Starts and stops threads until they serve just these destinations."""
        wanted = {msgspec.json.encode(each): each for each in destinations}
        for key in self._running.keys() - wanted.keys():
            self._running.pop(key)[1].set()
        for key in wanted.keys() - self._running.keys():
            stop = threading.Event()
            thread = threading.Thread(target=self._serve, args=(wanted[key], stop), daemon=True)
            self._running[key] = thread, stop
            thread.start()

    def close(self) -> None:
        """Gives the last entries a moment to leave. The rest go when the daemon next starts."""
        self._closing, deadline = True, time.monotonic() + _LAST_CHANCE_SECONDS
        threads = [thread for thread, _ in self._running.values()]
        self.keep(())
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _serve(self, destination: ExportEntry, stop: threading.Event) -> None:
        sent: object = ()  # the head of the trail when all was last sent
        wait = 0.0
        while not (is_last := stop.wait(wait)) or self._closing:
            try:
                if (head := storage.read_head(self._trail)) != sent:
                    catch_up(destination, self._trail)
                    sent = head
                wait = _POLL_SECONDS
            except (AuditError, OSError) as error:
                if wait <= _POLL_SECONDS:  # once for each outage
                    log.error("%s", error)
                wait = min(2 * max(wait, _POLL_SECONDS), _LONGEST_WAIT_SECONDS)
            if is_last:
                return
