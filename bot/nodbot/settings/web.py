"""The settings of the HTTP server, and of a laptop that asks its questions through one."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from nodbot.i18n import t
from nodbot.settings.fields import Table, Token, Url

MADE_TOKEN = "web-token"  # a file in the state folder, where the operator can read it
SHARED_TOKEN = "nodbot:web:token"  # in a cluster, that file is a copy of this key in memory


class WebSettings(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=8765, ge=0, le=65535)
    url: Url | None = None  # where people reach it, behind a proxy
    token: Token | None = None

    @field_validator("url")
    @classmethod
    def _whole_site(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.path or parts.query or parts.fragment or parts.username:
            raise ValueError(t("web.url_has_path"))
        return url


class ServerSettings(Table):
    url: Url
    token: Token


def is_loopback(place: str) -> bool:
    """Whether this host, or the host of this URL, can only be the machine itself."""
    host = (urlsplit(place).hostname or "") if "://" in place else place.strip("[]").lower()
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
