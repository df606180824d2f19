"""Finding and reading the settings file. It is never looked for in the current folder."""

import io
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import ValidationError

from nodbot.errors import SettingsError
from nodbot.i18n import t
from nodbot.settings.schema import Settings
from nodbot.textfiles import decode

LARGEST = 2**20
_VARIABLE = re.compile(r"\$(\$?)\{\s*(\w+)\s*\}")


def default_path() -> Path:
    return platformdirs.user_config_path("nodbot", appauthor=False) / "nodbot.toml"


def locate(given: Path | None = None) -> Path:
    """`--config`, else `$NODBOT_CONFIG`, else the user's config folder."""
    return Path(given or os.environ.get("NODBOT_CONFIG") or default_path()).expanduser().absolute()


def load(path: Path) -> Settings:
    """Read and check the settings. Only the file in the default place may be missing."""
    if not path.exists():
        if path == default_path():
            return Settings()
        raise SettingsError(t("settings.missing", path=path))
    try:
        data = tomllib.loads(_read(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(t("settings.not_toml", path=path, error=error)) from None
    try:
        data = _substitute(data, {**_dotenv(path.with_name(".env")), **os.environ})
    except KeyError as error:
        raise SettingsError(
            t("settings.no_variable", path=path, name=error.args[0], env=path.with_name(".env"))
        ) from None
    return validate(data, path)


def validate(data: Mapping[str, Any], path: Path) -> Settings:
    try:
        return Settings.model_validate(data, context={"folder": path.parent})
    except ValidationError as error:
        # Pydantic's own text would quote the values, and some of those are secrets.
        problems = [
            ": ".join(filter(None, [".".join(map(str, e["loc"])), _problem(e["type"], e["msg"])]))
            for e in error.errors()
        ]
        raise SettingsError(
            t("settings.invalid", path=path, problems="\n  ".join(problems))
        ) from None


def _problem(kind: str, message: str) -> str:
    if kind == "missing":
        return t("settings.required")
    if kind == "model_type":
        return t("settings.not_table")
    return message.removeprefix("Value error, ")


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(LARGEST + 1)
    except OSError as error:
        raise SettingsError(t("settings.unreadable", path=path, error=error.strerror)) from None
    if len(raw) > LARGEST:
        raise SettingsError(t("settings.too_large", path=path))
    return re.sub(r"\r\n?", "\n", decode(raw))


def _dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(_read(path)), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def _substitute(value: Any, variables: Mapping[str, str]) -> Any:
    """Fill in `${NAME}`. `$${NAME}` stands for those characters themselves."""
    if isinstance(value, str):
        return _VARIABLE.sub(lambda m: m[0][1:] if m[1] else variables[m[2]], value)
    if isinstance(value, dict):
        return {key: _substitute(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, variables) for item in value]
    return value
