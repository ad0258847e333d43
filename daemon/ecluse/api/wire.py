"""Turns our values into protobuf messages and back, by the names that they share.

- A message is the class of its name, and an enumeration's `FLAG_GIT_PUSH` is `Flag.GIT_PUSH`.
- What is unset or unspecified takes the class's default.
- A oneof is one field of its name, whose type tells the member.
- A message with no class is only a wrapping: it stands for its one field or oneof, or for None.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from ecluse.api import calls, changes, file_requests, file_results, jobs, results, verdict
from ecluse.v1 import agent_service_pb2, approver_service_pb2

AGENT_SERVICE = agent_service_pb2.DESCRIPTOR.services_by_name["AgentService"]
APPROVER_SERVICE = approver_service_pb2.DESCRIPTOR.services_by_name["ApproverService"]
MAX_MESSAGE_BYTES = 64 << 20

_MODULES = (changes, file_requests, file_results, verdict, jobs, calls, results)
_CLASSES: dict[str, Any] = {
    name: kind
    for module in _MODULES
    for name, kind in vars(module).items()
    if isinstance(kind, type)
} | {
    "Span": lambda start, end: (start, end),
    "Limits": dict,
    "GetStatusResponse": results.Status,
    "CheckResponse": results.Checked,
    "PublishPortResponse": results.Published,
    "ReadJobResponse": results.JobState,
    "AccessFileResponse": results.FileResult,
    "GetDiffResponse": results.Difference,
    "ReadTrailResponse": results.TrailPage,
    "AllowResponse": verdict.Allowed,
    "UndoResponse": results.Undone,
}

_Convert = Callable[[Any], Any]


class WireError(ValueError):
    """The bytes are not a message that makes sense."""


def pack(descriptor: Descriptor, value: object) -> bytes:
    return GetMessageClass(descriptor)(**_encoder(descriptor)(value)).SerializeToString()


def unpack(descriptor: Descriptor, data: bytes) -> Any:
    try:
        return _decoder(descriptor)(GetMessageClass(descriptor).FromString(data))
    except (DecodeError, TypeError) as error:
        raise WireError(f"not a valid {descriptor.name}: {error}") from None
    except KeyError as error:
        raise WireError(f"not a valid {descriptor.name}: no enum value is {error}") from None


@cache
def _encoder(descriptor: Descriptor) -> Callable[[Any], dict[str, Any]]:
    """Gives the arguments that build the message."""
    if descriptor.name == "Span":
        return lambda span: {"start": span[0], "end": span[1]}
    if descriptor.name == "Limits":
        return dict
    wraps = descriptor.name not in _CLASSES
    fields = [
        (field.name, _attribute(field), _member_type(field), _converter(field, encode=True))
        for field in descriptor.fields
    ]

    def encode(value: Any) -> dict[str, Any]:
        arguments = {}
        for name, attribute, member, convert in fields:
            part = value if wraps else getattr(value, attribute)
            if part is not None and (member is None or isinstance(part, member)):
                arguments[name] = convert(part) if convert else part
        return arguments

    return encode


@cache
def _decoder(descriptor: Descriptor) -> Callable[[Message], Any]:
    build = _CLASSES.get(descriptor.name, lambda **parts: next(iter(parts.values()), None))
    fields = [
        (field.name, _attribute(field), field.has_presence, _converter(field, encode=False))
        for field in descriptor.fields
    ]

    def decode(message: Message) -> Any:
        arguments = {}
        for name, attribute, optional, convert in fields:
            if not optional or message.HasField(name):
                part = convert(getattr(message, name)) if convert else getattr(message, name)
                if part is not None:
                    arguments[attribute] = part
        return build(**arguments)

    return decode


def _converter(field: FieldDescriptor, *, encode: bool) -> _Convert | None:
    """None where protobuf's value is ours as it is."""
    convert: _Convert | None = None
    if field.enum_type:
        members, prefix = _CLASSES[field.enum_type.name], len(field.enum_type.name) + 1
        ours = {each.number: members[each.name[prefix:]] for each in field.enum_type.values[1:]}
        table = {member: number for number, member in ours.items()} if encode else {0: None} | ours
        convert = table.__getitem__
    elif field.message_type:
        if field.message_type.GetOptions().map_entry:
            return dict
        convert = (_encoder if encode else _decoder)(field.message_type)
    if field.is_repeated:
        return (lambda parts: tuple(map(convert, parts))) if convert else tuple
    return convert


def _attribute(field: FieldDescriptor) -> str:
    # protobuf puts an `optional` field into a oneof of its own, named with an underscore.
    oneof = field.containing_oneof
    return oneof.name if oneof and not oneof.name.startswith("_") else field.name


def _member_type(field: FieldDescriptor) -> Any:
    """For a oneof's member, the type of the values that go into it."""
    if _attribute(field) == field.name:
        return None
    if field.message_type:
        return _CLASSES[field.message_type.name]
    return str if field.type == field.TYPE_STRING else bytes
