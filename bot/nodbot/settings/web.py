"""The settings of the HTTP server, and of a laptop that asks its questions through one."""

from pydantic import Field

from nodbot.settings.fields import Table, Token, Url


class WebSettings(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=8765, ge=0, le=65535)
    url: Url | None = None  # where people reach it, behind a proxy
    token: Token | None = None


class ServerSettings(Table):
    url: Url
    token: Token
