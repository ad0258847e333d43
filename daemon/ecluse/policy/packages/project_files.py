"""Reads the files from which one invocation of a package manager takes its requirements."""

import os
import re
from collections.abc import Iterable
from fnmatch import filter as matching

from ecluse.policy.packages.ecosystems import Ecosystem, FileFormat
from ecluse.policy.packages.manifests import format_of, members_in, requirements_in, split_carried
from ecluse.policy.targets.context import TargetContext
from ecluse.policy.targets.model import Doubt
from ecluse_classifiers.blocking import about_to_block

_MOST_FILES = 5000


class ProjectFiles:
    def __init__(self, ecosystem: Ecosystem, around: TargetContext) -> None:
        self._ecosystem, self._around = ecosystem, around
        self._seen: set[str] = set()
        #: The registries that the files name.
        self.indexes: list[str] = []
        #: The requirements of the ecosystem that this one carries, each with its file.
        self.carried: dict[str, str] = {}
        self.doubt = Doubt.NONE

    def note(self, doubt: Doubt) -> list[str]:
        self.doubt = max(self.doubt, doubt)
        return []

    def in_project(self, folder: str, globs: Iterable[str]) -> dict[str, str]:
        """The requirements of a project and of its members, each with the name of its file."""
        found: dict[str, str] = {}
        for path in (each for glob in globs for each in self._expanded(folder, glob)):
            found |= dict.fromkeys(self.requirements(path), os.path.basename(path))
            for member in self._members(path):
                found |= dict.fromkeys(self.requirements(member), os.path.relpath(member, folder))
        return found

    def requirements(self, name: str, is_required: bool = False) -> list[str]:
        """Those of one file, and of the files that it includes. Each file is read once."""
        around = self._around
        if name in ("-", "/dev/stdin") or "://" in name or name.startswith(("/dev/fd/", "/proc/")):
            self.indexes.append(name)
            return self.note(Doubt.OPAQUE)
        path = around.path(name)
        form = format_of(os.path.basename(name), self._ecosystem)
        if path is None:
            return self.note(Doubt.POSSIBLE)
        if form is None or path in self._seen:
            return []
        self._seen.add(path)
        if len(self._seen) > _MOST_FILES:
            return self.note(Doubt.OPAQUE)
        if around.is_rewritten(path):
            self.note(Doubt.COMPUTED if is_required else Doubt.POSSIBLE)
        if (text := self.text(path)) is None:
            if around.exists(path):
                return self.note(Doubt.OPAQUE)
            return self.note(Doubt.POSSIBLE) if is_required else []
        try:
            return self._listed(path, text, form)
        except (ValueError, RecursionError):
            return self.note(Doubt.OPAQUE)

    def text(self, path: str) -> str | None:
        """With what the command itself is known to write there."""
        text = self._around.text(path)
        for write in self._around.analysis.literal_writes:
            if write.path == path:
                text = (text or "") + write.text if write.append else write.text
        return text

    def _listed(self, path: str, text: str, form: FileFormat) -> list[str]:
        text, carried = split_carried(text, form)
        if carried:
            self.carried |= dict.fromkeys(requirements_in(carried, form), os.path.basename(path))
        found = requirements_in(text, form)
        self.indexes += re.findall(form.indexes, text, re.MULTILINE) if form.indexes else ()
        for other in re.findall(form.includes, text, re.MULTILINE) if form.includes else ():
            beside = other if "://" in other else os.path.join(os.path.dirname(path), other)
            found += self.requirements(beside.replace('"', "").replace("'", ""), is_required=True)
        return found

    def _members(self, path: str) -> list[str]:
        """The manifests of the other projects of a monorepo."""
        folder, name = os.path.split(path)
        form = format_of(name, self._ecosystem)
        if form is None or not form.members or not (text := self.text(path)):
            return []
        try:
            globs = members_in(text, form)
        except (ValueError, RecursionError):
            return self.note(Doubt.OPAQUE)
        if globs:
            about_to_block()
        # Members lie near the top, and a search at any depth would wander through node_modules.
        globs = [each.replace("**", deep) for each in globs for deep in ("*", "*/*")]
        wanted = (f"{each}/{form.member_file or name}" for each in dict.fromkeys(globs))
        return [member for each in wanted for member in self._expanded(folder, each)]

    def _expanded(self, folder: str, glob: str) -> list[str]:
        entries, paths = self._around.context.files.entries, [folder]
        root = self._around.context.process_root
        for part in glob.split("/"):
            paths = [
                os.path.normpath(f"{path}/{name}")
                for path in paths
                for name in (matching(entries(root + path) or (), part) if "*" in part else [part])
                if name != "node_modules"
            ]
        return paths
