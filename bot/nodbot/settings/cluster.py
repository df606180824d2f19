"""The `[cluster]` section."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, SecretStr, field_validator, model_validator

from nodbot.i18n import t
from nodbot.settings.fields import LocalPath, Table, Token, Word

DEFAULT_QUEUE = "default"
# libpq takes a URL, or pairs of keyword and value.
_URL = re.compile(r"\s*[\w+]+://")
_IN_URL = re.compile(r"://[^:/]*:(.+)@|[?&](?:ssl)?password=([^&]+)")
_IN_PAIRS = re.compile(r"password\s*=\s*(?:'((?:\\.|[^'])+)'|((?:\\.|\S)+))")


def _temporal(given: str) -> str:
    """As HOST:PORT, with https:// before it if that was given."""
    with suppress(ValueError):
        parts = urlsplit(given if "://" in given else f"//{given}")
        plain = not (parts.username or parts.password or parts.path.strip("/") or " " in given)
        if parts.scheme in ("", "http", "https") and parts.hostname and plain:
            address = parts.netloc if parts.port else f"{parts.netloc.rstrip(':')}:7233"
            return f"https://{address}" if parts.scheme == "https" else address
    raise ValueError(t("cluster.bad_address"))


def _queue(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,60}", name):
        raise ValueError(t("cluster.bad_queue"))
    return name


def queue_key(name: str) -> str:
    """A workflow's name, or "schedule:NAME", as `queues` has it."""
    return name.strip().replace("_", "-").casefold()


class ClusterSettings(Table):
    temporal: Annotated[str, AfterValidator(_temporal)]
    namespace: str = "default"
    api_key: Token | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    postgres: SecretStr
    queues: dict[str, Annotated[str, Word, AfterValidator(_queue)]] = {}

    @field_validator("queues")
    @classmethod
    def _by_command_name(cls, table: dict[str, str]) -> dict[str, str]:
        return {queue_key(name): value for name, value in table.items()}

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError(t("cluster.key_alone"))
        return self

    @property
    def tls(self) -> bool:
        """A key or a certificate is never sent without it."""
        return bool(self.temporal.startswith("https://") or self.api_key or self.cert_file)

    def secrets_inside(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        yield from super().secrets_inside(prefix)
        text = self.postgres.get_secret_value()
        found = ["".join(m) for m in (_IN_URL if _URL.match(text) else _IN_PAIRS).findall(text)]
        meant = [unquote(p) if _URL.match(text) else re.sub(r"\\(.)", r"\1", p) for p in found]
        for number, password in enumerate(dict.fromkeys(meant + found)):
            yield f"{prefix}postgres.password{number or ''}", password
