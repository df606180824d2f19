"""Slack's Web API. No call here sleeps or tries again: its caller knows how long it can wait.

It is on httpx like every other client, because the SDK's own takes proxies from the environment
whatever `[network]` says, and follows redirects with the token.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from nodbot.errors import ServiceError, UsageError
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.network import Network, Note, retry_after
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Undelivered
from nodbot.settings.platforms import SlackSettings
from nodbot_handlers.requests import LARGEST_UPLOAD_MB

if TYPE_CHECKING:
    import httpx

LARGEST_MB = LARGEST_UPLOAD_MB
LARGEST = LARGEST_MB * 2**20
OPEN_SOCKET = "apps.connections.open"
_PASSING = {"fatal_error", "internal_error", "request_timeout", "service_unavailable"}
_BAD_TOKEN = {
    "account_inactive", "invalid_auth", "not_allowed_token_type", "not_authed", "token_expired",
    "token_revoked",
}  # fmt: skip


class Rejected(Undelivered):
    """Slack understood, and said no. Unlike an outage, it lasts until someone changes something."""

    lasting = True

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Identity(NamedTuple):
    """The bot, and where it is installed. `scopes` is None if Slack did not list them."""

    user: str
    name: str
    bot: str
    team: str
    team_name: str
    enterprise: str
    scopes: frozenset[str] | None


class Api:
    def __init__(
        self, settings: SlackSettings, network: Network, note: Note = lambda *_: None
    ) -> None:
        self.settings, self.network, self.note = settings, network, note
        self._clients: dict[str, httpx.Client] = {}
        self._paused: dict[str, float] = {}  # method: until when, as Slack limits each by itself

    @cached_property
    def identity(self) -> Identity:
        found, headers = self._call("auth.test", {})
        if not found.get("bot_id"):
            raise _rejected("auth.test", {"error": "not_allowed_token_type"})
        scopes = headers.get("x-oauth-scopes")
        return Identity(
            found["user_id"],
            found.get("user") or "nodbot",
            found["bot_id"],
            found["team_id"],
            found.get("team") or found["team_id"],
            found.get("enterprise_id") or "",
            None if scopes is None else frozenset(scopes.replace(",", " ").split()),
        )

    def call(self, method: str, /, **arguments: Json) -> Json:
        """Raises `Rejected`, or `Undelivered` while Slack is down or busy."""
        return self._call(method, {k: v for k, v in arguments.items() if v not in (None, "")})[0]

    def _call(self, method: str, arguments: Json) -> tuple[Json, httpx.Headers]:
        try:
            found = self._request(method, arguments)
        except Undelivered as error:
            # Neither a rate limit nor the refusal of one message is an outage.
            fine = error.code not in _BAD_TOKEN if isinstance(error, Rejected) else error.wait
            self.note("slack", "" if fine else str(error))
            raise
        self.note("slack", "")
        return found

    def _request(self, method: str, arguments: Json) -> tuple[Json, httpx.Headers]:
        if (pause := self._paused.get(method, 0) - time.monotonic()) > 0:
            raise Undelivered(t("slack.busy", method=method), pause)
        token = self.settings.app_token if method == OPEN_SOCKET else self.settings.bot_token
        assert token is not None
        headers = {"Authorization": f"Bearer {token.get_secret_value()}"}
        url = f"{self.settings.api_url}/{method}"
        with self._reaching(url) as client:
            if method.startswith(("chat.", "views.")):  # most others do not read JSON
                response = client.post(url, headers=headers | _JSON, content=_encoded(arguments))
            else:
                response = client.post(url, headers=headers, data=arguments)
        found = _parsed(response)
        if response.status_code == 429 or found.get("error") in ("ratelimited", "rate_limited"):
            pause = min(retry_after(response.headers) or 1, 3600)
            self._paused[method] = time.monotonic() + pause
            raise Undelivered(t("slack.busy", method=method), pause)
        if "ok" not in found or response.is_server_error or found.get("error") in _PASSING:
            raise _down(url, found.get("error") or f"HTTP {response.status_code}")
        if not found["ok"]:
            raise _rejected(method, found)
        return found, response.headers

    def respond(self, url: str, message: Json) -> None:
        """Use a `response_url`. It is a secret in itself, so it takes no token."""
        self._post(url, _encoded(message), _JSON)

    def put_file(self, url: str, content: bytes) -> None:
        self._post(url, content, {"Content-Type": "application/octet-stream"})

    def _post(self, url: str, content: bytes, headers: dict[str, str]) -> None:
        with self._reaching(url) as client:
            response = client.post(url, content=content, headers=headers)
        if not response.is_success or _parsed(response).get("ok") is False:
            raise _down(url, f"HTTP {response.status_code}")

    def described(self, file: Json) -> Json:
        """A file that came with a message, with its name, size and address."""
        if file.get("file_access") == "check_file_info":  # all that a shared channel's event says
            file = self.call("files.info", file=file["id"])["file"]
        return file | {"name": file.get("name") or file["id"]}

    def download(self, file: Json) -> Iterator[bytes]:
        name, size = file["name"], file.get("size")
        url = file.get("url_private_download") or file.get("url_private") or ""
        too_large = UsageError(t("slack.too_large", name=name, limit=LARGEST_MB))
        if (size or 0) > LARGEST:
            raise too_large
        if not self.owns(url):
            raise UsageError(t("slack.not_hosted", name=name))
        headers = {"Authorization": f"Bearer {self.settings.bot_token.get_secret_value()}"}
        received = 0
        with self._reaching(url) as client, client.stream("GET", url, headers=headers) as response:
            if response.is_server_error or response.status_code == 429:
                raise _down(url, f"HTTP {response.status_code}")
            for chunk in response.iter_bytes() if response.is_success else ():
                if (received := received + len(chunk)) > LARGEST:
                    raise too_large
                yield chunk
        # To a token that may not read files, Slack gives its sign-in page, with status 200.
        is_page = response.headers.get("Content-Type", "").startswith("text/html")
        if not response.is_success or (is_page and received != size):
            raise ServiceError(t("slack.no_download", name=name))

    def owns(self, url: str) -> bool:
        """Whether the token may go to this address."""
        slack = re.fullmatch(r"https://[a-z0-9.-]+\.slack\.com", _origin(url))
        return bool(slack) or _origin(url) == _origin(self.settings.api_url)

    @contextmanager
    def _reaching(self, url: str) -> Iterator[httpx.Client]:
        import httpx

        origin = _origin(url)
        if origin not in self._clients:
            self._clients[origin] = self.network.client(
                origin, timeout=httpx.Timeout(30, connect=10)
            )
        try:
            yield self._clients[origin]
        except httpx.HTTPError as error:
            raise self.unreachable(url, error) from None

    def unreachable(self, url: str, error: BaseException) -> Undelivered:
        return Undelivered(self.network.explain(error, _origin(url), "[slack] api_url"))


_JSON = {"Content-Type": "application/json; charset=utf-8"}


def _origin(url: str) -> str:
    """All that an error may quote: the rest of an address may be a secret."""
    return "{}://{}".format(*urlsplit(url))


def _encoded(value: Json) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")  # half a surrogate pair


def _parsed(response: httpx.Response) -> Json:
    try:
        found = from_json(response.content)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _down(url: str, cause: str) -> Undelivered:
    return Undelivered(t("slack.down", host=urlsplit(url).hostname, cause=cause))


def _rejected(method: str, found: Json) -> Rejected:
    code = str(found.get("error"))
    if method == OPEN_SOCKET and code in (*_BAD_TOKEN, "missing_scope"):
        text = t("slack.bad_app_token", code=code)
    elif code in _BAD_TOKEN:
        text = t("slack.bad_bot_token", code=code)
    elif code == "missing_scope":
        text = t("slack.no_scope", scopes=found.get("needed") or f"({method})")
    else:
        text = t("slack.rejected", method=method, code=code)
    return Rejected(text, code)
