"""The kinds of value that settings are made of, and the table that holds them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    SecretStr,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from nodbot.durations import seconds
from nodbot.i18n import sentences, series, suggestion, t

T = TypeVar("T")


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(t("settings.bad_url"))
    return url.rstrip("/")


def _token(value: Any) -> Any:
    if isinstance(value, str):
        value = value.strip()
        if not (value.isascii() and value.isprintable()):
            raise ValueError(t("settings.bad_token"))
    return value


def _secret_address(value: Any) -> str:
    url = str(_token(value))
    _address(url)
    return url  # as it is: to a webhook, a closing slash may matter


def _duration(value: Any) -> float:
    return seconds(value if isinstance(value, int | float) else str(value))


def real_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        zones = {zone.casefold(): zone for zone in available_timezones()}
        if name.casefold() in zones:
            return zones[name.casefold()]
        raise ValueError(
            t("settings.bad_zone", name=name, hint=suggestion(name, zones.values()))
        ) from None


Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[list[str], OneOrMore]
LocalPath = Annotated[Path, AfterValidator(_beside_file)]
Paths = Annotated[list[LocalPath], OneOrMore]
Url = Annotated[str, AfterValidator(_address)]
Token = Annotated[SecretStr, BeforeValidator(_token)]
SecretUrl = Annotated[SecretStr, BeforeValidator(_secret_address)]
Seconds = Annotated[float, BeforeValidator(_duration), Field(gt=0)]


def _built_on_use(kind: Any, _: object) -> CoreSchema:
    adapter = cache(lambda: TypeAdapter(kind))
    return core_schema.with_info_plain_validator_function(
        lambda value, info: adapter().validate_python(value, context=info.context)
    )


# Building the validator of every section would be a sixth of a command's start.
Section = Annotated[T, GetPydanticSchema(_built_on_use)]


class Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy: dict[str, Any] = {}
        for key, value in data.items():
            name = key.strip().lower().replace("-", "_")
            if name not in cls.model_fields:
                if name in ("language", "timezone", "state", "retention", "workflows", "prompts"):
                    raise ValueError(t("settings.too_low", name=key))
                hint = suggestion(name, cls.model_fields) or sentences(
                    ["", t("settings.known_keys", keys=series(cls.model_fields))]
                )
                raise ValueError(t("settings.unknown_key", name=key, hint=hint))
            if name in tidy:
                raise ValueError(t("settings.twice", name=name))
            tidy[name] = value
        return tidy

    def secrets_inside(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """The name and value of each secret in this table, and in those under it."""
        for key, value in self:
            named = value.items() if isinstance(value, dict) else [("", value)]
            for name, item in named:
                path = f"{prefix}{key}.{name}".rstrip(".")
                if isinstance(item, Table):
                    yield from item.secrets_inside(f"{path}.")
                elif isinstance(item, SecretStr):
                    yield path.removeprefix("secrets."), item.get_secret_value()
                elif (
                    key in ("url", "api_url", "proxy")
                    and item
                    and (password := urlsplit(item).password)
                ):
                    yield path, unquote(password)
