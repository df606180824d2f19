"""What the forges' REST APIs share: paging, retries of reads, limits, and what a failure means."""

from __future__ import annotations

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar
from urllib.parse import parse_qsl, urljoin, urlsplit

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.network import Network, retrying, shown, transient
from nodbot.tools.diffs import LARGEST
from nodbot.tools.forges.base import Busy, Rejected

if TYPE_CHECKING:
    import httpx

Json = Any
Query = Mapping[str, str | int]
P = ParamSpec("P")
R = TypeVar("R")
LONGEST_WAIT = 5  # seconds of a rate limit that a read sleeps through
MOST_PAGES = 1000
_PAGING = {"link", "x-next-page"}
_NEXT = re.compile(r'<([^<>]*)>\s*;\s*rel="?next\b')


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def said(self) -> str:
        """The forge's own reason for a refusal."""
        with suppress(ValueError, AttributeError):
            found = from_json(self.body)
            if reason := found.get("message") or found.get("error"):
                return " ".join(str(reason).split())[:300]
        return f"HTTP {self.status}"


class Declined(Rejected):
    """The forge said no. Catch it to give one request's statuses their own meaning."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply


class Missing(Declined):
    """404, which is also what a forge says of something that the token may not see."""


class Forbidden(Declined):
    """403."""


class Limited(Busy):
    """A rate limit."""


class Unsettled(Busy):
    """A merge request's diff is not ready, or a push came while it was being read."""


class TooLarge(ServiceError):
    pass


class _Broken(ServiceError):
    """It may or may not have been carried out."""


def understood(method: Callable[P, R]) -> Callable[P, R]:
    """JSON that lacks what the forge always sends came from something else."""

    @wraps(method)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ServiceError(t("forge.strange")) from error

    return checked


def moment(text: str | None) -> datetime:
    """Now, if the forge gave no time."""
    return datetime.fromisoformat(text).astimezone(UTC) if text else datetime.now(UTC)


def steadily(read: Callable[[], R]) -> R:
    """Reads again, from the start, for as long as it is `Unsettled`."""
    for attempt in retrying(lambda error: isinstance(error, Unsettled), attempts=8):
        with attempt:
            found = read()
    return found


class Api(ABC):
    """`url` is the forge's front page, and paths start at `root`, which ends with a slash."""

    def __init__(
        self, name: str, url: str, root: str, headers: Mapping[str, str], network: Network
    ) -> None:
        self.name, self.url, self.shown = name, url, shown(url)
        self._root, self._headers, self._network = root, headers, network
        self._client: httpx.Client | None = None

    @abstractmethod
    def limit(self, reply: Reply) -> bool | float:
        """Whether this refusal is a rate limit, or the seconds that it asks us to wait."""

    @abstractmethod
    def explain(self, reply: Reply) -> str | None:
        """The cause and the fix of a refusal such as 401, 403 or 404, in the forge's own terms."""

    def close(self) -> None:
        if self._client:
            self._client.close()

    def get(self, path: str, **query: str | int) -> Json:
        return from_json(self.read(path, query).body)

    def pages(self, path: str, *, inside: str = "", **query: str | int) -> Iterator[Json]:
        """Each item, a page at a time as they are used. `inside` is the key that holds a page."""
        asked: Query = {**query, "page": 1}
        reply = None
        for _ in range(MOST_PAGES):
            last, reply = reply, self.read(path, asked)
            if last and last.body == reply.body and not _PAGING & {*reply.headers}:
                return  # it knows no pages, and happened to have a page's worth
            found = from_json(reply.body)
            yield from (items := found[inside] if inside else found)
            if not (items and (following := _next_page(reply, asked, len(items)))):
                return
            if following == asked:
                break
            asked = following
        raise TooLarge(t("forge.endless", url=self.shown))

    def write(self, method: str, path: str, content: Json) -> Json:
        """Sent once: only the caller can find out whether an attempt got through."""
        body = json.dumps(content, ensure_ascii=False).encode(errors="replace")
        headers = {"Content-Type": "application/json"}
        reply = self._accepted(self._send(method, path, LARGEST, content=body, headers=headers))
        return from_json(reply.body or "null")

    def read(
        self,
        path: str,
        query: Query,
        *,
        headers: Mapping[str, str] | None = None,
        most: int = 3 * LARGEST,
    ) -> Reply:
        """A 2xx, or the 304 that `headers` asked for. An outage that outlasts it is `Busy`."""
        options = {"params": query, "headers": headers}
        try:
            for attempt in retrying(_worth_another_try):
                with attempt:
                    reply = self._send("GET", path, most, **options)
                    # A project that has moved redirects to its id.
                    if (moved := self._location(reply)).startswith(shown(self._root)):
                        path = moved.removeprefix(shown(self._root))
                        reply = self._send("GET", path, most, **options)
                    if not (reply.status == 304 and headers):
                        self._accepted(reply)
        except _Broken as error:
            raise Busy(str(error)) from None
        return reply

    def _location(self, reply: Reply) -> str:
        if 300 <= reply.status < 400 and "location" in reply.headers:
            with suppress(ValueError):
                return shown(urljoin(self._root, reply.headers["location"]))
        return ""

    def _send(self, method: str, path: str, most: int, **options: Any) -> Reply:
        import httpx

        self._client = self._client or self._network.client(self._root, headers=self._headers)
        try:
            with self._client.stream(method, path, **options) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > most:
                        raise TooLarge(t("forge.too_large", url=self.shown, limit=most >> 20))
                return Reply(response.status_code, response.headers, bytes(body))
        except httpx.HTTPError as error:
            why = self._network.explain(error, self.url, f"[forges.{self.name}] url")
            if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
                raise _Broken(why) from None
            # Nothing was sent. A server that is restarting refuses connections for a while.
            restarting = transient(error) or "refused" in str(error).lower()
            raise (Busy if restarting else Rejected)(why) from None

    def _accepted(self, reply: Reply) -> Reply:
        if 200 <= reply.status < 300:
            return reply
        url, status = self.shown, reply.status
        if status >= 500:
            raise _Broken(t("forge.down", url=url, status=status))
        if (wait := self.limit(reply)) is True:
            raise Limited(t("forge.limited", url=url, count=1))
        if wait is not False:
            wait = min(float(wait), 86_400.0)
            raise Limited(t("forge.limited", url=url, count=max(1, math.ceil(wait / 60))), wait)
        if place := self._location(reply):
            why = t("forge.redirected", url=url, place=place, name=self.name)
        else:
            why = self.explain(reply) or t("forge.refused", url=url, status=status, said=reply.said)
        raise {403: Forbidden, 404: Missing}.get(status, Declined)(why, reply)


def _worth_another_try(error: BaseException) -> bool | float:
    if isinstance(error, Busy) and error.wait is not None:
        return error.wait <= LONGEST_WAIT and max(error.wait, 0.1)
    return isinstance(error, Busy | _Broken)


def _next_page(reply: Reply, query: Query, count: int) -> Query | None:
    """Only a link's query is used: its host may be one that the token must not go to."""
    if link := _NEXT.search(reply.headers.get("link", "")):
        return {**query, **dict(parse_qsl(urlsplit(link[1]).query))}
    if "x-next-page" in reply.headers:
        more = bool(reply.headers["x-next-page"])
    else:  # with no header at all, a proxy may have dropped them
        more = "link" not in reply.headers and count == int(query["per_page"])
    return {**query, "page": int(query["page"]) + 1} if more else None
