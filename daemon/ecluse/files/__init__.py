"""File requests: what they touch, what they would change, and carrying them out."""

from ecluse.api.file_requests import (
    Delete,
    Edit,
    FileRequest,
    ListFolder,
    Move,
    Patch,
    Read,
    Replacement,
    Search,
    Write,
)
from ecluse.api.file_results import Content, FileError, Item, Listing, Match, Matches, Problem
from ecluse.files.applying import apply
from ecluse.files.changes import PreparedEdit, literal_diffs, prepare
from ecluse.files.locating import Located, describe, locate
from ecluse.files.reading import list_folder, read
from ecluse.files.searching import search

__all__ = [
    "Content",
    "Delete",
    "Edit",
    "FileError",
    "FileRequest",
    "Item",
    "ListFolder",
    "Listing",
    "Located",
    "Match",
    "Matches",
    "Move",
    "Patch",
    "PreparedEdit",
    "Problem",
    "Read",
    "Replacement",
    "Search",
    "Write",
    "apply",
    "describe",
    "list_folder",
    "literal_diffs",
    "locate",
    "prepare",
    "read",
    "search",
]
