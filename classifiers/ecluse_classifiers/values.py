"""The values that words take: known text, or what is known of text that is computed later."""

from collections.abc import Sequence
from enum import Enum, IntEnum
from typing import TypeGuard

from msgspec import Struct, structs


class Selection(Struct, frozen=True):
    """Which entries a walk of a tree reaches. It may overstate them, never understate them."""

    includes: tuple[str, ...] = ()  # name patterns; none means every name
    excludes: tuple[str, ...] = ()
    narrowed: bool = False  # some test leaves out part of the tree
    links: bool = True  # symlinks are among the entries
    follow: bool = False
    hidden: bool = True
    ignored: bool = True
    copied: bool = False  # into a copy or an archive, which must not lack a hidden file


EVERYTHING = Selection()
ANY_PART = Selection(narrowed=True)


class FoundPaths(Struct, frozen=True):
    """Paths that a program such as find prints."""

    cwd: str | None
    roots: tuple[str, ...]
    selection: Selection


class Shape(IntEnum):
    """How far a computed value can differ from its guess."""

    ANY = 0
    WORD = 1  # in plain names, none of which can pass for an option
    NUMBER = 2  # in its numbers alone
    EXACT = 3  # not at all, but the word may be absent


class Computed(Struct, frozen=True):
    """Text that is known only at run time."""

    prefix: str = ""
    guess: str | None = None  # a value that it may well have
    shape: Shape = Shape.ANY
    many: bool = False  # it may become any number of words
    listing: FoundPaths | None = None  # it is made of these paths
    source: str = ""  # it is the contents of this file; with `STORED` before it, as git has it
    made_from: str = ""  # text that went through a filter to give it, and may be in it still
    spliced: FoundPaths | None = (
        None  # one of these paths stands in it, where its guess has a marker
    )
    pipe: bool = False  # it is the path of a `<(...)`, and its guess is the analysis's name for it


class GlobMatch(str):
    """A path that came from a glob. `whole` is the folder, if the glob takes all its entries."""

    __slots__ = ("whole",)
    whole: str | None


Value = str | Computed


class Treatment(Enum):
    """What is still to happen to a piece of an expanded word."""

    QUOTED = 0
    GLOB = 1  # typed without quotes
    SPLIT = 2  # the result of an unquoted expansion
    BREAK = 3  # the gap between two elements of "$@"


Piece = tuple[Value, Treatment]

UNKNOWN = Computed()
ANY_WORDS = Computed(many=True)
ANY_ELEMENTS = (ANY_WORDS,)
NUMBER = Computed(guess="1", shape=Shape.NUMBER)
WORD = Computed(guess="word", shape=Shape.WORD)
ENDLESS = Computed(source="a stream that never ends")
STORED = "git:"
#: The source of a path that was looked up on PATH.
ON_PATH = "a search for a program"


def text_of(value: Value) -> str | None:
    """The value or its guess."""
    return value if isinstance(value, str) else value.guess


def stand_in(value: Value) -> str | None:
    """Text that has the same form as the value, where that form is known."""
    if isinstance(value, str):
        return value
    return None if value.shape is Shape.ANY else value.guess


def as_file(value: Value) -> Value:
    """What a program opens. A pipe is known, though the number in its path is not."""
    return value if isinstance(value, str) or not value.pipe else str(value.guess)


def is_uniform(value: Value) -> bool:
    """Whether each of its lines is as the whole is: a listed path, a number or a plain name."""
    return value in (NUMBER, WORD) or (isinstance(value, Computed) and value.listing is not None)


def is_stored(value: Value | None) -> TypeGuard[Computed]:
    return isinstance(value, Computed) and value.source.startswith(STORED)


def is_endless(value: Value) -> bool:
    return isinstance(value, Computed) and value.source == ENDLESS.source


def prefix_of(value: Value) -> str:
    return value if isinstance(value, str) else value.prefix


def guessed(values: Sequence[Value]) -> list[Value]:
    """The values as they are if each guess is right."""
    return [
        value if isinstance(value, str) or value.shape or value.spliced else value.guess or value
        for value in values
    ]


def path_of_program(names: Sequence[Value]) -> Computed:
    """What `which` prints. The program's name stands for its path."""
    return Computed(guess="\n".join(filter(None, map(text_of, names))) or None, source=ON_PATH)


def trace_of(value: Value) -> str:
    """The text that the value is, or may be, or was made from."""
    return value if isinstance(value, str) else value.guess or value.made_from


def blurred(value: Value) -> Computed:
    """The value, where it is likely but no longer certain."""
    return Computed(guess=text_of(value))


def after(value: Value, length: int) -> Value:
    """The value without its first characters, which are within its known prefix."""
    if isinstance(value, str):
        return value[length:]
    guess = None if value.guess is None else value.guess[length:]
    return structs.replace(value, prefix=value.prefix[length:], guess=guess, pipe=False)


def joined(values: list[Value], separator: str = "") -> Value:
    """The values as one."""
    if len(values) == 1:
        return values[0]
    known = [value for value in values if isinstance(value, str)]
    if len(known) == len(values):
        return separator.join(known)
    first = next(index for index, value in enumerate(values) if not isinstance(value, str))
    texts = [text for text in map(text_of, values) if text is not None]
    computed = [value for value in values if not isinstance(value, str)]
    many = any(value.many for value in computed)
    return Computed(
        prefix=separator.join(map(prefix_of, values[: first + 1])),
        guess=separator.join(texts) if len(texts) == len(values) else None,
        shape=Shape.ANY if many else min(value.shape for value in computed),
        many=many,
    )
