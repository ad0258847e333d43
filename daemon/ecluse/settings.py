"""The user's settings, in `settings.toml` beside their policy."""

import os
from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct

from ecluse import locations
from ecluse.api.verdict import Mode
from ecluse.checkpoints.model import Caps
from ecluse.limits import LimitError, parse_size
from ecluse.policy.loading.documents import Document, DocumentError, read_text
from ecluse.policy.loading.shapes import folded
from ecluse.policy.model import Policy

_DAY = 24 * 3600
_RETENTION_DAYS = 90
_CAPS = Caps()
_Value = TypeVar("_Value")
_Size = Annotated[int, Meta(gt=0)] | str


class SettingsError(ValueError):
    """The settings cannot be read or stored. The message names the cause."""


class Settings(Struct, frozen=True):
    default_mode: Mode
    audit_retention_days: int  # 0 keeps everything
    checkpoints: Caps


class _File(Struct, forbid_unknown_fields=True):
    version: Literal[1]
    default_mode: Mode | None = None
    audit_retention_days: Annotated[int, Meta(ge=0)] | None = None
    checkpoint_days: Annotated[float, Meta(gt=0)] = _CAPS.age_seconds / _DAY
    checkpoint_file_size: _Size = _CAPS.file_bytes
    checkpoint_workspace_size: _Size = _CAPS.workspace_bytes
    checkpoint_store_size: _Size = _CAPS.store_bytes


def path() -> str:
    return os.path.join(locations.config_folder(), "settings.toml")


def load(policy: Policy | None = None) -> Settings:
    """The settings as they are now. Where `policy` sets one too, the stricter holds."""
    return _parse(_read(), policy)


def store_default_mode(mode: Mode) -> None:
    """Changes that one setting, and leaves the rest of the file as the user wrote it."""
    import tomlkit

    from ecluse.disk.atomic import write_atomically

    try:
        document = tomlkit.parse(_read())
        key = next((key for key in document if folded(key) == "default_mode"), "default_mode")
        document[key] = mode.value
        text = document.as_string()
        _parse(text)
        os.makedirs(locations.config_folder(), exist_ok=True)
        write_atomically(os.path.realpath(path()), text.encode())
    except (OSError, tomlkit.exceptions.TOMLKitError) as error:
        raise SettingsError(f"{path()}: {error}") from None


def _read() -> str:
    try:
        text = read_text(path()) if os.path.exists(path()) else ""
    except DocumentError as error:
        raise SettingsError(error) from None
    return text if text.strip() else "version = 1\n"


def _strictest(
    key: str,
    own: _Value | None,
    usual: _Value,
    policy: Policy | None,
    pick: Callable[[list[_Value]], _Value],
) -> _Value:
    """A file that can only tighten cannot take the place of the usual value."""
    trusted, others = [] if own is None else [own], list[_Value]()
    for file in policy.files if policy else ():
        if (value := getattr(file.settings, key)) is not None:
            (others if file.source.only_tightens else trusted).append(value)
    return pick([*(trusted or [usual]), *others])


def _longest(days: list[int]) -> int:
    return max(days) if all(days) else 0


def _parse(text: str, policy: Policy | None = None) -> Settings:
    document = Document(path(), text)

    def size(key: str) -> int:
        try:
            return parse_size(str(getattr(file, key)))
        except LimitError as error:
            raise SettingsError(document.problem((key,), str(error))) from None

    try:
        file = document.parse(_File)
    except DocumentError as error:
        raise SettingsError(error) from None
    if file.default_mode is Mode.SKIP:
        raise SettingsError(document.problem(("default_mode",), "skip is never the default mode"))
    caps = Caps(
        file_bytes=size("checkpoint_file_size"),
        workspace_bytes=size("checkpoint_workspace_size"),
        store_bytes=size("checkpoint_store_size"),
        age_seconds=file.checkpoint_days * _DAY,
    )
    return Settings(
        _strictest("default_mode", file.default_mode, Mode.MANUAL, policy, min),
        _strictest(
            "audit_retention_days", file.audit_retention_days, _RETENTION_DAYS, policy, _longest
        ),
        caps,
    )
