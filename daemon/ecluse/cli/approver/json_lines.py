"""`ecluse approve --json`: the queue as JSON Lines, for editors that do not speak gRPC."""

import json
import os
import queue
import sys
import threading
from typing import Any

import msgspec
from grpc import StatusCode

from ecluse.api.calls import AnswerRequestRequest
from ecluse.api.errors import Reason
from ecluse.api.verdict import Answer
from ecluse.cli.approver.rendering import rows
from ecluse.client import Client, ClientError, Reply, Request

MAX_LINE_BYTES = 1 << 20
_RETRY_SECONDS = 0.5
_FIELDS = frozenset(AnswerRequestRequest.__struct_fields__)

#: What the two threads hand to the main one: a line to answer, an event to print, or the end.
_Item = bytes | dict[str, Any] | None


def serve(session: str, workspaces: tuple[str, ...]) -> None:
    """Returns when the input ends, or the session that it names."""
    items = queue.Queue[_Item](16)
    ended = threading.Event()
    threading.Thread(target=_read, args=(items,), daemon=True).start()
    with Client(approver=True) as client:
        watching = (client, session, workspaces, items, ended)
        threading.Thread(target=_watch, args=watching, daemon=True).start()
        try:
            for item in iter(items.get, None):
                event = _answer(client, item) if isinstance(item, bytes) else item
                print(json.dumps(event), flush=True)  # in ASCII, so it is only text anywhere
        finally:
            ended.set()


def _read(items: queue.Queue[_Item]) -> None:
    # Python cannot exit while a thread holds the lock of `sys.stdin`.
    with open(os.dup(sys.stdin.fileno()), "rb") as lines:
        while line := lines.readline(MAX_LINE_BYTES + 1):
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = lines.readline(MAX_LINE_BYTES)
            if line.strip():
                items.put(line)
    items.put(None)


def _watch(
    client: Client,
    session: str,
    workspaces: tuple[str, ...],
    items: queue.Queue[_Item],
    ended: threading.Event,
) -> None:
    waiting, is_connected = set[str](), True
    while not ended.is_set():
        try:
            client.get_status()
            is_connected = True
            items.put({"event": "connected"})
            for event in client.watch_requests(session, workspaces):
                if isinstance(event, Request):
                    waiting.add(event.id)
                else:
                    waiting.discard(event.request_id)
                items.put(_told(event))
            break
        except ClientError as error:
            while waiting:
                items.put(_told(Reply(waiting.pop(), Answer.WITHDRAWN, "The daemon has gone.")))
            if is_connected:
                items.put({"event": "disconnected", "reason": error.reason, "message": str(error)})
            if error.code in (StatusCode.NOT_FOUND, StatusCode.INVALID_ARGUMENT):
                break
        except ValueError:  # the main thread has closed the client
            break
        is_connected = False
        ended.wait(_RETRY_SECONDS)
    items.put(None)


def _told(event: Request | Reply) -> dict[str, Any]:
    if isinstance(event, Reply):
        return {"event": "removed", **msgspec.to_builtins(event)}
    # Only a label starts a line, so that an agent's words cannot pass for one.
    labelled = (f"{label}: {text.plain}" for label, text in rows(event, unfolded=True))
    text = "\n".join(part.replace("\n", "\n    ") for part in labelled)
    return {"event": "request", **msgspec.to_builtins(event), "text": text}


def _answer(client: Client, line: bytes) -> dict[str, Any]:
    request_id = ""
    try:
        call = _parse(line)
        request_id = call.request_id
        client.answer_request(**msgspec.structs.asdict(call))
    except ClientError as error:
        reason, message = error.reason, str(error)
    except (ValueError, RecursionError) as error:
        reason, message = Reason.INVALID_REQUEST, f"not an answer: {error}"
    else:
        return {"event": "answered", "request_id": request_id}
    return {"event": "error", "request_id": request_id, "reason": reason, "message": message}


def _parse(line: bytes) -> AnswerRequestRequest:
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"a line holds at most {MAX_LINE_BYTES >> 20} MiB")
    fields = msgspec.json.decode(line.decode("utf-8-sig"), type=dict[str, Any])
    if unknown := fields.keys() - _FIELDS:
        raise ValueError(f"there is no field {min(unknown)[:100]!r}")
    return msgspec.convert(fields, AnswerRequestRequest)
