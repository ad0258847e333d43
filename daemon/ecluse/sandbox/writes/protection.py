"""The rule for protected paths: which writes to them may go ahead.

A command may change those that a person approved, and make a repository with harmless settings.
Git itself may also put a version from the repository in place. What git writes is not known when
it opens the file, so that is checked as soon as the file is closed, and taken back if it is wrong.
"""

import errno
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial
from itertools import pairwise

from msgspec import Struct

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.disk.atomic import write_atomically
from ecluse.disk.paths import between
from ecluse.grants.git.config import record_branch_keys
from ecluse.sandbox.model import Activity, Guarded, RefusedError
from ecluse.sandbox.writes.calls import Verb, WriteCall
from ecluse.sandbox.writes.effects import Effect
from ecluse.sandbox.writes.git_versions import LARGEST, GitVersions
from ecluse.sandbox.writes.memory import WriteMemory
from ecluse.sandbox.writes.patches import PATCHING, applies_patches, put_back
from ecluse.workspace.git import GitError
from ecluse.workspace.git_settings import settings_of
from ecluse.workspace.hooks import CONTROLS
from ecluse.workspace.repository import Repository, followed
from ecluse_classifiers.facts import PROTECTED
from ecluse_classifiers.files import RealFileSystem
from ecluse_classifiers.places import is_within

#: What `init`, `clone` and `submodule` write. None of these can name a program.
_HARMLESS_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|worktree"
    r"|precomposeunicode|autocrlf|sparsecheckout(cone)?)|user\.(name|email)|init\.defaultbranch"
    r"|remote\..+\.(url|fetch|mirror|tagopt|promisor|partialclonefilter)|(commit|tag)\.gpgsign"
    r"|branch\..+\.(remote|merge|rebase|vscode-merge-base)|submodule\.(.+\.)?(url|active)"
    r"|extensions\.\w+|index\.sparse|lfs\.repositoryformatversion|gc\.auto"
)
#: With these, git writes or stores text that did not come from the repository's own versions.
_FORGING = PATCHING | {
    *"update-index commit-tree mktree fast-import read-tree mv config merge-file".split(),
    *("hash-object", "unpack-objects", "index-pack"),
    *("checkout", "restore", "reset"),  # these take any tree, also one that no commit holds
    *("-c", "--work-tree", "--git-dir", "--output"),
}
_REFS = frozenset(("refs", kind) for kind in ("heads", "tags", "remotes"))
_FILES = RealFileSystem()


class _Unchecked(Struct, frozen=True):
    is_right: Callable[[bytes], bool]
    old: tuple[bytes, int] | None


#: Does a call's work in its place. It gives the call's answer, and for an open its descriptor.
Substitute = Callable[[], tuple[int | None, int | None]]


