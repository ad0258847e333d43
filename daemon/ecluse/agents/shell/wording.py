"""The text around a ticket: the call that replaces a command, and how a model asks for grants."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ecluse.api.jobs import Blocked, Obstacle
from ecluse.api.results import Finished
from ecluse.text.terminal import visible

RUN, ASK = "run", "ask"
WAITING = "Waiting for an answer in your editor or in `ecluse approve`."
#: The kernel takes 128 KiB in one argument, and the whole call is one argument of the shell.
MAX_SHOWN_BYTES = 100_000
_BRIEF = 2000
_GRANT_LINE = re.compile(r"\s*#[ \t]*ecluse-grant:(.*)", re.IGNORECASE)
#: Each sign that a shell reads, and the full-width letter that looks like it.
_LOOK_ALIKES = {ord(sign): ord(sign) + 0xFEE0 for sign in "!\"#$%&'()*;<=>?[\\]^`{|}~"}
_APOSTROPHE = "\u2019"


def call_of(client: str, words: Sequence[str]) -> str:
    return " ".join([shlex.quote(client), *map(_quoted, words)])


def words_of(client: str, command: str) -> list[str]:
    """The client's arguments, if the command is one call of it as `call_of` writes them."""
    if command.startswith(f"{shlex.quote(client)} "):
        with suppress(ValueError):
            return shlex.split(command)[1:]
    return []


def calls(client: str, command: str) -> bool:
    return re.search(rf"{re.escape(client)}['\"]?\s+['\"]?(?:{RUN}|{ASK})\b", command) is not None


def in_full(command: str) -> str:
    """Empty if it is too long to show."""
    shown = visible(command)
    return shown if len(_quoted(shown).encode()) <= MAX_SHOWN_BYTES else ""


def in_brief(command: str) -> str:
    """With nothing that an agent's own checks could take for shell syntax.

    Every sign can still be read, since another hook may put the call to the person.
    """
    if len(command) > _BRIEF:
        return f"a command of {len(command)} characters"
    line = visible(command).strip().replace("\n", " \u23ce ").replace("\t", " ")
    return line.translate(_LOOK_ALIKES)


def unnested(shown: str) -> str:
    """Without the quotes within quotes that a shell would need, where they cannot be avoided."""
    shown = shown.replace(_APOSTROPHE, "\\u2019")  # so that none can pose as a quote
    return shown.replace("'", _APOSTROPHE) if _quoted(shown)[1:-1] != shown else shown


def grants_in(command: str) -> tuple[str, ...]:
    """Those in the lines `# ecluse-grant: ...` that the command starts with."""
    grants, at = [], 0
    while line := _GRANT_LINE.match(command, at):
        try:
            grants += [word.removesuffix(",") for word in shlex.split(line[1])]
        except ValueError:  # an unmatched quote; the grant's own check will object
            grants.append(line[1].strip())
        at = line.end()
    return tuple(filter(None, grants))


def notes_on(finished: Finished) -> Iterator[str]:
    """What the model is told after the command's own output."""
    blocked = [each for each in finished.outcome.blocked if each.obstacle is not Obstacle.BAN]
    yield from (each.message for each in blocked)  # a ban is in the command's own output
    grants = [each.grant or "host:NAME" for each in blocked if each.grant or _is_offline(each)]
    if grants:
        yield (
            "To ask the person for that, send the command again with this as its first line: "
            f"# ecluse-grant: {shlex.join(dict.fromkeys(grants))}"
        )


def _is_offline(blocked: Blocked) -> bool:
    return blocked.obstacle is Obstacle.NETWORK and not blocked.target


def _quoted(word: str) -> str:
    """In whichever quotes leave it easiest to read."""
    if "'" not in word:
        return shlex.quote(word)
    if not re.search(r'["$`\\!]', word):
        return f'"{word}"'
    return "'" + word.replace("'", "'\"'\"'") + "'"
