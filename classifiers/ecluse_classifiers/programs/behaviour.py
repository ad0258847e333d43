"""What a call does, as its entry, its options and its conditions add up."""

from typing import Any

from msgspec import Struct, structs

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.programs.schema import REST_ROLES, BehaviourKeys, Forms, Prints

Uses = tuple[tuple[Resource, str], ...]


class OperandRoles(Struct, frozen=True):
    """Roles by position: some for the first operands, one for any number, some for the last."""

    first: tuple[str, ...] = ()
    repeated: str | None = None
    last: tuple[str, ...] = ()
    rest_at: int = -1  # the position whose role takes every remaining word

    @classmethod
    def parse(cls, text: str) -> "OperandRoles":
        roles = text.split()
        for index, role in enumerate(roles):
            if takes_rest(role.rstrip("*")):
                return cls(tuple(roles[:index]), role.rstrip("*"), (), index)
            if role.endswith("*"):
                last = ("unknown" if each.endswith("*") else each for each in roles[index + 1 :])
                return cls(tuple(roles[:index]), role[:-1], tuple(last))
        return cls(tuple(roles))


def takes_rest(role: str) -> bool:
    return not REST_ROLES.isdisjoint(role.split("+"))


class Behaviour(Struct, frozen=True):
    flags: tuple[Flag, ...] = ()
    uses: Uses = ()
    touches: tuple[tuple[str, str], ...] = ()
    roles: dict[str, Forms] = {}
    instead: tuple[Flag, ...] | None = None
    unconfined: tuple[Flag, ...] = ()
    says: str = ""
    said_of: Flag | None = None  # the flag that came with `says`
    operands: OperandRoles = OperandRoles()
    default: str | None = None
    recursive: bool = False
    follow: bool = False
    packs: bool = False
    hidden: bool = True
    ignored: bool = True
    input: str = ""
    prints: Prints = "other"
    placeholder: str = ""
    appends: bool = True
    assigns: bool = False
    inputs_after: str = ""
    detaches: bool = False
    repeats: bool = False
    zsh: bool = False

    def changed(self, changes: "Changes") -> "Behaviour":
        sums = {key: getattr(self, key) + changes[key] for key in _ADDITIVE if key in changes}
        if "roles" in changes:
            sums["roles"] = self.roles | changes["roles"]
        return structs.replace(self, **(changes | sums))


#: The fields of a `Behaviour` that a table sets.
Changes = dict[str, Any]
_ADDITIVE = ("flags", "uses", "touches")


def _flags(text: str) -> tuple[Flag, ...]:
    return tuple(map(Flag, text.lower().split()))


def _uses(text: str) -> Uses:
    pairs = (use.partition(":") for use in text.split())
    return tuple((Resource(resource.lower()), name) for resource, _, name in pairs)


_PARSERS: dict[str, Any] = {
    "flags": _flags,
    "instead": _flags,
    "unconfined": _flags,
    "uses": _uses,
    "operands": OperandRoles.parse,
    "touches": lambda table: tuple(table.items()),
}


def changes_of(keys: BehaviourKeys) -> Changes:
    given = ((key, getattr(keys, key)) for key in BehaviourKeys.__struct_fields__)
    changes = {
        key: _PARSERS[key](value) if key in _PARSERS else value
        for key, value in given
        if value is not None
    }
    if keys.says:
        flags = changes.get("instead", ()) + changes.get("flags", ())
        changes["said_of"] = flags[0] if flags else None
    return changes
