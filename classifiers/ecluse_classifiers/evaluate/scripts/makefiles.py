"""Looks inside a Makefile: the recipes of a target and of what it needs, and `$(shell ...)`.

Both sides of a conditional count. What make computes with its functions stays unknown.
"""

import os.path
import re
from collections.abc import Iterable

from ecluse_classifiers.evaluate.evaluation import Evaluation
from ecluse_classifiers.evaluate.paths.accesses import locate
from ecluse_classifiers.evaluate.scripts.script_files import STANDARD_INPUT
from ecluse_classifiers.evaluate.shell.nested import run_in_new_shell
from ecluse_classifiers.places import is_within
from ecluse_classifiers.values import UNKNOWN, Computed, Value, as_file, trace_of

_NAMES = ("GNUmakefile", "makefile", "Makefile")
_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)?([\w.-]+)\s*(:{0,3}=|[?+!]=)\s*(.*)", re.S)
_RULE = re.compile(r"([^:=#\t][^:=#]*)::?(?!=)([^;#]*)(?:;(.*)|#.*)?", re.S)
_REFERENCE = re.compile(r"\$(?:\(((?>(?:[^()]|\([^()]*+\))*))\)|\{([^{}]*+)\}|(.))", re.S)
_UNKNOWN = "${computed_by_make}"
_MAX_DEPTH = 8
_MAX_TEXT = 1 << 16


class _Makefile:
    def __init__(self, ev: Evaluation, path: str, overrides: dict[str, str]) -> None:
        self.ev, self.path, self.overrides = ev, path, overrides
        self.variables = {"MAKE": "make", "RM": "rm -f", "CURDIR": ev.state.cwd or _UNKNOWN}
        self.needs: dict[str, list[str]] = {}
        self.recipes: dict[str, list[str]] = {}
        self.included: set[str] = set()

    def include(self, path: str) -> None:
        inside = is_within(path, self.ev.context.workspace) or self.ev.context.is_scratch(path)
        if inside and path not in self.included:
            self.included.add(path)
            self.read(self.ev.look_into(path) or "")

    def read(self, text: str) -> None:
        targets: list[str] = []
        for line in re.split(r"(?<!\\)\n", text):
            if line.startswith("\t"):
                for target in targets:
                    self.recipes.setdefault(target, []).append(line[1:])
            else:
                targets = self._read_line(line.replace("\\\n", " ").strip()) or targets

    def _read_line(self, line: str) -> list[str]:
        """Returns the targets if the line starts a rule."""
        if found := _ASSIGNMENT.fullmatch(line):
            self._assign(found[1], found[2], found[3].partition(" #")[0].strip())
        elif line.startswith(("include ", "-include ")):
            for name in self.expand(line).split()[1:]:
                self.include(locate(self.ev, name) or "")
        elif line.startswith("$("):
            line = self.expand(line)
        if found or not (found := _RULE.fullmatch(line)):
            return []
        targets = self.expand(found[1]).split()
        for target in targets:
            self.needs.setdefault(target, []).extend(self.expand(found[2]).split())
            self.recipes.setdefault(target, []).extend(filter(None, [found[3]]))
        return targets

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "!=":
            value = self.expand(f"$(shell {value})")
        elif operator.startswith(":"):
            value = self.expand(value).replace("$", "$$")
        elif operator == "+=":
            value = f"{self.variables.get(name, '')} {value}"[:_MAX_TEXT]
        if operator != "?=" or name not in self.variables:
            self.variables[name] = value

    def expand(self, text: str, depth: int = 0) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2] or reference[3] or ""
            self.ev.steps -= 1
            if name == "$":
                return "$"
            if depth > _MAX_DEPTH or self.ev.steps < 0:
                return _UNKNOWN
            if name.startswith("shell "):
                run_in_new_shell(self.ev, self.expand(name[6:], depth + 1), script=self.path)
            held = self.overrides.get(name, self.variables.get(name))
            return _UNKNOWN if held is None else self.expand(held, depth + 1)[:_MAX_TEXT]

        return _REFERENCE.sub(value, text)

    def make(self, goal: str) -> None:
        pending, done = [goal or self._default_goal()], set()
        while pending:
            target = pending.pop()
            if target in done:
                continue
            done.add(target)
            pending += self.needs.get(target, ())
            self.variables["@"] = target
            lines = [self.expand(line).lstrip("@+- \t") for line in self.recipes.get(target, ())]
            for text in ["\n".join(lines)] if ".ONESHELL" in self.needs else lines:
                run_in_new_shell(self.ev, text, script=self.path)

    def _default_goal(self) -> str:
        first = next((name for name in self.needs if name[0] != "." and "%" not in name), "")
        return self.variables.get(".DEFAULT_GOAL", first)


def make_target(ev: Evaluation, goal: Value, file: Value | None, operands: Iterable[Value]) -> None:
    """`goal` is empty for the default one. Operands such as `NAME=value` set variables."""
    words = [word for word in operands if isinstance(word, str)]
    overrides = {name: value for name, equals, value in (w.partition("=") for w in words) if equals}
    if not isinstance(goal, str) or ("=" in goal and len(overrides) < len(words)):
        return
    piped = ev.stdin if file in STANDARD_INPUT else ev.piped.get(str(file and as_file(file)))
    paths = (locate(ev, name) for name in ([file] if isinstance(file, str) else _NAMES))
    path = next((path for path in paths if path and ev.files.kind(path)), None)
    if isinstance(piped, Computed) and piped.source[:1] == "/" and not piped.guess:
        path, piped = piped.source, None
    source = path if piped is None else trace_of(piped)
    if not source or (source, goal) in ev.calls:
        return
    calls, ev.calls = ev.calls, (*ev.calls, (source, goal))
    # A makefile that the command itself writes out is part of the command, not of the project.
    own = piped is not None or source in ev.files.texts
    makefile = _Makefile(ev, "" if own else os.path.normpath(source), overrides)
    stdin, ev.stdin = ev.stdin, UNKNOWN
    if piped is None:
        makefile.include(source)
    else:
        makefile.read(source)
    makefile.make("" if "=" in goal else goal)
    ev.calls, ev.stdin = calls, stdin
