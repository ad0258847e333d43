"""Looks inside a Taskfile: a task's commands, those that it calls, and `sh:` variables."""

import os.path
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.scripts import recipes
from ecluse_classifiers.evaluate.scripts.recipes import COMPUTED, Recipe, listed, table, texts
from ecluse_classifiers.values import Value

_NAMES = [
    f"{stem}{kind}.{ending}"
    for kind in ("", ".dist")
    for ending in ("yml", "yaml")
    for stem in ("Taskfile", "taskfile")
]


@lru_cache(8)
def _parsed(text: str) -> dict[str, object]:
    import yaml  # slow to import, and seldom needed

    try:
        # Every scalar stays text, and nesting ends in an error rather than in C's stack.
        return table(yaml.load(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return {}


class _Taskfile:
    def __init__(self, ev: Evaluation, path: str, overrides: dict[str, str]) -> None:
        self.ev, self.path, self.overrides = ev, path, overrides

    def named(self, name: str) -> Iterator[Recipe]:
        return self._find(self.path, os.path.dirname(self.path), name, "", {})

    def _find(
        self, path: str, folder: str, name: str, namespace: str, variables: dict[str, str]
    ) -> Iterator[Recipe]:
        document = _parsed(recipes.text_of_file(self.ev, path))
        variables = variables | {".TASKFILE_DIR": os.path.dirname(path)}
        commands = self._define(document, variables)
        tasks = table(document.get("tasks"))
        self.ev.steps -= 1 + len(tasks) // 10
        for own, task in tasks.items():
            keys = table(task) or {"cmds": task}
            if name == own or name in listed(keys.get("aliases")):
                yield self._recipe(path, folder, keys, namespace, variables, commands)
        for prefix, included in table(document.get("includes")).items():
            keys = table(included) or {"taskfile": included}
            head, _, rest = name.partition(":")
            flat = keys.get("flatten") == "true" and not namespace and path == self.path
            if flat or head == prefix or head in listed(keys.get("aliases")):
                target = recipes.beside(path, "".join(texts([keys.get("taskfile")])))
                files = (target, *(f"{target}/{each}" for each in _NAMES))
                file = next((f for f in files if recipes.text_of_file(self.ev, f)), None)
                inner = os.path.join(folder, *texts([keys.get("dir")]))
                if file and file != path and namespace.count(":") < 8:
                    task, below = (name, "") if flat else (rest or "default", f"{prefix}:")
                    yield from self._find(file, inner, task, namespace + below, variables)

    def _define(self, keys: dict[str, object], variables: dict[str, str]) -> list[str]:
        """Add the variables, and return the commands that compute some."""
        commands = []
        variables |= {".ROOT_DIR": os.path.dirname(self.path), ".HOME": self.ev.context.places.home}
        for name, value in (table(keys.get("env")) | table(keys.get("vars"))).items():
            commands += texts([table(value).get("sh")])
            text = recipes.filled(value, variables)[:4096] if isinstance(value, str) else COMPUTED
            variables["." + name] = self.overrides.get("." + name, text)
        variables |= self.overrides
        return commands

    def _recipe(
        self,
        path: str,
        folder: str,
        keys: dict[str, object],
        namespace: str,
        variables: dict[str, str],
        commands: list[str],
    ) -> Recipe:
        variables = dict(variables)
        steps = listed(keys.get("cmds")) + listed(keys.get("cmd"))
        steps += [table(step).get("defer") for step in steps]
        commands = commands + self._define(keys, variables) + texts(steps, "cmd")
        commands += texts(listed(keys.get("status")) + listed(keys.get("preconditions")), "sh")
        needs = texts(listed(keys.get("deps")), "task") + texts(table(s).get("task") for s in steps)
        return Recipe(
            path,
            os.path.join(folder, recipes.filled("".join(texts([keys.get("dir")])), variables)),
            [recipes.filled(command, variables) for command in commands],
            [need[1:] if need[:1] == ":" else namespace + need for need in needs],
        )


def run(ev: Evaluation, goal: Value, file: Value | None, operands: Sequence[Value]) -> None:
    """`goal` is empty for the default task. Operands such as `NAME=value` set variables."""
    path = recipes.find_file(ev, file, _NAMES)
    words = [word.partition("=") for word in operands if isinstance(word, str)]
    overrides = {"." + name: value for name, equals, value in words if equals}
    if path and isinstance(goal, str) and ("=" not in goal or len(overrides) == len(words)):
        name = "default" if "=" in goal else goal or "default"
        recipes.follow(ev, path, name, _Taskfile(ev, path, overrides).named)