class Protection:
    """For one command in one folder."""

    def __init__(
        self,
        guarded: Guarded,
        repositories: Sequence[Repository],
        memory: WriteMemory,
        is_system_program: Callable[[str], bool],
    ) -> None:
        self.guarded = guarded
        self.classes = guarded.model.classes()
        self._grants = grants = guarded.grants
        self._repositories = repositories
        self._git_folders = sorted({f for each in repositories for f in each.folders}, key=len)
        self._is_system_program = is_system_program
        self._is_git_alone = grants.change_git and not grants.shared_with
        protected = [*guarded.survey.named, *guarded.survey.referenced]
        self._versions = GitVersions(memory, protected, bool(grants.remotes or grants.paths))
        self._made: set[str] = set()
        self._old: dict[str, tuple[bytes, int] | None] = {}
        #: What git has written, and must be checked.
        self.unchecked: dict[str, _Unchecked] = {}
        #: New settings that are being written: what the program has open, and the real file.
        self.drafts: dict[str, tuple[int, int]] = {}
        #: Files that a program opened to read and write, and can only read.
        self.read_only: dict[str, Blocked] = {}

    def check(self, call: WriteCall, effect: Effect) -> Substitute | None:
        """Raises RefusedError."""
        path = effect.path
        if git_folder := self._git_folder(path):
            return self._check_in_git(call, effect, git_folder)
        if not (reason := self._reason(effect)):
            return None
        # A file that git has put in place is not the command's own to remove.
        is_own = path in self._made and not self._versions.has_replaced_within(path)
        is_open = self._is_approved(effect) or (effect.removes and is_own)
        if not (is_open or self._lets_git(call, effect)):
            if not call.may_only_read():
                raise _refusal(path, reason)
            self.read_only[path] = _blocked(path, reason)
            return lambda: (0, call.open_for_reading())
        if effect.status is None:
            self._made.add(path)
        return None

    def verify(self, activity: Activity) -> list[Blocked]:
        """Checks what has been written. Gives the files that were taken back."""
        wrong = list(self._fill_in(activity))
        for path, unchecked in list(self.unchecked.items()):
            status = os.lstat(path) if os.path.lexists(path) else None
            is_open = activity.includes(path, status)
            with suppress(GitError):
                text = (_contents(path) or (None,))[0]
                if text and is_open:
                    text = text.rpartition(b"\n")[0]  # the last line may not be whole yet
                is_blank = status is None or (is_open and text == b"")
                if is_blank or (text is not None and unchecked.is_right(text)):
                    if not is_open:
                        del self.unchecked[path]
                        self._old.pop(path, None)
                    continue
            del self.unchecked[path]
            put_back(path, unchecked.old)
            reason = f"{PROTECTED}, and git wrote there what the repository did not hold before"
            wrong.append(_blocked(path, reason))
        return wrong

    def finish(self) -> list[Blocked]:
        """A thread can change a call's path after it was checked, so new ones are pointed out."""
        with suppress(GitError):
            self._versions.remember_planted(self._is_closed)
        known = [*self.guarded.survey.named, *self._made]
        new = set(self.guarded.model.survey(at_once=False).named).difference(known)
        unexplained = (
            p for p in sorted(new) if not any(is_within(p, each) for each in self._grants.protected)
        )
        message = (
            "{} appeared while the command ran, through no write of its that Ecluse saw, and was "
            f"left in place. It {PROTECTED}, so check it unless you made it."
        )
        return [Blocked(Obstacle.PATH, path, message.format(path)) for path in unexplained]

    def _is_closed(self, path: str) -> bool:
        effect = Effect(path, None)
        return bool(self._reason(effect)) and not self._is_approved(effect)

    def _reason(self, effect: Effect) -> str:
        path, classes, reasons = effect.path, self.classes, self.guarded.survey.reasons
        if is_within(path, classes.root) and classes.is_protected(path):
            return PROTECTED
        if effect.kind == stat.S_IFLNK:  # it could lead a longer path to a folder of any name
            is_parent = os.path.basename(path) in classes.places.protected_parents
            if is_parent and not classes.is_in_rebuildable(path):
                return PROTECTED
            if any(is_within(each, path) for each in reasons):
                return PROTECTED
        return next((reasons[each] for each in reasons if is_within(path, each)), "")

    def _is_approved(self, effect: Effect, approved: Sequence[str] | None = None) -> bool:
        path, makes_folder = effect.path, effect.kind == stat.S_IFDIR and effect.status is None
        return any(
            is_within(path, each)
            or (makes_folder and is_within(each, path))
            or _is_draft_of(effect, each, self._made)
            for each in (self._grants.protected if approved is None else approved)
        )

    # Files in a worktree

    def _lets_git(self, call: WriteCall, effect: Effect) -> bool:
        path = effect.path
        repository = Repository.around(os.path.dirname(path), self.classes.git)
        if repository is None or not (words := self._git_words(call.held.pid)):
            return False
        known = repository in self._repositories or repository.common_folder in self._git_folders
        is_new = not known and repository.worktree != self.classes.root
        is_new = is_new and is_within(repository.worktree, self.classes.root)
        if not (self._is_git_alone or (self._grants.change_git and known) or is_new):
            return False
        # Hook runners put unstaged edits aside, and bring them back with a patch.
        is_patch = applies_patches(words) and not self._versions.has_replaced_within(path)
        if is_patch and not self._git_words(_parent(call.held.pid)):
            return False
        if effect.kind == stat.S_IFDIR or _is_folder(effect.status):
            return effect.removes or effect.status is None
        if self._is_git_alone and os.path.basename(path).removesuffix(".lock") == ".gitmodules":
            return True  # `git submodule` edits it, and git runs nothing that it names
        if known:
            self._note_start(repository, words)
        old = self._old.setdefault(path, _contents(path))
        self._versions.note_replaced(path, old[0] if old else b"")
        if not effect.removes:
            self.unchecked[path] = _Unchecked(partial(self._versions.allows, repository, path), old)
        return True

    def _note_start(self, repository: Repository, words: Sequence[str]) -> None:
        options = (word.partition("=")[0] for word in words)
        if not self._is_git_alone or not _FORGING.isdisjoint(options):
            known = [r for r in self._repositories if r.common_folder == repository.common_folder]
            for each in [repository] if repository in known else known:
                if each.exists:
                    self._versions.note_start(each)

    def _git_words(self, pid: int) -> list[str]:
        """Its arguments, if the process is a git that the command cannot have made."""
        with suppress(OSError):
            program = os.readlink(f"/proc/{pid}/exe")
            if os.path.basename(program).partition("-")[0] == "git":
                with open(f"/proc/{pid}/cmdline", "rb") as file:
                    words = os.fsdecode(file.read()).split("\0")
                return words if self._is_system_program(program) else []
        return []

    # Git's own folders

    def _git_folder(self, path: str) -> str:
        if known := next((each for each in self._git_folders if is_within(path, each)), ""):
            return known
        start = len(self.classes.root)
        if (
            not is_within(path, self.classes.root)
            or (at := f"{path}/".lower().find("/.git/", start)) < 0
        ):
            return ""
        folder = path[: at + len("/.git")]
        return "" if self.classes.is_in_rebuildable(folder) else folder

    def _check_in_git(self, call: WriteCall, effect: Effect, folder: str) -> Substitute | None:
        path, pid = effect.path, call.held.pid
        if path == folder and effect.status is None and effect.kind == stat.S_IFDIR:
            self._made.add(folder)
        is_new = folder in self._made
        is_open = is_new or self._grants.change_git or self._is_approved(effect)
        if not is_open and (folder in self._git_folders or os.path.isdir(folder)):
            raise RefusedError(errno.EROFS)  # `git status` tries it, and does not mind
        if owner := self._owner(path):
            self._note_start(owner, self._git_words(pid) if self._is_git_alone else ())
            self._versions.note_stored(owner, path)
        inner = path[len(folder) :].lower().split("/")[1:]
        control = _control_in(inner) if inner else ".git"
        leads_on = effect.kind == stat.S_IFLNK and inner[:1] in (["modules"], ["worktrees"])
        if not control and not (leads_on and not self._git_words(pid)):
            return None
        # Approving `git init` approves a repository, not whatever other code puts in it.
        approved = [p for p in self._grants.protected if os.path.basename(p) != ".git" or p == path]
        if self._is_approved(effect, approved):
            return None
        if effect.status is None:
            self._made.add(path)
        return self._check_control(call, effect, control, is_new or path in self._made)

    def _check_control(
        self, call: WriteCall, effect: Effect, control: str, is_own: bool
    ) -> Substitute | None:
        path, verb = effect.path, call.verb
        is_git = bool(self._git_words(call.held.pid))
        is_top = os.path.dirname(path) == self.classes.root
        if effect.removes:
            # A `.git` file that goes away lets git find the repository above, which is harmless.
            is_open = is_own or (is_git and not is_top and self._grants.change_git)
            if is_open or self._is_approved(effect):
                return None
            if verb is Verb.REMOVE and control == ".git" and _is_folder(effect.status):
                raise RefusedError(errno.ENOTEMPTY)  # `git stash` tries it, and expects that
        elif effect.kind == stat.S_IFDIR or (verb is Verb.MODE and control != "hooks"):
            return None
        elif effect.kind == stat.S_IFLNK or verb is Verb.LINK:
            pass
        elif control == "hooks":
            if path.endswith(".sample") or (is_git and self._is_git_alone and self._is_fresh(path)):
                return None
        elif control.startswith("config"):
            return self._check_settings(call, effect, is_own)
        elif is_git and (self._grants.change_git or is_own):
            self.unchecked[path] = _Unchecked(lambda _: self._leads_home(path), _contents(path))
            return None
        raise _refusal(path, PROTECTED)

    def _check_settings(self, call: WriteCall, effect: Effect, is_own: bool) -> Substitute | None:
        """Git saves settings by a rename. The daemon does that, so that they are as it saw them."""
        path, held = effect.path, call.held
        if call.verb is Verb.OPEN and effect.status is None:
            return partial(self._open_draft, path, held.seen(path))
        if effect.source and (text := _FILES.read(held.seen(effect.source), LARGEST)) is not None:
            is_main = any(path == f"{each.common_folder}/config" for each in self._repositories)
            is_whole_call = call.target.path == path
            old = _FILES.read(held.seen(path), LARGEST) or b""
            is_fixed = is_main and not is_own and not self._places_submodule(call, old, text)
            if is_fixed and is_whole_call and effect.source == f"{path}.lock":
                return partial(
                    _save_branch_keys, path, text, self.guarded.survey.redacted.get(path)
                )
            if _is_harmless(old, text):
                saving = partial(_save, held.seen(effect.source), held.seen(path), text)
                return saving if is_whole_call else None
        raise _refusal(path, PROTECTED)

    def _places_submodule(self, call: WriteCall, old: bytes, new: bytes) -> bool:
        """Whether git notes where a submodule lies, as a switch does with `submodule.recurse`."""
        if not (self._is_git_alone and "/.git/modules/" in call.target.path):
            return False
        words = self._git_words(call.held.pid)
        changed = set(settings_of(old).entries) ^ set(settings_of(new).entries)
        is_plain = bool(words) and _FORGING.isdisjoint(words)
        return is_plain and all(key == "core.worktree" for key, _ in changed)

    def _open_draft(self, path: str, seen: str) -> tuple[int, int]:
        """For a program that writes new settings in place. They stay empty until checked."""
        real = os.open(seen, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        self.drafts[path] = os.memfd_create("settings"), real
        return 0, os.dup(self.drafts[path][0])

    def _fill_in(self, activity: Activity) -> Iterator[Blocked]:
        for path, (draft, real) in list(self.drafts.items()):
            if activity.includes(path, os.fstat(draft)):
                continue
            del self.drafts[path]
            with open(draft, "rb") as written, open(real, "wb") as file:
                if _is_harmless(b"", text := os.pread(written.fileno(), LARGEST, 0)):
                    file.write(text)
                else:
                    yield _blocked(path, PROTECTED)

    def _owner(self, path: str) -> Repository | None:
        holding = [r for r in self._repositories if any(is_within(path, f) for f in r.folders)]
        return max(
            holding, key=lambda each: (len(each.common_folder), -len(each.worktree)), default=None
        )

    def _is_fresh(self, hook: str) -> bool:
        """Whether its hooks folder is new, as when `git init` copies the user's template."""
        return not self._made.isdisjoint(between("/", hook))

    def _leads_home(self, pointer: str) -> bool:
        """Whether a `.git` or `commondir` file leads into a git folder whose writes are checked."""
        target = followed(pointer, "gitdir: " * pointer.lower().endswith("/.git"))
        if target is None:
            return not os.path.getsize(pointer)
        inner = target[len(folder := self._git_folder(target)) :].split("/")[1:]
        return bool(folder) and inner[:1] in ([], ["modules"], ["worktrees"])


def _control_in(names: Sequence[str]) -> str:
    """Which of the entries that decide what git runs a path in a git folder is, or lies in."""
    if names[0] == "worktrees":
        return _control_in(names[2:]) if names[2:] else ""
    if names[0] != "modules":
        return names[0] if names[0] in CONTROLS else ""
    # A submodule's name may have slashes, and a branch may be called `config`.
    inner = names[2:]
    if any(pair in _REFS for pair in pairwise(inner)):
        return ""
    return "hooks" if "hooks" in inner else names[-1] if inner and names[-1] in CONTROLS else ""


def _is_draft_of(effect: Effect, approved: str, made: set[str]) -> bool:
    """Programs save a file by writing a new one beside it. Its name obeys nobody."""
    if os.path.dirname(effect.path) != os.path.dirname(approved):
        return False
    name = os.path.basename(effect.path)
    is_draft = re.fullmatch(r"sed\w{6}|.*\.(lock|tmp|temp)([.-]\w+)*", name)
    return bool(is_draft) and (effect.status is None or effect.removes or effect.path in made)


def _is_harmless(old: bytes, new: bytes) -> bool:
    with suppress(GitError):
        added = set(settings_of(new).entries) - set(settings_of(old).entries if old else ())
        return all(_HARMLESS_KEY.fullmatch(key) for key, _ in added)
    return False


def _save(draft: str, path: str, text: bytes) -> tuple[int, None]:
    write_atomically(path, text, mode=stat.S_IMODE(os.lstat(draft).st_mode))
    os.unlink(draft)
    return 0, None


def _save_branch_keys(path: str, text: bytes, shown: bytes | None) -> tuple[int, None]:
    """Where git was `shown` the settings without a login, that is put in again."""
    if shown is not None:
        real, new = (_FILES.read(path, LARGEST) or b"").split(b"\n"), text.split(b"\n")
        matcher = SequenceMatcher(None, shown.split(b"\n"), new, autojunk=False)
        for old_start, start, count in matcher.get_matching_blocks():
            new[start : start + count] = real[old_start : old_start + count]
        text = b"\n".join(new)
    if not record_branch_keys(path, text):
        raise _refusal(path, PROTECTED)
    return 0, None


def _contents(path: str) -> tuple[bytes, int] | None:
    """A file's bytes or a link's target, with its mode."""
    with suppress(OSError):
        mode = os.lstat(path).st_mode
        text = os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else _FILES.read(path, LARGEST)
        return None if text is None else (text, mode)
    return None


def _is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _parent(pid: int) -> int:
    with open(f"/proc/{pid}/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[1])


def _blocked(path: str, reason: str) -> Blocked:
    message = f"{path} {reason}, so it was not changed. Ask with the grant write:{path}."
    return Blocked(Obstacle.PATH, path, message, f"write:{path}")


def _refusal(path: str, reason: str) -> RefusedError:
    return RefusedError(errno.EROFS, _blocked(path, reason))
