"""The file system as earlier parts of the same command leave it, and how paths resolve in it."""

import os.path

from msgspec import Struct

from ecluse_classifiers.files import FileSystem, Kind

_MAX_LINKS = 40  # the kernel's limit


class Overlay(Struct, eq=False):
    """A `FileSystem` with what the command makes. Nothing is removed, since a deletion may fail."""

    base: FileSystem
    made: dict[str, Kind] = {}
    links: dict[str, str] = {}
    copies: dict[str, str] = {}  # from the new path to the one whose contents it has
    texts: dict[str, str] = {}
    endangered: set[str] = set()  # perhaps deleted, or made unreadable
    _children: dict[str, set[str]] = {}
    _real_kinds: dict[str, Kind | None] = {}

    def is_endangered(self, path: str) -> bool:
        while path and self.endangered:
            if path in self.endangered:
                return True
            path = path.rpartition("/")[0]
        return False

    def make(self, path: str, kind: Kind) -> None:
        self.made[path] = kind
        folder, name = os.path.split(path)
        if name:  # `/` is in no folder
            self._children.setdefault(folder or "/", set()).add(name)

    def link(self, path: str, target: str) -> None:
        self.make(path, Kind.LINK)
        self.links[path] = target

    def copy(self, source: str, path: str) -> None:
        kind = self.kind(source)
        if kind is Kind.LINK:
            self.link(path, self.link_target(source) or "")
        elif kind is not None:
            self.make(path, kind)
            self.copies[path] = source

    def _sources(self, path: str) -> list[str]:
        """The path, and those that it is a copy of."""
        sources = [path]
        folder = path
        while folder and self.copies and len(sources) < _MAX_LINKS:
            if folder in self.copies:
                folder = self.copies[folder] + sources[-1][len(folder) :]
                if folder in sources:
                    break
                sources.append(folder)
            else:
                folder = folder.rpartition("/")[0]
        return sources

    def kind(self, path: str) -> Kind | None:
        if self.copies:
            kinds = (self.made.get(each) or self.base.kind(each) for each in self._sources(path))
            return next(filter(None, kinds), None)
        if path in self.made:
            return self.made[path]
        if path not in self._real_kinds:
            self._real_kinds[path] = self.base.kind(path)
        return self._real_kinds[path]

    def link_target(self, path: str) -> str | None:
        targets = (self.links.get(s) or self.base.link_target(s) for s in self._sources(path))
        return next(filter(None, targets), None)

    def entries(self, folder: str) -> dict[str, Kind] | None:
        if not self.made:
            return self.base.entries(folder)
        found: dict[str, Kind] = {}
        for source in self._sources(folder):
            found |= self.base.entries(source) or {}
            for name in self._children.get(source, ()):
                found[name] = self.made[os.path.join(source, name)]
        return found

    def read(self, path: str, limit: int) -> bytes | None:
        for source in reversed(self._sources(path)):
            if source in self.texts:
                return self.texts[source].encode(errors="replace")
            if (contents := self.base.read(source, limit)) is not None:
                return contents
        return None


def resolve(files: FileSystem, folder: str, path: str, follow: bool = True) -> str:
    """The real path that the kernel reaches from a real folder. What is absent is taken as written.

    Without `follow`, a symlink in the last component is the result itself.
    """
    current = "" if path[:1] == "/" or folder == "/" else folder
    pending = path.split("/")[::-1]
    absent = links = 0
    while pending:
        name = pending.pop()
        if name == "..":
            current = current.rpartition("/")[0]
            absent = max(absent - 1, 0)
        elif name and name != ".":
            parent, current = current, f"{current}/{name}"
            kind = None if absent else files.kind(current)
            if kind is None:
                absent += 1
            elif kind is Kind.LINK and (pending or follow) and links < _MAX_LINKS:
                target = _link_target(files, current, folder)
                current = "" if target[:1] == "/" else parent
                pending += target.split("/")[::-1]
                links += 1
    return current or "/"


def _link_target(files: FileSystem, link: str, cwd: str) -> str:
    # What the kernel shows there belongs to the process that asks, which here is the wrong one.
    if link.startswith("/proc/"):
        name = os.path.basename(link)
        return {"cwd": cwd, "root": "/"}.get(name, f"{name}-of-the-command")
    return files.link_target(link) or ""
