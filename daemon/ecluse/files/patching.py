"""A file's new contents, in the encoding and with the line ends of the old."""

from ecluse.api.file_requests import Patch, Replacement, Write
from ecluse.api.file_results import FileError, Problem
from ecluse.files import unified
from ecluse.files.reading import MAX_FILE_BYTES
from ecluse.text.decoding import Decoded, decode, split_lines
from ecluse.text.line_edits import line_edits

MAX_EDITS = 1000


def new_content(request: Write | Patch, old: bytes | None) -> bytes:
    """`old` is None if there is no file yet."""
    decoded = decode(old or b"")
    if isinstance(request, Write):
        content = request.content
        new = content if isinstance(content, bytes) else _stored(content, decoded or Decoded(""))
    elif decoded is None:
        raise FileError(Problem.INVALID, "a binary file cannot be patched")
    else:
        new = _stored(_patched(request, None if old is None else decoded.text), decoded)
    _check_size(len(new))
    return new


def _patched(request: Patch, old: str | None) -> str:
    if bool(request.replacements) == bool(request.diff):
        raise FileError(Problem.INVALID, "a patch has either replacements or a diff")
    hunks = unified.parse(_plain(request.diff), old is not None) if request.diff else []
    if len(hunks) + len(request.replacements) > MAX_EDITS:
        raise FileError(Problem.TOO_LARGE, f"a patch has at most {MAX_EDITS} parts")
    if hunks:
        return unified.apply(hunks, _plain(old or ""))
    if old is None:
        raise FileError(Problem.NOT_FOUND, "No such file or directory")
    text = _plain(old)
    for number, replacement in enumerate(request.replacements, 1):
        text = _replaced(text, replacement, f"the old text of replacement {number}")
    return text


def _replaced(text: str, replacement: Replacement, subject: str) -> str:
    old, new = _plain(replacement.old), _plain(replacement.new)
    if not old:
        raise FileError(Problem.INVALID, f"{subject} is empty")
    first = text.find(old)
    if first < 0:
        raise FileError(Problem.MISMATCH, f"{subject} is not in the file")
    if not replacement.everywhere and text.find(old, first + 1) >= 0:
        raise FileError(Problem.MISMATCH, f"{subject} occurs more than once; give more of it")
    _check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _stored(text: str, old: Decoded) -> bytes:
    if old.mark:
        text = text.removeprefix("\ufeff")
    try:
        return old.encode(_with_line_ends(text, old.text))
    except UnicodeEncodeError as error:
        character = f"U+{ord(error.object[error.start]):04X}"
        message = f"its encoding, {old.encoding}, has no {character}; write bytes to change that"
        raise FileError(Problem.INVALID, message) from error


def _with_line_ends(text: str, old: str) -> str:
    """Lines that stay keep their own end, and new ones get the commoner one."""
    ends, windows_ends = old.count("\n"), old.count("\r\n")
    if not ends:
        return text
    text = _plain(text)
    usual = "\r\n" if 2 * windows_ends > ends else "\n"
    if windows_ends in (0, ends):
        return text.replace("\n", usual)
    old_lines, new_lines = split_lines(old), split_lines(text)
    lines: list[str] = []
    position = 0
    for gone, added in line_edits(list(map(_plain, old_lines)), new_lines):
        lines += old_lines[position : gone.start]
        lines += (new_lines[index].replace("\n", usual) for index in added)
        position = gone.stop
    return "".join(lines + old_lines[position:])


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileError(Problem.TOO_LARGE, f"it would be larger than {MAX_FILE_BYTES >> 20} MiB")
