"""The app's HTTP API. The secret and the token travel in the query, so no address is ever shown."""

from __future__ import annotations

import json
import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.network import Network, Note
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Undelivered
from nodbot.settings.platforms import AppSettings

if TYPE_CHECKING:
    import httpx

STALE_TOKEN = {40001, 40014, 42001}  # a call gives 40001 once the secret has been reset
PAUSES: dict[int | None, float | None] = {-1: None, 45009: 60.0, 45033: None}
NOBODY = 81013
REFUSAL_LASTS = 30.0  # WeCom blocks an app that asks for tokens too often
_BAD_SETTINGS = (40001, 40091, 40013, 40056, 301002, 60020)
LARGEST_IN = 20 * 2**20


class Rejected(Undelivered):
    """WeCom understood, and said no."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Unanswered(Undelivered):
    """The request may have been carried out."""


class Api:
    def __init__(
        self, settings: AppSettings, network: Network, note: Note = lambda *_: None
    ) -> None:
        self.settings, self._network, self._note = settings, network, note
        self._lock = threading.Lock()
        self._token: str | Rejected = ""
        self._until = 0.0

    def get(self, path: str, **query: Any) -> Json:
        return self._call("GET", path, query)

    def post(self, path: str, body: Json) -> Json:
        """Raises `Rejected`, or `Undelivered` while WeCom is down or busy."""
        body = {"agentid": self.settings.agent_id, **body}
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")  # it refuses \u
        headers = {"Content-Type": "application/json; charset=utf-8"}
        return self._call("POST", path, {}, content=content, headers=headers)

    def upload(self, kind: str, name: str, content: bytes) -> str:
        found = self._call("POST", "media/upload", {"type": kind}, files={"media": (name, content)})
        return str(found["media_id"])

    def download(self, media: str) -> bytes:
        return bytes(self._call("GET", "media/get", {"media_id": media})["content"])

    def _call(self, method: str, path: str, query: Json, **options: Any) -> Json:
        try:
            found = self._with_token(method, path, query, **options)
        except Undelivered as error:
            # A refusal of one message says nothing against the connection.
            one_only = isinstance(error, Rejected) and error.code not in _BAD_SETTINGS
            self._note("wecom.app", "" if one_only else str(error))
            raise
        self._note("wecom.app", "")
        return found

    def _with_token(self, method: str, path: str, query: Json, **options: Any) -> Json:
        token = self._current()
        try:
            return self._request(method, path, query | {"access_token": token}, **options)
        except Rejected as error:
            if error.code not in STALE_TOKEN:
                raise
        token = self._current(stale=token)
        return self._request(method, path, query | {"access_token": token}, **options)

    def _current(self, stale: str | None = None) -> str:
        """One fetch at a time: those who find the same token stale share the next one."""
        with self._lock:
            if self._token == stale or time.monotonic() >= self._until:
                secret = self.settings.secret.get_secret_value()
                query = {"corpid": self.settings.corp_id, "corpsecret": secret}
                try:
                    found = self._request("GET", "gettoken", query)
                    self._token, lasts = found["access_token"], found["expires_in"] * 0.95
                except Rejected as error:
                    self._token, lasts = error, REFUSAL_LASTS
                self._until = time.monotonic() + lasts
            if isinstance(self._token, Rejected):
                raise Rejected(str(self._token), self._token.code)
            return self._token

    def _request(self, method: str, path: str, query: Json, **options: Any) -> Json:
        content = bytearray()
        with (
            self._reaching() as client,
            client.stream(method, path, params=query, **options) as got,
        ):
            for chunk in got.iter_bytes():
                content += chunk
                if len(content) > LARGEST_IN:
                    raise ServiceError(t("wecomapp.too_large", limit=LARGEST_IN >> 20))
        if got.is_success and path == "media/get" and "content-disposition" in got.headers:
            return {"content": content}
        found = _parsed(content) if got.is_success else {}
        code = found.get("errcode")
        if code is None or code in PAUSES:
            cause = code or f"HTTP {got.status_code}"
            text = t("wecomapp.down", cause=cause)
            raise Undelivered(text, PAUSES.get(code))
        if code:
            raise Rejected(_explained(path, code, str(found.get("errmsg"))), code)
        return found

    @cached_property
    def _client(self) -> httpx.Client:
        import httpx

        logging.getLogger("httpx").setLevel(logging.WARNING)  # its notes quote each address
        return self._network.client(self.settings.url, timeout=httpx.Timeout(30, connect=10))

    @contextmanager
    def _reaching(self) -> Iterator[httpx.Client]:
        import httpx

        try:
            yield self._client
        except httpx.HTTPError as error:
            text = self._network.explain(error, self.settings.url, "[wecom.app] url")
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            raise (Undelivered if unsent else Unanswered)(text) from None


def unreachable(user: str) -> Rejected:
    text = t("wecomapp.nobody", user=user)
    return Rejected(text, NOBODY)


def _parsed(content: bytearray) -> Json:
    try:
        found = from_json(content)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _explained(path: str, code: int, message: str) -> str:
    """WeCom's own message is left out, since it may quote the request."""
    if code in (40001, 40091):
        return t("wecomapp.bad_secret", code=code)
    if code == 40013:
        return t("wecomapp.bad_corp")
    if code in (40056, 301002):
        return t("wecomapp.bad_agent", code=code)
    if code == 60020:
        found = re.search(r"from ip: ([0-9a-f.:]+)", message)
        return t("wecomapp.untrusted", address=found[1] if found else "?")
    if code == 43012:
        return t("wecomapp.no_callback")
    return t("wecomapp.rejected", path=path, code=code)
