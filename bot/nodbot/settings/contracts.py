"""The services and commands that contracts may call."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nodbot.i18n import t
from nodbot.settings.fields import LocalPath, Seconds, Table, Token, Url

PLACE = re.compile(r"(?<![{$%])\{([a-zA-Z]\w*)\}")
_SECRET_HEADER = re.compile("auth|cookie|cred|jwt|key|pass|secret|session|sign|token", re.I)


class ServiceSettings(Table):
    url: Url
    token: Token | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], Token] = {}
    idempotent: bool = False

    @field_validator("url")
    @classmethod
    def _bare(cls, url: str) -> str:
        if urlsplit(url).query or urlsplit(url).fragment:
            raise ValueError(t("actions.url_query"))
        return url

    def secrets_inside(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """Not every header: a tenant's name would be masked wherever it stood."""
        for name, value in super().secrets_inside(prefix):
            header = name.removeprefix(f"{prefix}headers.")
            if header == name:
                yield name, value
            elif _SECRET_HEADER.search(header):
                yield name, value.rpartition(" ")[2]  # less a scheme, such as Basic


class CommandSettings(Table):
    run: list[str] = Field(min_length=1)
    check: list[str] = []
    changes: bool = True
    folder: LocalPath = Field(default=Path(), validate_default=True)
    timeout: Seconds = 120

    @field_validator("run", "check", mode="before")
    @classmethod
    def _words(cls, words: object, info: ValidationInfo) -> object:
        if isinstance(words, str):
            raise ValueError(t("actions.not_words", name=info.field_name))
        return words

    @model_validator(mode="after")
    def _fixed_programs(self) -> Self:
        if any(PLACE.search(word) for word in (*self.run[:1], *self.check[:1])):
            raise ValueError(t("actions.open_program"))
        return self
