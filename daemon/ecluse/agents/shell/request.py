"""The request with which every client of the hook socket begins."""

import asyncio
import os

from msgspec import Struct

from ecluse.agents.relay import MAX_BYTES
from ecluse.api.errors import InvalidError


class ClientRequest(Struct, frozen=True):
    parent: int  # the process that started the client
    here: str  # the client's working folder
    arguments: list[str]
    environment: dict[str, str]
    payload: bytes


async def read_request(reader: asyncio.StreamReader) -> ClientRequest:
    sizes = (await reader.readuntil()).split()
    if len(sizes) != 3 or not all(size.isdigit() and int(size) <= MAX_BYTES for size in sizes):
        raise InvalidError("this socket serves only `ecluse-hook`")
    words, variables, payload = [await reader.readexactly(int(size)) for size in sizes]
    parent, here, *arguments = os.fsdecode(words).split("\0")
    environment = dict(each.partition("=")[::2] for each in os.fsdecode(variables).split("\0"))
    # As for gRPC's clients, a variable that is not UTF-8 is left out.
    environment = {
        name: value for name, value in environment.items() if name and _is_text(name + value)
    }
    if policy := environment.get("ECLUSE_ORG_POLICY"):
        environment["ECLUSE_ORG_POLICY"] = os.path.join(here, policy)
    return ClientRequest(int(parent), here, arguments, environment, payload)


def _is_text(text: str) -> bool:
    return text.isascii() or text.encode(errors="ignore").decode() == text
