"""What an agent can ask of files. Paths are absolute, or start at `~` or the working folder."""

from msgspec import Struct


class Read(Struct, frozen=True):
    path: str
    first_line: int = 1
    max_lines: int = 0  # 0: as many as fit in a result


class ListFolder(Struct, frozen=True):
    path: str = "."
    recursive: bool = False
    glob: str = ""  # without a slash it matches names, else paths below `path`
    max_results: int = 0  # 0: as many as fit in a result


class Search(Struct, frozen=True):
    pattern: str  # RE2 syntax, matched within lines
    path: str = "."
    glob: str = ""
    literal: bool = False
    ignore_case: bool = False
    max_results: int = 0


class Write(Struct, frozen=True):
    """Text takes the encoding and line ends of the file that it replaces; bytes go as they are."""

    path: str
    content: str | bytes


class Replacement(Struct, frozen=True):
    old: str
    new: str
    everywhere: bool = False  # otherwise `old` must occur exactly once


class Patch(Struct, frozen=True):
    """Either replacements, made in order, or a unified diff of this one file."""

    path: str
    replacements: tuple[Replacement, ...] = ()
    diff: str = ""


class Move(Struct, frozen=True):
    path: str
    destination: str  # the new name itself, not a folder to move into
    overwrite: bool = False


class Delete(Struct, frozen=True):
    path: str
    recursive: bool = False


Edit = Write | Patch | Move | Delete
FileRequest = Read | ListFolder | Search | Edit
