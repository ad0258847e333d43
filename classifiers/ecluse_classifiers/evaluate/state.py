"""The state of a shell at one point, and how the states of different branches meet."""

from msgspec import Struct, structs

from ecluse_classifiers.syntax.tree import Function
from ecluse_classifiers.values import ANY_ELEMENTS, NUMBER, UNKNOWN, Shape, Value, text_of

#: More paths than this are merged into one, which forgets where they differ.
MAX_STATES = 8

#: A variable's value: text, an array, or None once it is unset.
Binding = Value | tuple[Value, ...] | None


class State(Struct, frozen=True):
    """The tables are never changed in place. A variable that is absent is inherited."""

    cwd: str | None  # through symlinks; None when it is not known
    pwd: str | None  # as `cd` wrote it
    variables: dict[str, Binding] = {}
    arguments: tuple[Value, ...] | None = None  # from $0 on
    functions: dict[str, Function] = {}
    aliases: dict[str, Value] = {}
    settings: frozenset[str] = frozenset()  # shell options, and attributes such as `export:NAME`
    shadowed: dict[str, Binding] = {}  # what this function's `local` variables hide
    folders: tuple[str | None, ...] = ()  # the stack of `pushd`


class Jobs(Struct, frozen=True):
    """Counts of what has happened so far, by which a loop tells whether processes pile up."""

    started: int = 0  # in the background, by the current shell
    awaited: int = 0  # calls of `wait` in that shell
    exits: int = 0  # of that shell, or of the current function
    abandoned: int = 0  # processes for which no shell can wait
    pauses: int = 0  # in the foreground
    findings: int = 0  # that belong to commands in the background


#: The setting of a shell that is zsh.
ZSH = "zsh"

States = list[State]
#: The states in which a command may succeed, and those in which it may fail.
Outcome = tuple[States, States]


def merged(first: States, second: States) -> States:
    if first is second or not second:
        return first
    if not first:
        return second
    states = first + [state for state in second if state not in first]
    if len(states) > MAX_STATES:
        states = widened(states)
    return states if len(states) <= MAX_STATES else [_joined(states)]


def either(outcome: Outcome) -> States:
    return merged(*outcome)


def widened(states: States) -> States:
    """One state for each folder."""
    by_folder: dict[str | None, States] = {}
    for state in states:
        by_folder.setdefault(state.pwd, []).append(state)
    return [_joined(group) for group in by_folder.values()]


def _joined(states: States) -> State:
    state = states[0]
    for other in states[1:]:
        same_folder = state.pwd == other.pwd
        state = State(
            state.cwd if same_folder else None,
            state.pwd if same_folder else None,
            _joined_tables(state.variables, other.variables),
            state.arguments if state.arguments == other.arguments else None,
            state.functions | other.functions,
            state.aliases | other.aliases,
            _joined_settings(state, other),
            _joined_tables(state.shadowed, other.shadowed),
            state.folders if state.folders == other.folders else (None,),
        )
    return state


#: The setting of a state that stands for shells with different functions or options.
UNCERTAIN = "uncertain"


def _joined_settings(state: State, other: State) -> frozenset[str]:
    differing = {name for name in state.settings ^ other.settings if not name.startswith("made:")}
    common = state.settings & other.settings
    if not differing and state.functions == other.functions:
        return common
    return common | differing | {UNCERTAIN}


def _joined_tables(first: dict[str, Binding], second: dict[str, Binding]) -> dict[str, Binding]:
    if first is second:
        return first
    table: dict[str, Binding] = {}
    for name in first | second:
        values = [side[name] for side in (first, second) if name in side]
        if len(values) == 2 and values[0] == values[1]:
            table[name] = values[0]
        elif any(isinstance(value, tuple) for value in values):
            table[name] = ANY_ELEMENTS
        else:
            table[name] = NUMBER if all(map(_is_number, values)) else UNKNOWN
    return table


def _is_number(value: Binding) -> bool:
    if value is None or isinstance(value, tuple):
        return False
    return (isinstance(value, str) or value.shape is Shape.NUMBER) and (
        text_of(value) or ""
    ).isdigit()


def forgotten(state: State) -> State:
    """The state after anything at all has happened to its variables and folder."""
    variables: dict[str, Binding] = dict.fromkeys(state.variables, UNKNOWN)
    return structs.replace(state, cwd=None, pwd=None, variables=variables, arguments=None)
