"""Writes rules as the text of a policy file."""

from collections.abc import Iterable

import msgspec

from ecluse.policy.loading.schema import RuleEntry
from ecluse.text.terminal import one_line


class Draft(msgspec.Struct, frozen=True):
    """A rule that is proposed to a person."""

    kind: str  # ban, ask or allow
    entry: RuleEntry
    comment: str = ""


def policy_text(drafts: Iterable[Draft], notes: Iterable[str] = ()) -> str:
    lines = [f"# {one_line(note)}" for note in notes] + ["version = 1"]
    for draft in drafts:
        lines += ["", f"# {one_line(draft.comment)}"] if draft.comment else [""]
        lines.append(table_text(draft.kind, draft.entry))
    return "\n".join(lines) + "\n"


def table_text(kind: str, entry: msgspec.Struct) -> str:
    keys = msgspec.structs.asdict(entry).items()
    return "\n".join([f"[[{kind}]]", *(f"{key} = {_value(value)}" for key, value in keys if value)])


def _value(value: object) -> str:
    """Unlike TOML libraries, this escapes all that a terminal would hide or obey."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        text = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + "".join(c if one_line(c) == c else f"\\U{ord(c):08X}" for c in text) + '"'
    return str(value).lower()
