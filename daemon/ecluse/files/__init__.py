"""File requests: what they touch, what they would change, and carrying them out."""

from ecluse.files.applying import apply
from ecluse.files.changes import Change, literal_diffs, prepare
from ecluse.files.locating import Located, describe, locate
from ecluse.files.reading import list_folder, read
from ecluse.files.requests import (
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
from ecluse.files.results import Content, FileError, Item, Listing, Match, Matches, Problem
from ecluse.files.searching import search

__all__ = [
    "Change",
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
