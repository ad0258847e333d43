"""Looks inside a justfile: a recipe, what it needs, and the backticks of its variables."""

import os.path
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.scripts import recipes
from ecluse_classifiers.evaluate.scripts.recipes import COMPUTED, Recipe
from ecluse_classifiers.evaluate.scripts.script_files import names_a_shell
from ecluse_classifiers.values import Value, text_of

_NAMES = ("justfile", "Justfile", ".justfile", "JUSTFILE")
_STRING = r"""(?:'[^'\n]*+'|"[^"\n]*+"|`[^`\n]*+`)"""
_HEADER = re.compile(
    rf"""@?(?P<name>[A-Za-z_][\w-]*+)(?P<parameters>(?>(?:{_STRING}|[^:'"`\n])*))
    :(?!=)(?P<needs>[^\#\n]*)""",
    re.X,
).match
_PARAMETER = re.compile(rf"([+*]?)\$?([\w-]+)(?:=({_STRING}|\([^)]*\)|\S+))?")
_NEED = re.compile(rf"\(\s*([\w:-]+)((?>(?:{_STRING}|[^()])*))\)|([\w:-]+)")
_ASSIGNMENT = re.compile(r"(?:(alias|set|export)\s+)?([\w-]+)\s*:=\s*(.*)").match
_INCLUSION = re.compile(r"""(import|mod)\??\s*([\w-]*)\s*(?:['"](.*)['"])?\s*(?:#.*)?$""").match


class _JustRecipe(Struct):
    file: str
    folder: str
    parameters: list[tuple[str, str, str]]  # `+` or `*`, the name, and the default
    needs: list[tuple[str, str]]  # with their arguments
    lines: list[str]


class _Justfile:
    def __init__(self, ev: Evaluation, path: str) -> None:
        self.ev, self.path = ev, path
        self.folder = os.path.dirname(path)
        self.recipes: dict[str, _JustRecipe] = {}
        self.aliases: dict[str, str] = {}
        self.modules: dict[str, list[str]] = {}
        self.variables = {"justfile_directory()": self.folder}
        self.variables["home_directory()"] = ev.context.places.home
        self.backticks: list[str] = []
        self.arguments: dict[str, list[str]] = {}
        self.default = ""
        self._files: set[str] = set()
        self._read(path)

    def _read(self, path: str) -> None:
        if path in self._files:
            return
        self._files.add(path)
        lines: list[str] = []
        attributes = ""
        for line in recipes.text_of_file(self.ev, path).splitlines():
            if line[:1] in (" ", "\t", ""):
                lines.append(line.strip())
            elif line[0] == "[":
                attributes += line
            elif line[0] != "#":
                lines = self._read_item(path, line, attributes)
                attributes = ""

    def _read_item(self, path: str, line: str, attributes: str) -> list[str]:
        """Returns the list that takes the indented lines after it."""
        lines: list[str] = []
        if found := _ASSIGNMENT(line):
            self._assign(*found.groups())
        elif found := _HEADER(line):
            needs = [(a or name, given) for a, given, name in _NEED.findall(found["needs"])]
            moved = re.search(r"""working-directory\s*[:(]\s*['"](.*?)['"]""", attributes)
            folder = (self.ev.state.cwd or COMPUTED) if "no-cd" in attributes else ""
            parameters = _PARAMETER.findall(found["parameters"])
            recipe = _JustRecipe(path, moved[1] if moved else folder, parameters, needs, lines)
            self.recipes[found["name"]] = recipe
            if (path == self.path and not self.default) or re.search(
                r"\bdefault\b(?![\"'])", attributes
            ):
                self.default = found["name"]
        elif (found := _INCLUSION(line)) and found[1] == "import":
            self._read(recipes.beside(path, found[3] or ""))
        elif found:
            stem = found[3] or found[2]
            names = [stem, f"{stem}.just", f"{stem}/mod.just", *(f"{stem}/{n}" for n in _NAMES)]
            self.modules[found[2]] = [recipes.beside(path, name) for name in names]
        return lines

    def _assign(self, kind: str | None, name: str, expression: str) -> None:
        if kind == "alias":
            self.aliases[name] = expression.strip()
        elif (kind, name) == ("set", "working-directory"):
            self.folder = os.path.join(self.folder, self._value(expression))
        elif kind != "set":
            self.backticks += re.findall("`([^`]+)`", expression)
            self.variables.setdefault(name, self._value(expression))

    def _value(self, expression: str) -> str:
        """Strings and variables, joined by `+` and `/`."""
        value = ""
        for token in re.findall(rf"{_STRING}|#.*|[\w-]+(?:\(\))?|\S", expression):
            if token[0] in "'\"":
                value += token[1:-1]
            elif token == "/" or token in self.variables:
                value += self.variables.get(token, token)
            elif token[0] not in "+#":
                return COMPUTED
        return value[:4096]

    def named(self, name: str) -> Iterator[Recipe]:
        if ":" in name:
            self.run(name.split("::"))
        recipe = self.recipes.get(self.aliases.get(name, name))
        if recipe is None:
            return
        variables, given = dict(self.variables), self.arguments.get(name, [])
        for index, (variadic, parameter, default) in enumerate(recipe.parameters):
            words = given[index : None if variadic else index + 1]
            variables[parameter] = " ".join(words) if words else self._value(default)
        for need, arguments in recipe.needs:
            words = re.findall(rf"{_STRING}|\S+", arguments)
            self.arguments[need] = [variables.get(word) or self._value(word) for word in words]
        text = recipes.filled("\n".join(recipe.lines), variables).strip()
        if text.startswith("#!"):
            commands = [text] if names_a_shell(text) else []
        else:
            commands = [line.lstrip("@-") for line in re.split(r"(?<!\\)\n", text)]
        needs = [need for need, _ in recipe.needs]
        backticks, self.backticks = self.backticks, []
        yield Recipe(
            recipe.file, os.path.join(self.folder, recipe.folder), backticks + commands, needs
        )

    def run(self, words: list[str]) -> None:
        """Each recipe takes as many of the words after it as it has parameters."""
        words = words or [self.default]
        while words and not self.ev.exhausted():
            name, *rest = words[0].split("::")
            words = rest + words[1:]
            if name in self.modules:
                self._run_module(name, words)
                return
            recipe = self.recipes.get(self.aliases.get(name, name))
            parameters = recipe.parameters if recipe else []
            taken = len(words) if any(variadic for variadic, *_ in parameters) else len(parameters)
            self.arguments[name], words = words[:taken], words[taken:]
            self.ev.steps -= 1 + len(words)
            if ":" not in name:
                recipes.follow(self.ev, self.path, name, self.named)

    def _run_module(self, name: str, words: list[str]) -> None:
        for path in self.modules[name]:
            if path != self.path and recipes.text_of_file(self.ev, path):
                self.ev.descend()
                _Justfile(self.ev, path).run(words)
                self.ev.depth -= 1
                return


def run(ev: Evaluation, words: Sequence[Value], file: Value | None) -> None:
    """Words such as `name=value`, before the first recipe, set variables."""
    path = recipes.find_file(ev, file, _NAMES)
    if path is None:
        return
    justfile = _Justfile(ev, path)
    texts = [text_of(word) or COMPUTED for word in words if word != ""]
    while texts and (setting := re.fullmatch(r"([\w-]+)=(.*)", texts[0])):
        justfile.variables[setting[1]] = setting[2]
        del texts[0]
    justfile.run(texts)
