"""The settings of the chat platforms and the channels."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from nodbot.i18n import suggestion, t
from nodbot.settings.fields import OneOrMore, SecretUrl, Table, Token, Url, Word


class SlackSettings(Table):
    bot_token: Token
    app_token: Token | None = None
    signing_secret: Token | None = None
    api_url: Url = "https://slack.com/api"

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if not (self.app_token or self.signing_secret):
            raise ValueError(t("settings.slack_needs"))
        return self


def _socket_address(url: str) -> str:
    if not re.match(r"wss?://[^/\s]", url):
        raise ValueError(t("settings.bad_socket_url"))
    return url


def _aes_key(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[A-Za-z0-9+/]{43}", key.get_secret_value()):
        raise ValueError(t("settings.bad_aes_key"))
    return key


class RobotSettings(Table):
    bot_id: str
    secret: Token
    url: Annotated[str, AfterValidator(_socket_address)] = "wss://openws.work.weixin.qq.com"


class AppSettings(Table):
    corp_id: str
    agent_id: int
    secret: Token
    token: Token
    aes_key: Annotated[Token, AfterValidator(_aes_key)]
    url: Url = "https://qyapi.weixin.qq.com/cgi-bin"


class WeComSettings(Table):
    robot: RobotSettings | None = None
    app: AppSettings | None = None

    @model_validator(mode="after")
    def _either(self) -> Self:
        if not (self.robot or self.app):
            raise ValueError(t("settings.wecom_needs"))
        return self


class ChatChannel(Table):
    kind: Annotated[Literal["slack", "wecom"], Word]
    id: str
    repo: str | None = None


class _Hook(Table):
    url: SecretUrl

    def secrets_inside(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """Also whatever part of the address is long and odd enough to be its key."""
        yield from super().secrets_inside(prefix)
        parts = urlsplit(self.url.get_secret_value())
        for word in re.split(r"[/&=]", f"{parts.password or ''}/{parts.path}/{parts.query}"):
            if len(word) >= 16 and re.search(r"[\dA-Z]", word):
                yield f"{prefix}url", word


class GroupWebhook(_Hook):
    kind: Annotated[Literal["wecom-webhook"], Word]

    @property
    def key(self) -> str:
        return parse_qs(urlsplit(self.url.get_secret_value()).query).get("key", [""])[0]

    @model_validator(mode="after")
    def _has_key(self) -> Self:
        if not self.key:
            raise ValueError(t("notify.no_key"))
        return self


class Webhook(_Hook):
    kind: Annotated[Literal["webhook"], Word]
    secret: Token

    @property
    def key(self) -> bytes:
        """What signs: the base64 after `whsec_`, or else the secret's own characters."""
        secret = self.secret.get_secret_value()
        if not secret.startswith("whsec_"):
            return secret.encode()
        encoded = secret.removeprefix("whsec_").rstrip("=")
        try:
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            return b""

    @model_validator(mode="after")
    def _has_key(self) -> Self:
        if not self.key:
            raise ValueError(t("notify.bad_secret"))
        return self


def mailbox(text: str) -> tuple[str, str]:
    """The name and the address in `Mei <mei@example.com>`, or in a bare address."""
    name, address = (text[:-1].rpartition("<")[::2]) if text.endswith(">") else ("", text)
    local, _, domain = address.strip().rpartition("@")
    with suppress(UnicodeError):
        address = f"{local}@{domain.encode('idna').decode()}"
        if re.fullmatch(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", address, re.A) and not re.search(
            r"[<>\x00-\x1f]", name
        ):
            return name.strip().strip('"'), address
    raise ValueError(t("notify.bad_address"))


def _mailbox(text: str) -> str:
    mailbox(text)
    return text


def _host(host: str) -> str:
    with suppress(UnicodeError):
        if re.fullmatch(r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*", host):
            return host.encode("idna").decode()
    raise ValueError(t("notify.bad_host"))


Mailbox = Annotated[str, AfterValidator(_mailbox)]


class Email(Table):
    kind: Annotated[Literal["email"], Word]
    host: Annotated[str, AfterValidator(_host)]
    port: int = Field(587, ge=1, le=65535)
    tls: Annotated[Literal["implicit", "starttls"] | None, Word] = None
    user: str | None = None
    password: SecretStr | None = None
    sender: Mailbox
    to: Annotated[list[Mailbox], OneOrMore, Field(min_length=1)]

    @property
    def implicit_tls(self) -> bool:
        return self.tls == "implicit" if self.tls else self.port == 465

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError(t("notify.half_login"))
        return self


_CHANNELS: dict[str, type[Table]] = {
    "slack": ChatChannel,
    "wecom": ChatChannel,
    "wecom-webhook": GroupWebhook,
    "webhook": Webhook,
    "email": Email,
}


def _by_kind(data: Any, info: ValidationInfo) -> Table:
    """Pydantic's own unions would report the mistakes of every kind, or miss `Kind = "Slack"`."""
    given = data.items() if isinstance(data, dict) else ()
    kind = next((str(v).strip().lower() for k, v in given if k.strip().lower() == "kind"), "")
    if kind not in _CHANNELS:
        raise ValueError(
            t("settings.bad_kind", kinds=", ".join(_CHANNELS), hint=suggestion(kind, _CHANNELS))
        )
    return _CHANNELS[kind].model_validate(data, context=info.context)


ChannelSettings = Annotated[ChatChannel | GroupWebhook | Webhook | Email, PlainValidator(_by_kind)]
