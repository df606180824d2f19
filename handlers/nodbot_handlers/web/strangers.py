"""Defences against other sites in a person's browser, and against whoever guesses at tokens."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from nodbot import log
from nodbot.i18n import t
from nodbot.people import Person
from nodbot.settings.web import WebSettings, is_loopback
from nodbot_handlers.signing_in import STRONG
from nodbot_handlers.web.hooks import Rejection

FREE_GUESSES, PAUSE, FORGET = 10, 0.5, 60.0
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+?)\.?(?::\d{1,5})?", re.ASCII)


def check_host(settings: WebSettings, headers: Mapping[str, str], *, by_token: bool) -> None:
    """Another site can point its own name at this server, but it cannot do so with a number.

    A server that is open to the network has names that we cannot know, such as a container's.
    A caller that brings a token may use those.
    """
    match = _HOST.fullmatch(headers.get("host", "").lower())
    name = match[1].strip("[]") if match else ""
    known = {"localhost", settings.host.lower(), settings.url and _site(settings.url)[1]}
    if not ((name and name in known) or _is_number(name)) and (
        not by_token or is_loopback(settings.host)
    ):
        raise Rejection(403, t("web.unknown_host"))


def check_origin(settings: WebSettings, headers: Mapping[str, str]) -> None:
    """Browsers name the page that a request came from. Other clients have no page."""
    if (origin := headers.get("origin")) is None:
        ours = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    else:
        ours = origin.lower().partition("://")[2] == headers.get("host", "?").lower() or (
            settings.url is not None and _site(origin) == _site(settings.url)
        )
    if not ours:
        raise Rejection(403, t("web.other_site"))


def _site(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        name = (parts.hostname or "").encode("idna").decode()
        return parts.scheme, name, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return "", "", 0


def _is_number(name: str) -> bool:
    try:
        return bool(ip_address(name))
    except ValueError:
        return False


class Guesses:
    """After a few wrong tokens from one address, its short ones are tried slowly, in turn.

    A right one waits too, or the wait would tell the guesser all that they need. A long token
    cannot be guessed and never waits, so behind a proxy no stranger can hold up its owner.
    """

    def __init__(self) -> None:
        self._wrong: dict[str, tuple[int, float]] = {}  # oldest first
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def attempt(
        self, address: str, token: str, check: Callable[[], Awaitable[Person | None]]
    ) -> Person | None:
        if len(token) >= STRONG:
            return self._noted(address, await check())
        async with self._turns.setdefault(address, asyncio.Lock()):
            if self._count(address) >= FREE_GUESSES:
                await asyncio.sleep(PAUSE)
            return self._noted(address, await check())

    def _count(self, address: str) -> int:
        now = time.monotonic()
        while self._wrong and now - self._wrong[oldest := next(iter(self._wrong))][1] > FORGET:
            del self._wrong[oldest]
        return self._wrong.get(address, (0, now))[0]

    def _noted(self, address: str, person: Person | None) -> Person | None:
        if person is None:
            count = self._count(address) + 1
            self._wrong.pop(address, None)
            self._wrong[address] = (count, time.monotonic())
            if count == FREE_GUESSES:
                log.get().warning(t("web.guessing"), address=address)
        return person
