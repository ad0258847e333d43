"""Writes rules as the text of a policy file."""

from collections.abc import Iterable, Sequence

import msgspec

from ecluse.policy.loading.schema import RuleEntry
from ecluse.text.terminal import one_line


class Draft(msgspec.Struct, frozen=True):
    """A rule that is proposed to a person."""

    kind: str  # ban, ask or allow
    entry: RuleEntry
    comment: str = ""


def policy_text(
    drafts: Iterable[Draft], notes: Iterable[str] = (), modes: Sequence[str] = ()
) -> str:
    lines = [f"# {one_line(note)}" for note in notes] + ["version = 1"]
    lines += [f"modes = {_value(list(modes))}"] if modes else []
    for draft in drafts:
        lines += ["", f"# {one_line(draft.comment)}"] if draft.comment else [""]
        lines.append(table_text(draft.kind, draft.entry))
    return "\n".join(lines) + "\n"


def table_text(kind: str, entry: msgspec.Struct) -> str:
    return "\n".join([f"[[{kind}]]", *_assignments(entry)])


def _assignments(entry: msgspec.Struct) -> Iterable[str]:
    for field in msgspec.structs.fields(entry):
        if (value := getattr(entry, field.name)) != field.default:
            yield f"{field.name} = {_value(value)}"


def _value(value: object) -> str:
    """Unlike TOML libraries, this escapes all that a terminal would hide or obey."""
    if isinstance(value, msgspec.Struct):
        return f"{{ {', '.join(_assignments(value))} }}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        text = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + "".join(c if one_line(c) == c else f"\\U{ord(c):08X}" for c in text) + '"'
    return str(value).lower()
