"""Past requests, from JSON Lines or from the history file of bash, zsh or fish."""

import re
from collections.abc import Iterator

import msgspec

from ecluse.api.verdict import Decision, Mode
from ecluse.policy.loading.documents import DocumentError, DocumentProblem
from ecluse.policy.loading.shapes import convert

#: The `tool` of a shell command.
COMMAND = "command"

_TIMESTAMP = re.compile(r"^#\d{9,}\n", re.MULTILINE)
_JSON_OBJECT = re.compile(r'\s*\{\s*"\w+"\s*:')
_ZSH_ENTRY = re.compile(r"^: \d+:\d+;", re.MULTILINE)
_FISH_ENTRY = re.compile(r"^- cmd: (.*)", re.MULTILINE)


class PastRequest(msgspec.Struct, frozen=True):
    """A request, with as much as is known of how it was judged. The keys are the audit trail's."""

    command: str  # or a line that describes any other request
    tool: str = COMMAND
    targets: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    workspace: str | None = None
    cwd: str | None = None
    mode: Mode | None = None
    verdict: Decision | None = None
    answer: str | None = None


class _Exported(msgspec.Struct):
    """Tells the lines of `ecluse log --json` that are no decision."""

    event: str = "decision"


def read_history(path: str, text: str) -> list[PastRequest]:
    """Raises DocumentError."""
    if "\0" in text[:4]:
        raise DocumentError(DocumentProblem(path, 1, "the text is not UTF-8; save it as UTF-8"))
    if path.lower().endswith((".jsonl", ".ndjson", ".json")) or _JSON_OBJECT.match(text):
        return list(_json_lines(path, text))
    return [PastRequest(command.strip()) for command in _shell_commands(text) if command.strip()]


def _json_lines(path: str, text: str) -> Iterator[PastRequest]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip() and msgspec.json.decode(line, type=_Exported) == _Exported():
                yield convert(msgspec.json.decode(line), PastRequest)
        except (ValueError, RecursionError) as error:
            raise DocumentError(DocumentProblem(path, number, str(error))) from None


def _shell_commands(text: str) -> list[str]:
    if _FISH_ENTRY.match(text.lstrip()):
        unescaped = {"\\n": "\n", "\\\\": "\\"}
        entries = _FISH_ENTRY.findall(text)
        return [re.sub(r"\\[n\\]", lambda m: unescaped[m[0]], entry) for entry in entries]
    if _ZSH_ENTRY.search(text):
        lines = re.split(r"(?<!\\)\n", text)
        return [_ZSH_ENTRY.sub("", line, count=1).replace("\\\n", "\n") for line in lines]
    # After a timestamp, bash's entry may have many lines.
    untimed, *timed = _TIMESTAMP.split(text)
    return re.split(r"(?<!\\)\n", untimed) + timed
