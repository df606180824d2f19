"""The `[cluster]` section."""

import re
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator, SecretStr, field_validator

from nodbot.i18n import t
from nodbot.settings.fields import Table

# libpq takes a URL, or pairs of keyword and value.
_URL = re.compile(r"postgres(?:ql)?://")
_IN_URL = re.compile(r"://[^:/]*:(.+)@|[?&](?:ssl)?password=([^&]+)")
_IN_PAIRS = re.compile(r"password\s*=\s*(?:'((?:\\.|[^'])+)'|((?:\\.|\S)+))")


def _database(given: SecretStr) -> SecretStr:
    text = given.get_secret_value().strip()
    if not (_URL.match(text) or re.match(r"\w+\s*=", text)):
        raise ValueError(t("postgres.bad_address"))
    return SecretStr(text)


class ClusterSettings(Table):
    temporal: str
    postgres: Annotated[SecretStr, AfterValidator(_database)]
    queues: dict[str, str] = {}  # by workflow

    @field_validator("queues")
    @classmethod
    def _by_command_name(cls, table: dict[str, str]) -> dict[str, str]:
        return {name.strip().replace("_", "-").casefold(): value for name, value in table.items()}

    def secrets_inside(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        yield from super().secrets_inside(prefix)
        text = self.postgres.get_secret_value()
        found = ["".join(m) for m in (_IN_URL if _URL.match(text) else _IN_PAIRS).findall(text)]
        meant = [unquote(p) if _URL.match(text) else re.sub(r"\\(.)", r"\1", p) for p in found]
        for number, password in enumerate(dict.fromkeys(meant + found)):
            yield f"{prefix}postgres.password{number or ''}", password
