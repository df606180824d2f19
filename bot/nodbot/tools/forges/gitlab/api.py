"""GitLab's REST API: paging, retries of reads, and what each refusal means."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar
from urllib.parse import urljoin

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.network import Network, retry_after, retrying, shown, transient
from nodbot.settings.repos import ForgeSettings
from nodbot.tools.diffs import LARGEST
from nodbot.tools.forges.base import Busy, Rejected

if TYPE_CHECKING:
    import httpx

Json = Any
P = ParamSpec("P")
R = TypeVar("R")
LONGEST_WAIT = 60


class Missing(Rejected):
    """404, which is also what GitLab says of something that the token may not see."""


class Forbidden(Rejected):
    pass


class TooLarge(ServiceError):
    pass


class _Limited(Busy):
    def __init__(self, message: str, wait: float | None) -> None:
        super().__init__(message)
        self.wait = None if wait is None else float(min(wait, LONGEST_WAIT))


class _Broken(ServiceError):
    """It may or may not have been carried out."""


class _Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def understood(method: Callable[P, R]) -> Callable[P, R]:
    """JSON that lacks what GitLab always sends came from something else."""

    @wraps(method)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise ServiceError(t("gitlab.strange")) from error

    return checked


class Api:
    def __init__(self, name: str, settings: ForgeSettings, network: Network) -> None:
        self.url = settings.url.removesuffix("/api/v4")
        self.shown, self._root = shown(self.url), f"{self.url}/api/v4/"
        self._name, self._token, self._network = name, settings.token, network
        self._client: httpx.Client | None = None

    def close(self) -> None:
        if self._client:
            self._client.close()

    def get(self, path: str, **query: str | int) -> Json:
        return json.loads(self._read(path, query).body)

    def download(self, path: str, **query: str | int) -> bytes:
        return self._read(path, query, LARGEST).body

    def pages(self, path: str, **query: str | int) -> Iterator[Json]:
        """Counts the pages itself: a `Link` may name a host that the token must not go to."""
        page = 1
        while True:
            reply = self._read(path, {**query, "page": page})
            yield from (items := json.loads(reply.body))
            if "x-next-page" in reply.headers:
                more = bool(reply.headers["x-next-page"])
            elif "link" in reply.headers:
                more = 'rel="next"' in reply.headers["link"]
            else:  # a proxy has dropped the headers
                more = len(items) == query["per_page"]
            if not (more and items):
                return
            page += 1

    def write(self, method: str, path: str, content: Json) -> Json:
        """Sent once: only the caller can find out whether an attempt got through."""
        try:
            return json.loads(self._accepted(self._send(method, path, LARGEST, json=content)).body)
        except _Limited as error:
            time.sleep(error.wait or 0)  # so that the caller's next attempt is not too early
            raise

    def _read(self, path: str, query: Mapping[str, str | int], most: int = 3 * LARGEST) -> _Reply:
        for attempt in retrying(_worth_another_try):
            with attempt:
                reply = self._send("GET", path, most, params=query)
                # A project that has moved redirects to its id.
                if (moved := self._location(reply)).startswith(shown(self._root)):
                    path = moved.removeprefix(shown(self._root))
                    reply = self._send("GET", path, most, params=query)
                self._accepted(reply)
        return reply

    def _location(self, reply: _Reply) -> str:
        if 300 <= reply.status < 400:
            with suppress(ValueError):
                return shown(urljoin(self._root, reply.headers.get("location", "")))
        return ""

    def _send(self, method: str, path: str, most: int, **options: Any) -> _Reply:
        import httpx

        headers = {"PRIVATE-TOKEN": self._token.get_secret_value()}
        self._client = self._client or self._network.client(self._root, headers=headers)
        try:
            with self._client.stream(method, path, **options) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > most:
                        raise TooLarge(t("gitlab.too_large", limit=most >> 20))
                return _Reply(response.status_code, response.headers, bytes(body))
        except httpx.HTTPError as error:
            why = self._network.explain(error, self.url, f"[forges.{self._name}] url")
            if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
                raise _Broken(why) from None
            # Nothing was sent. A server that is restarting refuses connections for a while.
            restarting = transient(error) or "refused" in str(error).lower()
            raise (Busy if restarting else Rejected)(why) from None

    def _accepted(self, reply: _Reply) -> _Reply:
        if 200 <= reply.status < 300:
            return reply
        names = {
            "name": self._name,
            "url": self.shown,
            "status": reply.status,
            "said": _said(reply),
        }
        if reply.status >= 500:
            raise _Broken(t("gitlab.down", **names))
        if reply.status == 429:
            raise _Limited(t("gitlab.limited", **names), _wait(reply))
        if reply.status == 401:
            raise Rejected(t("gitlab.bad_token", **names))
        if reply.status == 403 and b"insufficient_scope" in reply.body:
            raise Forbidden(t("gitlab.scope", **names))
        if reply.status == 403:
            raise Forbidden(t("gitlab.forbidden", **names))
        if reply.status == 404:
            raise Missing(t("gitlab.not_found", **names))
        if place := self._location(reply):
            raise Rejected(t("gitlab.redirected", place=place, **names))
        raise Rejected(t("gitlab.refused", **names))


def _worth_another_try(error: BaseException) -> bool | float:
    if isinstance(error, _Limited) and error.wait is not None:
        return error.wait
    return isinstance(error, Busy | _Broken)


def _wait(reply: _Reply) -> float | None:
    if (wait := retry_after(reply.headers)) is not None:
        return wait
    reset = reply.headers.get("ratelimit-reset", "")
    return max(0, int(reset) - time.time()) if reset.isdecimal() else None


def _said(reply: _Reply) -> str:
    with suppress(ValueError, AttributeError):
        found = json.loads(reply.body)
        return str(found.get("message") or found.get("error"))[:300]
    return f"HTTP {reply.status}"
