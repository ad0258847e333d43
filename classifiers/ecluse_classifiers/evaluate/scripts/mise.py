"""Looks inside mise's tasks: those in its settings files, and those that are scripts."""

import os.path
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.scripts import recipes
from ecluse_classifiers.evaluate.scripts.recipes import COMPUTED, Recipe, listed, table, texts
from ecluse_classifiers.evaluate.scripts.script_files import names_a_shell
from ecluse_classifiers.files import Kind
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import Value, text_of

_SETTINGS = """mise.local.toml mise.toml .mise.local.toml .mise.toml mise/config.toml
    .mise/config.toml .config/mise.toml .config/mise/config.toml""".split()
_SCRIPT_FOLDERS = ("mise-tasks", ".mise-tasks", "mise/tasks", ".mise/tasks", ".config/mise/tasks")
_HEADER = re.compile(r"^# ?\[?MISE\]? (.*)", re.M)


@lru_cache(16)
def _parsed(text: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    return {}


class _MiseTasks:
    def __init__(self, ev: Evaluation) -> None:
        self.ev = ev
        self.settings: list[tuple[str, str, dict[str, object]]] = []  # project, file and contents
        self.script_folders: list[tuple[str, str]] = []  # each with its project
        self.arguments: dict[str, list[str]] = {}
        folder = ev.state.cwd or ""
        while folder and is_within(folder, ev.context.workspace):
            self._read_project(folder)
            folder = folder.rpartition("/")[0]

    def _read_project(self, project: str) -> None:
        present = {
            top for top in ("mise", ".mise", ".config") if self.ev.files.kind(f"{project}/{top}")
        }
        for name in (*_SETTINGS, *_SCRIPT_FOLDERS):
            top, slash, _ = name.partition("/")
            path = f"{project}/{name}"
            if (slash and top not in present) or not self.ev.files.kind(path):
                continue
            if name in _SCRIPT_FOLDERS:
                self.script_folders.append((project, path))
            else:
                self.settings.append((project, path, _parsed(recipes.text_of_file(self.ev, path))))

    def named(self, goal: str) -> Iterator[Recipe]:
        """A need may be a pattern, and may have arguments after it."""
        pattern, _, rest = goal.partition(" ")
        arguments = self.arguments.get(goal, rest.split())
        for project, file, document in self.settings:
            tasks = table(document.get("tasks"))
            self.ev.steps -= len(tasks) // 10
            variables = {f"vars.{k}": str(v) for k, v in table(document.get("vars")).items()}
            for name, task in tasks.items():
                keys = table(task) or {"run": task}
                if any(fnmatchcase(n, pattern) for n in [name, *texts(listed(keys.get("alias")))]):
                    yield from self._recipes(project, file, keys, arguments, variables)
        for project, folder in self.script_folders:
            for path in self._scripts(folder, pattern.split(":")):
                yield from self._script(project, path)

    def _recipes(
        self,
        project: str,
        file: str,
        keys: dict[str, object],
        arguments: list[str],
        variables: dict[str, str],
    ) -> Iterator[Recipe]:
        variables = variables | {"config_root": project, "cwd": self.ev.state.cwd or COMPUTED}
        steps = listed(keys.get("run"))
        commands = [recipes.filled(text, variables) for text in texts(steps)]
        commands = [text for text in commands if not text.startswith("#!") or names_a_shell(text)]
        if commands and arguments and "\n" not in commands[-1].strip():
            commands[-1] = f"{commands[-1].strip()} {shlex.join(arguments)}"
        needs = texts(listed(keys.get("depends")) + listed(keys.get("depends_post")), "task")
        for step in map(table, steps):
            needs += texts([step.get("task"), *listed(step.get("tasks"))])
        folder = os.path.join(project, recipes.filled(str(keys.get("dir", "")), variables))
        yield Recipe(file, folder, commands, needs)
        for name in texts([keys.get("file")]):
            yield from self._script(project, os.path.normpath(os.path.join(project, name)))

    def _scripts(self, path: str, names: list[str]) -> Iterator[str]:
        """The task `a:b` is the file `a/b`, with any ending, or `a/b/_default`."""
        if self.ev.files.kind(path) is not Kind.FOLDER:
            yield from [] if names else [path]
            return
        for entry in sorted(self.ev.files.entries(path) or ()):
            self.ev.steps -= 1
            wanted = names[0] if names else "_default"
            if fnmatchcase(entry, wanted) or os.path.splitext(entry)[0] == wanted:
                yield from self._scripts(f"{path}/{entry}", names[1:])

    def _script(self, project: str, path: str) -> Iterator[Recipe]:
        text = recipes.text_of_file(self.ev, path)
        keys = _parsed("\n".join(_HEADER.findall(text)))
        needs = texts(listed(keys.get("depends")) + listed(keys.get("depends_post")), "task")
        yield Recipe(path, project, [text] if names_a_shell(text) else [], needs)


def run(ev: Evaluation, words: Sequence[Value]) -> None:
    """A task with its arguments, or several with `:::` between them."""
    tasks = _MiseTasks(ev)
    calls: list[list[str]] = [[]]
    for word in words:
        if word == ":::":
            calls.append([])
        elif word != "--":
            calls[-1].append(text_of(word) or ("" if word == "" else COMPUTED))
    for name, *arguments in filter(None, calls):
        tasks.arguments[name] = arguments
        recipes.follow(ev, "mise", name or "default", tasks.named)
