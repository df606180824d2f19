"""Reading the settings file. It is never looked for in the current folder."""

import io
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from nodbot import nesting
from nodbot.errors import SettingsError
from nodbot.i18n import labelled, phrase, t
from nodbot.settings.schema import Settings
from nodbot.settingsfile import LARGEST, default_path
from nodbot.textfiles import decode, read_at_most
from nodbot.validation import reword

_VARIABLE = re.compile(r"\$(\$?)\{\s*(\w+)\s*\}")


def load(path: Path) -> Settings:
    """Read and check the settings. Only the file in the default place may be missing."""
    found = _load(path)
    found._file = path
    return found.model_copy(update={"prompts": found.prompts or path.with_name("prompts")})


def state_folder(found: Settings) -> Path:
    given = os.environ.get("NODBOT_STATE") or found.state
    return Path(given or user_data_path("nodbot", appauthor=False)).expanduser().absolute()


def _load(path: Path) -> Settings:
    if not path.exists():
        if path == default_path():
            return Settings()
        raise SettingsError(t("settings.missing", path=path))
    try:
        data = _parse(_read(path))
    except nesting.TooDeep:
        limit = nesting.DEEPEST_IN_FILE
        raise SettingsError(t("limits.deep_file", path=path, limit=limit)) from None
    except ValueError as error:
        raise SettingsError(t("settings.not_toml", path=path, error=phrase(error))) from None
    try:
        data = _substitute(data, _variables(path))
    except KeyError as error:
        raise SettingsError(
            t("settings.no_variable", path=path, name=error.args[0], env=path.with_name(".env"))
        ) from None
    return validate(data, path)


def without_removed(old: Settings, path: Path) -> Settings:
    """`old`, less the people, tokens and places in groups that the file no longer has.

    Taking one away often spoils the file, since `[access]` or a `${NAME}` still refers to it.
    """
    try:
        data = _substitute(_parse(_read(path)), defaultdict(str, _variables(path)))
    except (SettingsError, ValueError):
        return old
    if not (data := _fields(data)):  # an editor may empty the file for a moment
        return old
    written, people = data.get("people"), {}
    for name, person in old.people.items():
        if isinstance(written, dict) and name in written:
            now = _fields(written[name])
            groups = now.get("groups")
            listed = {str(g).strip() for g in (groups if isinstance(groups, list) else [groups])}
            left = [group for group in person.groups if group in listed]
            people[name] = person.model_copy(
                update={"token": _unchanged(person.token, now), "groups": left}
            )
    web = old.web.model_copy(update={"token": _unchanged(old.web.token, _fields(data.get("web")))})
    return old.model_copy(update={"people": people, "web": web})


def _fields(table: Any) -> dict[str, Any]:
    return {k.strip().lower(): v for k, v in table.items()} if isinstance(table, dict) else {}


def _unchanged(token: SecretStr | None, table: Mapping[str, Any]) -> SecretStr | None:
    return token if token == SecretStr(str(table.get("token", "")).strip()) else None


def _variables(path: Path) -> dict[str, str]:
    return {**_dotenv(path.with_name(".env")), **os.environ}


def _parse(text: str) -> dict[str, Any]:
    try:
        return nesting.from_toml(text)
    except tomllib.TOMLDecodeError:  # lines pasted from a chat or a page may have other spaces
        return nesting.from_toml(re.sub("[\u00a0\u3000]", " ", text))


def validate(data: Mapping[str, Any], path: Path) -> Settings:
    try:
        return Settings.model_validate(data, context={"folder": path.parent})
    except ValidationError as error:
        # Pydantic's own text would quote the values, and some of those are secrets.
        problems = [labelled(".".join(map(str, e["loc"])), _problem(e)) for e in error.errors()]
        raise SettingsError(
            t("settings.invalid", path=path, problems="\n  ".join(problems))
        ) from None


def _problem(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return t("settings.required")
    if error["type"] == "model_type":
        return t("settings.not_table")
    return reword(error)


def _read(path: Path) -> str:
    try:
        raw = read_at_most(path, LARGEST)
    except OSError as error:
        raise SettingsError(
            t("settings.unreadable", path=path, error=phrase(error.strerror))
        ) from None
    if raw is None:
        raise SettingsError(t("limits.large_file", path=path, limit=LARGEST >> 20))
    return re.sub(r"\r\n?", "\n", decode(raw))


def _dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    # dotenv's time grows with the square of a run of blanks.
    text = re.sub(r"([^\S\n]{100})[^\S\n]+", r"\1", _read(path))
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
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
