"""Reading and assigning shell variables."""

from msgspec import structs

from ecluse_classifiers.analysis import Flag, Resource
from ecluse_classifiers.evaluate.evaluation import Evaluation, shown
from ecluse_classifiers.evaluate.shell.zsh import SPECIAL_VARIABLES, differs
from ecluse_classifiers.evaluate.state import ZSH, Binding
from ecluse_classifiers.values import NUMBER, UNKNOWN, WORD, Computed, Shape, Value, blurred

#: A variable that the command did not set. Its value is the user's, not the agent's.
INHERITED = Computed(source="the environment")
DEFAULT_SEPARATORS = " \t\n"

_MAX_VARIABLES = 500
_MAX_VALUE = 1 << 15
_NUMERIC = frozenset(
    """? $ ! RANDOM SRANDOM SECONDS LINENO PIPESTATUS UID EUID PPID BASHPID SHLVL EPOCHSECONDS
    BASH_SUBSHELL OPTIND""".split()
)
#: Variables that bash itself fills with text from the command.
_DYNAMIC = frozenset(
    """_ - BASH_REMATCH BASH_COMMAND BASH_EXECUTION_STRING BASH_ARGV BASH_ARGV0 BASH_ALIASES
    BASH_CMDS FUNCNAME DIRSTACK COPROC""".split()
)
#: Variables whose values change without an assignment.
CHANGING = _NUMERIC | _DYNAMIC | {"EPOCHREALTIME"}
_SHELL = Computed(guess="/bin/sh", source=INHERITED.source)


def lookup(ev: Evaluation, name: str) -> Binding:
    state = ev.state
    if name in _NUMERIC:
        return NUMBER
    if name in _DYNAMIC:
        return UNKNOWN
    if ev.steps < 0 and ev.exhausted():
        return UNKNOWN
    if ev.references and name in ev.references:
        return blurred(scalar(state.variables.get(ev.references[name], _inherited(ev, name))))
    if name in state.variables:
        return state.variables[name]
    if name in ("@", "*", "#", "BASH_SOURCE") or name.isdigit():
        return _argument(state.arguments, name)
    if name == "HOME":
        return ev.context.places.home
    if name == "IFS":
        return DEFAULT_SEPARATORS  # bash never takes it from the environment
    if name == "PWD":
        return state.pwd or UNKNOWN
    if name in ("USER", "LOGNAME"):
        return user_name(ev)
    if name in ("SHELL", "BASH"):
        return _SHELL
    return WORD if name in ("HOSTNAME", "OSTYPE") else INHERITED


def _inherited(ev: Evaluation, reference: str) -> Value:
    return ev.context.places.home if ev.references[reference] == "HOME" else UNKNOWN


def user_name(ev: Evaluation) -> Computed:
    """Home folders are named after their users."""
    return Computed(guess=ev.context.places.home.rpartition("/")[2] or "word", shape=Shape.WORD)


def _argument(arguments: tuple[Value, ...] | None, name: str) -> Binding:
    if arguments is None:
        return {"#": NUMBER, "0": Computed(guess="bash")}.get(name, UNKNOWN)
    if name in ("@", "*"):
        return arguments[1:]
    # One computed word may be several, which moves all after it.
    index = len(arguments) if name == "#" else int(name[:9]) if name.isdigit() else 0
    if any(not isinstance(value, str) and value.many for value in arguments[: index + 1]):
        return NUMBER if name == "#" else UNKNOWN
    if name == "#":
        return str(len(arguments) - 1)
    return arguments[index] if index < len(arguments) else None


def reveal(ev: Evaluation, name: str) -> None:
    """Flag a use of an environment variable's value, if it is a credential."""
    if name == "*" and ev.script and ev.context.sandboxed:
        return  # as `configure` does for its log; it sees no credential unless one is granted
    if name == "*":
        ev.flag(Flag.SECRET, "Prints the environment, which may hold credentials.")
    elif name in ev.context.places.secret_variables:
        ev.flag(Flag.SECRET, f"Uses the variable {shown(name)}, which holds a credential.", (name,))
    else:
        return
    ev.use(Resource.VARIABLE, name)


def assign(ev: Evaluation, name: str, value: Binding) -> None:
    """Give a variable a value, with whatever that means for the programs that read it."""
    if value is not None:
        ev.on_assignment(name, scalar(value))
    if ZSH in ev.state.settings and name in SPECIAL_VARIABLES:
        differs(ev, f"{shown(name)} as one of its own settings")
    if f"readonly:{name}" in ev.state.settings and name in ev.state.variables:
        value = ev.state.variables[name] or value  # the assignment fails
    if (target := ev.references.get(name)) and target not in ev.references:
        assign(ev, target, blurred(scalar(value)))
    if f"attribute:{name}" in ev.state.settings and value is not None:
        # It may be read-only, an integer or change case. An integer's value is evaluated.
        if f"integer:{name}" in ev.state.settings:
            ev.evaluate_number(scalar(value))
        value = NUMBER if f"integer:{name}" in ev.state.settings else blurred(scalar(value))
    store(ev, name, value)


def store(ev: Evaluation, name: str, value: Binding) -> None:
    variables = ev.state.variables
    if len(variables) >= _MAX_VARIABLES and name not in variables:
        ev.unknown("The command sets more variables than can be followed.")
        return
    if (isinstance(value, str) and len(value) > _MAX_VALUE) or (
        isinstance(value, Computed) and len(value.guess or value.prefix) > _MAX_VALUE
    ):
        value = UNKNOWN
    ev.state = structs.replace(ev.state, variables={**variables, name: value})


def restore(ev: Evaluation, name: str, earlier: dict[str, Binding]) -> None:
    """Give a variable the value that it has in an earlier table, or none."""
    if earlier.get(name, INHERITED) is INHERITED:
        kept = {other: value for other, value in ev.state.variables.items() if other != name}
        ev.state = structs.replace(ev.state, variables=kept)
    else:
        store(ev, name, earlier[name])


def set_option(ev: Evaluation, option: str, on: bool = True) -> None:
    settings = ev.state.settings
    if on != (option in settings) and len(settings) < 3 * _MAX_VARIABLES:
        ev.state = structs.replace(ev.state, settings=settings ^ {option})


def scalar(value: Binding) -> Value:
    """What `$name` gives: an array's first element, and nothing for what is unset."""
    if isinstance(value, tuple):
        first = value[0] if value else ""
        if isinstance(first, Computed) and first.many:
            return Computed(made_from=first.made_from) if first.made_from else UNKNOWN
        return first
    return "" if value is None else value
