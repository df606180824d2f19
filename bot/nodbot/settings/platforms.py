"""The settings of the chat platforms, the channels, and the HTTP server that some of them need."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from nodbot.i18n import suggestion, t
from nodbot.settings.fields import Names, SecretUrl, Table, Token, Url, Word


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


class WebSettings(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=8765, ge=0, le=65535)


class ChatChannel(Table):
    kind: Annotated[Literal["slack", "wecom"], Word]
    id: str
    repo: str | None = None


class GroupWebhook(Table):
    kind: Annotated[Literal["wecom-webhook"], Word]
    url: SecretUrl


class Webhook(Table):
    kind: Annotated[Literal["webhook"], Word]
    url: SecretUrl
    secret: Token


class Email(Table):
    kind: Annotated[Literal["email"], Word]
    host: str
    port: int = Field(587, ge=1, le=65535)
    user: str | None = None
    password: SecretStr | None = None
    sender: str
    to: Annotated[Names, Field(min_length=1)]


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
