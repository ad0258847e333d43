"""The user's settings, in `settings.toml` beside their policy."""

import os
import tomllib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ecluse import locations
from ecluse.checkpoints.model import Caps
from ecluse.limits import parse_size
from ecluse.policy.verdict import Mode

VERSION = 1
_DAY = 24 * 3600
_CAPS = Caps()
_Size = Annotated[int, Meta(gt=0)] | str


class SettingsError(ValueError):
    """The settings cannot be read or stored. The message names the cause."""


class Settings(Struct, frozen=True):
    default_mode: Mode
    audit_retention_days: int  # 0 keeps everything
    checkpoints: Caps


class _File(Struct, forbid_unknown_fields=True):
    version: int
    default_mode: str = Mode.MANUAL
    audit_retention_days: Annotated[int, Meta(ge=0)] = 90
    checkpoint_days: Annotated[float, Meta(gt=0)] = _CAPS.age_seconds / _DAY
    checkpoint_file_size: _Size = _CAPS.file_bytes
    checkpoint_workspace_size: _Size = _CAPS.workspace_bytes
    checkpoint_store_size: _Size = _CAPS.store_bytes


def path() -> str:
    return os.path.join(locations.config_folder(), "settings.toml")


def load() -> Settings:
    """The settings as they are now, or the defaults if there is no file."""
    return _parse(_read())


def store_default_mode(mode: Mode) -> None:
    """Changes that one setting, and leaves the rest of the file as the user wrote it."""
    import tomlkit

    from ecluse.atomic import write_atomically

    try:
        document = tomlkit.parse(_read())
        document["default_mode"] = mode.value
        text = document.as_string()
        _parse(text)
        os.makedirs(locations.config_folder(), exist_ok=True)
        write_atomically(os.path.realpath(path()), text.encode())
    except (OSError, tomlkit.exceptions.TOMLKitError) as error:
        raise SettingsError(f"{path()}: {error}") from None


def _read() -> str:
    try:
        with open(path(), encoding="utf-8-sig") as file:
            text = file.read()
    except FileNotFoundError:
        text = ""
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"{path()} cannot be read as UTF-8 text: {error}") from None
    return text if text.strip() else f"version = {VERSION}\n"


def _parse(text: str) -> Settings:
    try:
        table = tomllib.loads(text)
        if table.get("version") != VERSION:
            raise ValueError(f"this Ecluse reads only settings with `version = {VERSION}`")
        file = msgspec.convert(table, _File)
        caps = Caps(
            file_bytes=parse_size(str(file.checkpoint_file_size)),
            workspace_bytes=parse_size(str(file.checkpoint_workspace_size)),
            store_bytes=parse_size(str(file.checkpoint_store_size)),
            age_seconds=file.checkpoint_days * _DAY,
        )
        return Settings(_default_mode(file.default_mode), file.audit_retention_days, caps)
    except (ValueError, msgspec.ValidationError) as error:
        raise SettingsError(f"{path()}: {error}") from None


def _default_mode(name: str) -> Mode:
    choices = [mode for mode in Mode if mode is not Mode.SKIP]
    if name.strip().lower() not in choices:
        raise ValueError(f"default_mode must be one of {', '.join(choices)}, not {name!r}")
    return Mode(name.strip().lower())
