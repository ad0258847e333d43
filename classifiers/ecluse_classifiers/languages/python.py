"""Finds the literal commands and paths in Python source."""

import ast
import os.path
import warnings
from collections.abc import Iterator

from ecluse_classifiers.languages import Deed
from ecluse_classifiers.languages.calls import Argument, deeds_of, roles_by_call
from ecluse_classifiers.languages.encodings import decoded
from ecluse_classifiers.values import UNKNOWN, Value, joined

_SAME_PATH = frozenset({"Path", "str", "os.path.abspath", "Path.resolve", "os.path.join"})
_ENCODINGS = {
    "base64.b64decode": "from-base64",
    "base64.urlsafe_b64decode": "from-base64",
    "base64.b32decode": "from-base32",
    "bytes.fromhex": "from-hex",
    "binascii.unhexlify": "from-hex",
    "gzip.decompress": "from-gzip",
}
_SPAWNS = frozenset({"os.fork", "os.forkpty", "os.posix_spawn", "subprocess.Popen"})
_MAX_TEXT = 4096


class _Source:
    """Follows imports, and names that are bound to literals."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.imports: dict[str, str] = {}
        self.constants: dict[str, Argument] = {}

    def note(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                self.imports[alias.asname or alias.name] = module + alias.name
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            self.constants[node.targets[0].id] = self.argument(node.value)

    def name(self, node: ast.expr) -> str:
        """The dotted name of what is called. A method of a known string or path is `Path.name`."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, node.id).removeprefix("pathlib.")
        if isinstance(node, ast.Call) and self.name(node.func) == "__import__" and node.args:
            return str(self.text(node.args[0]))
        if not isinstance(node, ast.Attribute):
            return ""
        bound = isinstance(node.value, ast.Name) and node.value.id in self.constants
        owner = "" if bound else self.name(node.value)
        return f"{owner or 'Path'}.{node.attr}".removeprefix("pathlib.")

    def arguments(self, call: ast.Call, name: str) -> list[Argument]:
        nodes = [
            *call.args,
            *(word.value for word in call.keywords if word.arg in ("mode", "args")),
        ]
        if name.startswith("Path.") and isinstance(call.func, ast.Attribute):
            nodes.insert(0, call.func.value)
        return [self.argument(node) for node in nodes]

    def argument(self, node: ast.expr) -> Argument:
        if isinstance(node, ast.List | ast.Tuple) and node.elts:
            return [self.text(element) for element in node.elts]
        if isinstance(node, ast.Name):
            return self.constants.get(node.id, UNKNOWN)
        return self.text(node)

    def text(self, node: ast.expr) -> Value:
        value: Argument = UNKNOWN
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            value = node.value
        elif isinstance(node, ast.Constant) and isinstance(node.value, bytes):
            value = node.value.decode("latin-1")
        elif isinstance(node, ast.Name):
            value = self.constants.get(node.id, UNKNOWN)
        elif isinstance(node, ast.JoinedStr):
            value = joined([self.text(part) for part in node.values])
        elif isinstance(node, ast.FormattedValue):
            value = self.text(node.value)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
            sides = [self.text(node.left), self.text(node.right)]
            value = joined(sides, "/" if isinstance(node.op, ast.Div) else "")
        elif isinstance(node, ast.Subscript) and self.name(node.value) == "os.environ":
            value = self.home if self.text(node.slice) == "HOME" else UNKNOWN
        elif isinstance(node, ast.Call):
            value = self._result(node)
        return value if isinstance(value, str) and len(value) < _MAX_TEXT else UNKNOWN

    def _result(self, call: ast.Call) -> Value:
        name = self.name(call.func)
        if isinstance(call.func, ast.Attribute) and call.func.attr in ("decode", "strip"):
            return self.text(call.func.value)
        if name in _ENCODINGS and call.args and isinstance(text := self.text(call.args[0]), str):
            return decoded(_ENCODINGS[name], text) or UNKNOWN
        if name == "Path.home":
            return self.home
        if name not in _SAME_PATH and not name.endswith((".expanduser", ".getenv", "environ.get")):
            return UNKNOWN
        texts = [text for text in self.arguments(call, name) if isinstance(text, str)]
        if len(texts) < max(len(call.args), 1):
            return UNKNOWN
        path = os.path.join(*texts)
        if name.endswith(".expanduser") and (path + "/").startswith("~/"):
            return self.home + path[1:]
        if name.endswith((".getenv", ".get")):
            return self.home if path == "HOME" else UNKNOWN
        return path


def _spawns_without_end(source: _Source, node: ast.AST) -> bool:
    """A `while True` whose every statement starts a process, or does nothing that could wait."""
    if not isinstance(node, ast.While):
        return False
    if isinstance(node.test, ast.Call):
        steps, endless = [node.test], True
    else:
        steps, endless = [], isinstance(node.test, ast.Constant) and bool(node.test.value)
    for statement in node.body:
        if not isinstance(statement, ast.Expr | ast.Assign | ast.Pass):
            return False
        value = getattr(statement, "value", None)
        steps += [value] if isinstance(value, ast.Call) else []
    names = {source.name(step.func) for step in steps} - {"print"}
    return endless and bool(names) and names <= _SPAWNS


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(list(ast.iter_child_nodes(node)))


def read_python(text: str, home: str) -> list[Deed]:
    source, roles = _Source(home), roles_by_call("python")
    deeds: list[Deed] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        for node in _in_order(tree):
            source.note(node)
            if isinstance(node, ast.Call) and (name := source.name(node.func)) in roles:
                deeds += deeds_of(roles[name], source.arguments(node, name), recursive=False)
            elif isinstance(node, ast.Subscript) and source.name(node.value) == "os.environ":
                deeds += deeds_of(roles["os.environ"], [source.text(node.slice)], recursive=False)
            elif _spawns_without_end(source, node):
                deeds.append(("system-change+fork-bomb", "while"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass  # it is `runs-code` in any case
    return deeds
