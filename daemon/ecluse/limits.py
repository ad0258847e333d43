"""How much of the machine a command may use."""

import math
import re
from collections.abc import Mapping

from msgspec import Struct, structs

_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?) *(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_DURATION = re.compile(r"(\d{1,20}(?:\.\d+)?) *([smhdw]?)", re.IGNORECASE | re.ASCII)
_TIME_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SIZES = frozenset({"memory", "file_size", "output"})
_SECONDS = frozenset({"wall_time", "cpu_time"})
_LARGEST = 1 << 60  # the kernel takes limits as 64-bit numbers


class LimitError(ValueError):
    """A limit that makes no sense. The message is for the user."""


class Limits(Struct, frozen=True):
    """Times are in seconds and sizes in bytes. The defaults leave room for large builds."""

    wall_time: float = 3600
    cpu_time: float = 8 * 3600
    memory: int = 8 << 30
    processes: int = 4096  # threads count too, as they do for the kernel
    open_files: int = 65536
    file_size: int = 16 << 30
    output: int = 2 << 30
    concurrent_commands: int = 16

    def updated(self, values: Mapping[str, object]) -> "Limits":
        """These limits, with some given anew as numbers or as text like `512M` and `2h`."""
        return structs.replace(self, **{name: _read(name, values[name]) for name in values})

    def capped(self, cap: "Limits") -> "Limits":
        """The lower of each pair."""
        return Limits(*map(min, structs.astuple(self), structs.astuple(cap)))

    def describe(self, name: str) -> str:
        """One limit's value as a person would write it."""
        value = getattr(self, name)
        if name in _SECONDS:
            return f"{value:g} s"
        return format_size(value) if name in _SIZES else str(value)


NAMES = Limits.__struct_fields__
#: Caps nothing. `UNLIMITED.updated(values)` caps only what `values` names.
UNLIMITED = Limits(*[_LARGEST] * len(NAMES))


def parse_size(text: str) -> int:
    """Bytes, from `4096`, `512M`, `1.5 GiB` and the like. Units are powers of 1024."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise LimitError(f"{text!r} is not a size such as 512M or 2G")
    return int(float(match[1]) * _UNITS[(match[2] or "").upper()])


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `15m`, `2h`, `7d` and the like."""
    match = _DURATION.fullmatch(text.strip())
    if match is None:
        raise LimitError(f"{text!r} is not a time such as 90s, 15m or 2h")
    return float(match[1]) * _TIME_UNITS[match[2].lower()]


def format_size(size: int) -> str:
    unit = max(
        (unit for unit in _UNITS if _UNITS[unit] <= size), key=_UNITS.__getitem__, default=""
    )
    return f"{size / _UNITS[unit]:.4g}{unit or ' bytes'}"


def _read(name: str, value: object) -> float:
    if name not in NAMES:
        raise LimitError(f"there is no limit {name!r}; the limits are {', '.join(NAMES)}")
    if isinstance(value, str):
        if name in _SIZES:
            value = parse_size(value)
        elif name in _SECONDS:
            value = parse_duration(value)
        elif re.fullmatch(r"[0-9]{1,20}", value.strip()):
            value = int(value)
    kinds = (int, float) if name in _SECONDS else (int,)
    if type(value) not in kinds or not isinstance(value, int | float) or not 0 < value < math.inf:
        kind = "a number of seconds" if name in _SECONDS else "a whole number"
        raise LimitError(f"the limit {name} must be {kind} above zero, not {value!r}")
    return min(value, _LARGEST)
