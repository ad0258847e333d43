"""What the task runners just, mise and Task have in common: named recipes that need others."""

import os.path
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct, structs

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.accesses import locate
from ecluse_classifiers.evaluate.scripts.script_files import nearest
from ecluse_classifiers.evaluate.shell.nested import run_in_new_shell
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import Value

#: Stands in a recipe's text for what the runner computes.
COMPUTED = "${computed_by_the_runner}"
_TEMPLATE = re.compile(r"\{\{-?\s*+([^{}\n]{0,200}?)\s*-?\}\}")
_MAX_TEXT = 1 << 16


class Recipe(Struct, frozen=True):
    file: str
    folder: str  # in which its commands run
    commands: Sequence[str] = ()
    needs: Sequence[str] = ()


def find_file(ev: Evaluation, given: Value | None, names: Iterable[str]) -> str | None:
    """The file that an option names, or else the nearest with one of the names."""
    if given is None:
        found = filter(None, (nearest(ev, name) for name in names))
        return max(found, key=lambda path: path.count("/"), default=None)
    return locate(ev, given) if isinstance(given, str) else None


def text_of_file(ev: Evaluation, path: str) -> str:
    return (is_within(path, ev.context.workspace) and ev.look_into(path)) or ""


def beside(file: str, name: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(file), name))


def filled(text: str, variables: Mapping[str, str]) -> str:
    """The text with each `{{name}}` replaced."""
    return _TEMPLATE.sub(lambda found: variables.get(found[1], COMPUTED), text[:_MAX_TEXT])


def follow(
    ev: Evaluation, file: str, goal: str, recipes: Callable[[str], Iterable[Recipe]]
) -> None:
    """Judge the commands of the recipes with this name, and of all that they need."""
    if (file, goal) in ev.calls:
        return
    state, calls, ev.calls = ev.state, ev.calls, (*ev.calls, (file, goal))
    pending, done = [goal], {goal}
    while pending and not ev.exhausted():
        for recipe in recipes(pending.pop()):
            ev.steps -= 1
            pending += [name for name in recipe.needs if name not in done]
            done.update(recipe.needs)
            folder = None if COMPUTED in recipe.folder else locate(ev, recipe.folder)
            ev.state = structs.replace(state, cwd=folder, pwd=folder)
            for command in recipe.commands:
                run_in_new_shell(ev, command, script=recipe.file)
    ev.state, ev.calls = state, calls


def listed(value: object) -> list[object]:
    """A setting that holds one item, several or none."""
    return value if isinstance(value, list) else [] if value is None else [value]


def table(value: object) -> dict[str, object]:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def texts(items: Iterable[object], *keys: str) -> list[str]:
    """The items that are text, and of those that are tables, the text under the keys."""
    found = (v for item in items for v in (item, *(table(item).get(key) for key in keys)))
    return [value for value in found if isinstance(value, str)]
