"""Turns steps into what a person reviews: a change list, diffs, and the secrets written."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec.structs import replace

from ecluse.api.changes import Action, Change, Diff, WrittenSecret
from ecluse.checkpoints.entry import PathState, Step, is_file, is_folder, is_kept
from ecluse.checkpoints.model import Report
from ecluse.disk.paths import outermost
from ecluse.text.decoding import decode
from ecluse.text.diffs import diff_file
from ecluse.text.masking import find_secrets, mask
from ecluse.text.secret_patterns import ISSUED_KINDS
from ecluse.text.terminal import one_line
from ecluse.workspace.classes import Classes
from ecluse_classifiers.places import is_within

MAX_DIFF_CHARACTERS = 2 << 20
MAX_SEARCHED_FILE_BYTES = 2 << 20
MAX_SEARCHED_BYTES = 32 << 20
_MOST_NAMED = 8


class Review:
    def __init__(
        self, classes: Classes, read: Callable[[str, PathState | None], bytes | None]
    ) -> None:
        """`read` gives a regular file's bytes, if they are at hand and few enough to compare."""
        self._root = classes.root
        self._classes = classes
        self._read = read

    def relative(self, path: str) -> str:
        """A path outside the workspace stays absolute."""
        return (path[len(self._root) + 1 :] or ".") if is_within(path, self._root) else path

    def changes(self, steps: Sequence[Step]) -> tuple[Change, ...]:
        """Packages, caches and git's files come last, so that a list that is cut shows the work."""
        names, last = self._classes.places.rebuildable, {"": False}

        def comes_last(path: str) -> bool:
            if path not in last:
                above, _, name = path.rpartition("/")
                last[path] = comes_last(above) or name == ".git" or name in names
            return last[path]

        changes = [self._change(step) for step in steps if step.changes]
        return tuple(sorted(changes, key=lambda each: comes_last(each.path.rpartition("/")[0])))

    def report(self, steps: Sequence[Step]) -> Report:
        return Report(self.changes(steps), tuple(self._secrets(steps)))

    def ignored(self, steps: Collection[Step]) -> set[str]:
        """The paths that git ignores or a build makes again, but for git's own."""
        classes = self._classes
        found = {step.path for step in steps if self.is_rebuildable(step)}
        asked = {
            step.path + "/" * is_folder(step.after or step.before)
            for step in steps
            if step.path not in found and not git_folder(step.path)
        }
        return found | {path.removesuffix("/") for path in classes.ignored(asked)}

    def is_rebuildable(self, step: Step) -> bool:
        is_top = is_folder(step.after or step.before) and self._classes.is_rebuildable(step.path)
        return is_top or self._classes.is_in_rebuildable(step.path)

    def diffs(
        self,
        steps: Sequence[Step],
        is_withheld: Callable[[str], bool],
        related: Sequence[Step] = (),
        in_full: bool = False,
    ) -> Iterator[Diff]:
        """Source first. Git's files are summed up, and so are ignored ones unless `in_full`."""
        # By content, so that a withheld file stays so when it is renamed.
        parts = (part for step in related or steps for part in step.parts or [step])
        states = (s for part in parts if is_withheld(part.path) for s in (part.before, part.after))
        hidden = {mark for state in states if state for mark in _marks(state)}
        steps = [step for step in steps if step.changes]
        gits = [step for step in steps if git_folder(step.path)]
        ignored = self.ignored(steps)
        shown = [s for s in steps if not git_folder(s.path) and (in_full or s.path not in ignored)]
        room = MAX_DIFF_CHARACTERS
        for done, step in enumerate(sorted(shown, key=lambda step: step.path in ignored)):
            if room <= 0:
                yield Diff("", f"\\ {len(shown) - done} more changes are left out\n", cut=True)
                break
            for part in step.parts or [step]:
                diff = self._diff(part, hidden)
                room -= len(diff.text)
                yield diff
        if ignored and not in_full:
            yield self._summary("ignored by git", [s for s in steps if s.path in ignored], ignored)
        if gits:
            yield self._summary("git's own files", gits, {git_folder(s.path) for s in gits})

    def _change(self, step: Step) -> Change:
        action = Action.CHANGED if step.after else Action.DELETED
        return Change(
            self.relative(step.path),
            action if step.before else Action.CREATED,
            is_folder(step.after or step.before),
            is_kept(step.before) or step.is_intact,
            step.shared,
        )

    def _summary(self, what: str, steps: Sequence[Step], places: Collection[str]) -> Diff:
        counts = Counter(self._change(step).action.value for step in steps)
        names = [self.relative(path) for path in outermost(places)]
        named = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
        counted = ", ".join(f"{count} {action}" for action, count in sorted(counts.items()))
        return Diff("", _note(what, f"{counted} ({named})"), cut=True)

    def _diff(self, step: Step, hidden: set[object]) -> Diff:
        path = self.relative(step.path)
        before, after = _describe(step.before), _describe(step.after)
        files = [each for each in (step.before, step.after) if each and is_file(each)]
        if not files:
            return Diff(path, _note(path, f"{before} -> {after}"))
        if any(not hidden.isdisjoint(_marks(file)) for file in files):
            return Diff(path, _note(path, "its content is secret, and not shown"), cut=True)
        old, new = self._read(step.path, step.before), self._read(step.path, step.after)
        if (old, new).count(None) + len(files) > 2:
            return Diff(path, _note(path, f"{before} -> {after}, not compared"), cut=True)
        diff = diff_file(path, old, new)
        if diff.text and (not step.before or not step.after or before == after):
            return diff
        return replace(diff, text=_note(path, f"{before} -> {after}") + diff.text)

    def _secrets(self, steps: Sequence[Step]) -> Iterator[WrittenSecret]:
        """Those that could be committed, and new credential files."""
        found = dict(self._suspects(steps))
        places, root = self._classes.places, self._root
        ignored = self._classes.ignored(found)
        for path, secrets in found.items():
            start = len(root) if is_within(path, root) else 0
            if places.generated.match(path, start):
                secrets = [each for each in secrets if each.kind in ISSUED_KINDS]
            if path not in ignored or places.is_secret(path, root):
                yield from secrets

    def _suspects(self, steps: Sequence[Step]) -> Iterator[tuple[str, list[WrittenSecret]]]:
        room = MAX_SEARCHED_BYTES
        for step in steps:
            new = step.after
            if not new or not is_file(new) or not new.content:
                continue
            if git_folder(step.path) or self.is_rebuildable(step):
                continue
            if step.before and step.before.content == new.content:
                continue
            found = []
            if new.size <= min(room, MAX_SEARCHED_FILE_BYTES):
                room -= new.size
                found = self._added_secrets(step)
            if not found and self._classes.places.is_secret(step.path, self._root):
                found = [WrittenSecret(self.relative(step.path), 1, "credential file")]
            if found:
                yield step.path, found

    def _added_secrets(self, step: Step) -> list[WrittenSecret]:
        path, new = self.relative(step.path), self._read(step.path, step.after)
        decoded = decode(new or b"")
        secrets = tuple(find_secrets(decoded.text)) if decoded else ()
        if secrets and (old := self._read(step.path, step.before)) is not None:
            diff = diff_file(path, old, new)
            secrets = secrets if diff.binary else diff.secrets
        return [WrittenSecret(path, secret.line, secret.kind) for secret in secrets]


def git_folder(path: str) -> str:
    """The `.git` that the path is or lies in, or "". A bare repository's name ends so too."""
    start, found, _ = f"{path}/".partition(".git/")
    is_own = start.endswith("/") or os.path.isfile(f"{start}.git/HEAD") if found else False
    return f"{start}.git" if is_own else ""


def _marks(state: PathState) -> list[object]:
    return [mark for mark in (state.content, state.size and state.version) if mark]


def _describe(entry: PathState | None) -> str:
    if entry is None:
        return "absent"
    if entry.kind == stat.S_IFLNK:
        return f"link to {os.fsdecode(entry.content or b'')}"
    return stat.filemode(entry.mode)


def _note(path: str, text: str) -> str:
    return mask(one_line(f"# {path}: {text}")) + "\n"
