"""Gives back the protected paths that the first release moved out of workspaces."""

import os
import re
import shutil
from contextlib import suppress

import click

from ecluse.audit import AuditError, Query, read_entries
from ecluse.checkpoints.store import Store
from ecluse.disk.nofollow import open_parent
from ecluse.text.terminal import one_line
from ecluse_classifiers.places import is_within


def moved_from(store: Store, root: str = "/") -> dict[str, str]:
    """Where each came from, by where it is now. Empty where the audit trail no longer says."""
    origins = {place: _origin(place) for place in store.set_aside()}
    return {place: path for place, path in origins.items() if not path or is_within(path, root)}


def mention(moved: dict[str, str]) -> None:
    for place, path in moved.items():
        what = (
            f"{path}; `ecluse undo --give-back` there returns it" if path else f"a file to {place}"
        )
        click.echo(one_line(f"An earlier Ecluse set aside {what}."), err=True)


def give_back(place: str, path: str) -> str:
    """Gives why that could not be done, or ""."""
    if not path:
        return "nothing says where it came from, so move it back yourself"
    try:
        with open_parent(path, create=True) as (folder, name):
            if os.path.lexists(destination := f"/proc/self/fd/{folder}/{name}"):
                return f"{path} exists again"
            shutil.move(place, destination)
    except OSError as error:
        return error.strerror or str(error)
    with suppress(OSError):
        os.rmdir(holder := os.path.dirname(place))
        os.rmdir(os.path.dirname(holder))
    return ""


def _origin(place: str) -> str:
    told = rf"(?:^|\. )(/(?:(?!\. /).)*?) appeared while [^/]* moved to {re.escape(place)}\. "
    with suppress(AuditError):
        for entry in read_entries(Query(text=place)):
            if found := re.search(told, entry.record.message):
                return found[1]
    return ""
