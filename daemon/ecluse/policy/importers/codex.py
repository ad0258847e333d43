"""Codex's `.rules` files. They are Starlark, of which literal calls are read and nothing is run."""

import ast
import itertools
import math

import msgspec

from ecluse.policy.importers.translation import Translation
from ecluse.policy.loading.documents import DocumentError, DocumentProblem
from ecluse.policy.loading.schema import RuleEntry
from ecluse.policy.loading.shapes import folded

# Codex documents allow, prompt and forbidden. People also write the words of other agents.
_KINDS = {"allow": "allow", "prompt": "ask", "ask": "ask", "forbidden": "ban", "deny": "ban"}
_MOST_ALTERNATIVES = 1000


class _PrefixRule(msgspec.Struct, forbid_unknown_fields=True):
    pattern: list[str | list[str]]
    decision: str = "allow"
    justification: str = ""
    match: object = None
    not_match: object = None


class _NetworkRule(msgspec.Struct):
    host: str
    decision: str
    justification: str = ""


def translate(path: str, text: str, into: Translation) -> None:
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        message = f"not a Codex rules file: {getattr(error, 'msg', error)}"
        raise DocumentError(
            DocumentProblem(path, getattr(error, "lineno", None), message)
        ) from None
    for statement in statements:
        origin, given = f"{path}:{statement.lineno}", dict[str, object]()
        try:
            name, given = _call(statement)
            _translate_call(origin, name, given, into)
        except (ValueError, TypeError) as error:
            into.leave_out(origin, str(error))
            into.lose_commands(_programs(given))


def _programs(given: dict[str, object]) -> list[str]:
    """Those that a rule which cannot be translated may have held back."""
    match given:
        case {"decision": "allow"}:
            return []
        case {"pattern": [str(program), *_]}:
            return [program]
    return ["*"]


def _kind(decision: str) -> str:
    if folded(decision) not in _KINDS:
        raise ValueError(f"the decision `{decision}` is not known")
    return _KINDS[folded(decision)]


def _call(statement: ast.stmt) -> tuple[str, dict[str, object]]:
    match statement:
        case ast.Expr(ast.Call(ast.Name(name), positional, keywords)):
            # prefix_rule takes its first arguments by position too.
            given = dict(zip(("pattern", "decision"), positional, strict=False))
            given |= {keyword.arg or "**": keyword.value for keyword in keywords}
            try:
                return name, {key: ast.literal_eval(value) for key, value in given.items()}
            except ValueError:
                raise ValueError("an argument is computed") from None
    raise ValueError("only calls with literal arguments are read")


def _translate_call(origin: str, name: str, given: dict[str, object], into: Translation) -> None:
    if name == "prefix_rule":
        rule = msgspec.convert(given, _PrefixRule)
        choices = [[word] if isinstance(word, str) else word for word in rule.pattern]
        if not 0 < math.prod(map(len, choices)) <= _MOST_ALTERNATIVES:
            raise ValueError(f"a pattern must give 1 to {_MOST_ALTERNATIVES} commands")
        for words in itertools.product(*choices):
            into.add_prefix(origin, _kind(rule.decision), list(words), rule.justification)
    elif name == "network_rule":
        network = msgspec.convert(given, _NetworkRule)
        if _kind(network.decision) == "allow":
            into.leave_out(origin, "a host rule would allow every protocol and every command")
        else:
            entry = RuleEntry(host=network.host, reason=network.justification)
            into.add(origin, _kind(network.decision), entry)
    elif name == "host_executable":
        into.leave_out(origin, "bans hold for a program at any path, and allows by name only")
    else:
        raise ValueError(f"`{name}` is not understood")
