"""The protos and the values that stand for them must not drift apart."""

import pytest
from msgspec import Struct

from ecluse.api import wire
from ecluse.api.calls import AccessFileRequest
from ecluse.client import Client, Delete, Read, Write

METHODS = [*wire.AGENT_SERVICE.methods, *wire.APPROVER_SERVICE.methods]
ACCESS_FILE = wire.AGENT_SERVICE.methods_by_name["AccessFile"].input_type
# What the API leaves out of the values that it shares with the libraries.
INTERNAL = {
    "Finding": {"invocation"},
    "Diff": {"secrets"},
    "Outcome": {"execs"},
    "Exec": {"environment", "root"},
    "Reply": {"approver"},
}


def reachable(message):
    yield message
    for field in message.fields:
        if field.message_type:
            yield from reachable(field.message_type)


TOP = [message for method in METHODS for message in (method.input_type, method.output_type)]
MESSAGES = {message for top in TOP for message in reachable(top)}


def test_each_message_has_the_fields_of_its_class():
    for message in MESSAGES:
        kind, names = wire._CLASSES.get(message.name), set(map(wire._attribute, message.fields))
        if kind is None:
            assert len(names) <= 1 or message.GetOptions().map_entry, message.name
        elif isinstance(kind, type) and issubclass(kind, Struct):
            assert names == set(kind.__struct_fields__) - INTERNAL.get(message.name, set())


def test_each_enumeration_has_the_members_of_its_class():
    for enum in {field.enum_type for message in MESSAGES for field in message.fields} - {None}:
        names = {f"{enum.name.upper()}_{member.name}" for member in wire._CLASSES[enum.name]}
        assert names == {value.name for value in enum.values[1:]}


def test_the_client_has_every_method():
    methods = {name.replace("_", "") for name in dir(Client)}
    assert {method.name.lower() for method in METHODS} <= methods


@pytest.mark.parametrize(
    "request_", [Read("a"), Read("é", 3, 4), Write("a", ""), Write("a", b""), Delete("a", True)]
)
def test_a_value_comes_back_as_it_went(request_):
    call = AccessFileRequest("session", request_)
    assert wire.unpack(ACCESS_FILE, wire.pack(ACCESS_FILE, call)) == call


@pytest.mark.parametrize("data", [b"\xff", b"", b"\x12\x00", b"\x12\x02\x22\x00"])
def test_bytes_that_leave_out_what_is_needed_are_refused(data):
    with pytest.raises(wire.WireError, match="AccessFileRequest"):
        wire.unpack(ACCESS_FILE, data)
