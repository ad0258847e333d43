"""Turns steps into what a person reviews: a change list, diffs, and the secrets written."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ecluse.api.changes import Action, Change, Diff, WrittenSecret
from ecluse.checkpoints.entry import PathState, Step, is_folder, is_kept
from ecluse.checkpoints.model import Report
from ecluse.text.decoding import decode
from ecluse.text.diffs import MAX_COMPARED_BYTES, diff_file
from ecluse.text.masking import find_secrets, mask
from ecluse.text.terminal import one_line
from ecluse_classifiers.places import Places

MAX_DIFF_CHARACTERS = 2 << 20
MAX_SEARCHED_FILE_BYTES = 2 << 20
MAX_SEARCHED_BYTES = 32 << 20


class Review:
    def __init__(self, root: str, places: Places, read: Callable[[bytes], bytes]) -> None:
        """`read` gives the bytes that a regular file's `content` stands for."""
        self._root = root
        self._places = places
        self._read = read

    def relative(self, path: str) -> str:
        return path[len(self._root) + 1 :] or "."

    def change(self, step: Step) -> Change:
        action = Action.CHANGED if step.after else Action.DELETED
        return Change(
            self.relative(step.path),
            action if step.before else Action.CREATED,
            is_folder(step.after or step.before),
            is_kept(step.before),
            step.shared,
        )

    def report(self, steps: Sequence[Step]) -> Report:
        return Report(tuple(map(self.change, steps)), tuple(self._secrets(steps)))

    def diffs(self, steps: Sequence[Step], is_withheld: Callable[[str], bool]) -> Iterator[Diff]:
        room = MAX_DIFF_CHARACTERS
        # By content, so that a withheld file stays so when it is renamed.
        withheld = (step for step in steps if is_withheld(step.path))
        entries = (entry for step in withheld for entry in (step.before, step.after))
        hidden = {entry.content for entry in entries if entry and entry.content}
        # Git's own files come last, so that they never crowd out the work.
        for shown, step in enumerate(sorted(steps, key=lambda step: self._is_gits(step.path))):
            if room <= 0:
                yield Diff("", f"\\ {len(steps) - shown} more changes are left out\n", cut=True)
                return
            diff = self._diff(step, hidden)
            room -= len(diff.text)
            yield diff

    def _diff(self, step: Step, hidden: set[bytes]) -> Diff:
        path = self.relative(step.path)
        before, after = _describe(step.before), _describe(step.after)
        files = [each for each in (step.before, step.after) if each and each.kind == stat.S_IFREG]
        if not files:
            return Diff(path, _note(path, f"{before} -> {after}"))
        if any(file.content in hidden for file in files):
            return Diff(path, _note(path, "its content is secret, and not shown"), cut=True)
        if not all(is_kept(file) and file.size <= MAX_COMPARED_BYTES for file in files):
            return Diff(path, _note(path, f"{before} -> {after}, not compared"), cut=True)
        diff = diff_file(path, self._bytes(step.before), self._bytes(step.after))
        if diff.text and (not step.before or not step.after or before == after):
            return diff
        return replace(diff, text=_note(path, f"{before} -> {after}") + diff.text)

    def _secrets(self, steps: Sequence[Step]) -> Iterator[WrittenSecret]:
        room = MAX_SEARCHED_BYTES
        for step in steps:
            new = step.after
            if not new or new.kind != stat.S_IFREG or not new.content:
                continue
            if step.before and step.before.content == new.content:
                continue
            found = []
            if new.size <= min(room, MAX_SEARCHED_FILE_BYTES):
                room -= new.size
                found = self._added_secrets(step)
            if not found and self._places.is_secret(step.path, self._root):
                found = [WrittenSecret(self.relative(step.path), 1, "credential file")]
            yield from found

    def _added_secrets(self, step: Step) -> list[WrittenSecret]:
        path, new = self.relative(step.path), self._bytes(step.after)
        decoded = decode(new or b"")
        secrets = tuple(find_secrets(decoded.text)) if decoded else ()
        if secrets and step.before and step.before.size <= MAX_COMPARED_BYTES:
            diff = diff_file(path, self._bytes(step.before), new)
            secrets = secrets if diff.binary else diff.secrets
        return [WrittenSecret(path, secret.line, secret.kind) for secret in secrets]

    def _bytes(self, entry: PathState | None) -> bytes | None:
        if entry is None or entry.kind != stat.S_IFREG or entry.content is None:
            return None
        return self._read(entry.content)

    def _is_gits(self, path: str) -> bool:
        return "/.git/" in f"{path}/"[len(self._root) :]


def _describe(entry: PathState | None) -> str:
    if entry is None:
        return "absent"
    if entry.kind == stat.S_IFLNK:
        return f"link to {os.fsdecode(entry.content or b'')}"
    return stat.filemode(entry.mode)


def _note(path: str, text: str) -> str:
    return mask(one_line(f"# {path}: {text}")) + "\n"
