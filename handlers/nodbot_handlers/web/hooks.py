"""Routes that a platform calls, and all their guards. Anyone at all may be calling.

A hook's handler checks the signature and the time with `verify`, before it believes anything else,
and does its work through `once`. What is too old for `once` to remember, `verify` refuses.
"""

import asyncio
import hmac
import re
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from nodbot import log
from nodbot.app import App
from nodbot.errors import NodbotError
from nodbot.i18n import speaking, t
from nodbot.runtime.execution import in_thread
from nodbot_handlers.outgoing import digest

LARGEST = 2**20
READ_WITHIN = 5.0
FRESH = 300  # seconds, either side of now
REMEMBER = 3600.0
THREADS = 32  # for each hook, so that a slow platform holds up no other
QUIET = 60.0


class Rejection(NodbotError):
    """Whoever calls a hook learns only the status, and the reason is for the log."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Delivery:
    method: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes


class Hook(Route):
    """`handle` runs in a thread. `finish` is called once the server has stopped."""

    def __init__(
        self,
        app: App,
        path: str,
        handle: Callable[[Delivery], Response],
        finish: Callable[[], None] = lambda: None,
        methods: Sequence[str] = ("POST",),
    ) -> None:
        super().__init__(path, self._answer, methods=list(methods))
        self._bot, self._handle, self.finish = app, handle, finish
        self._threads = asyncio.Semaphore(THREADS)
        self._said: dict[str, float] = {}

    async def _answer(self, request: Request) -> Response:
        with speaking(self._bot.settings.language):
            try:
                body = await read(request)
                delivery = Delivery(request.method, request.query_params, request.headers, body)
                async with self._threads:
                    work = in_thread(lambda: self._handle(delivery))
                    return await asyncio.shield(asyncio.wrap_future(work))
            except ClientDisconnect:
                status = 400
            except NodbotError as error:
                self._report(str(error))
                status = error.status if isinstance(error, Rejection) else 503
        # Closing spares us whatever is left of the body.
        return PlainTextResponse(HTTPStatus(status).phrase, status, {"Connection": "close"})

    def _report(self, reason: str) -> None:
        """Each reason once a minute, so that nobody outside can fill the log."""
        now = time.monotonic()
        self._said = {said: at for said, at in self._said.items() if now - at < QUIET}
        if reason not in self._said:
            self._said[reason] = now
            log.get().warning(reason, path=self.path)


async def read(request: Request) -> bytes:
    return b"".join([chunk async for chunk in bounded(request, LARGEST >> 20, READ_WITHIN)])


async def bounded(
    request: Request, megabytes: int, seconds: float, spare: int = 0
) -> AsyncGenerator[bytes, None]:
    """The body. `spare` is room for the wrapping around a file of just that size."""
    left = (megabytes << 20) + spare
    too_large = Rejection(413, t("web.too_large", limit=megabytes))
    if int(request.headers.get("content-length", 0)) > left:
        raise too_large
    chunks, deadline = request.stream(), asyncio.get_running_loop().time() + seconds
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise Rejection(408, t("web.too_slow", seconds=f"{seconds:g}")) from None
        if chunk is None:
            return
        if (left := left - len(chunk)) < 0:
            raise too_large
        yield chunk


def verify(given: str, expected: str, timestamp: str, setting: str) -> None:
    """`expected` must cover `timestamp`. `setting` names the secret that it was made with."""
    if not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
        raise Rejection(401, t("web.bad_signature", setting=setting))
    if not re.fullmatch(r"[0-9]{1,12}", timestamp) or abs(time.time() - int(timestamp)) > FRESH:
        raise Rejection(401, t("web.stale", minutes=FRESH // 60))


def once(app: App, key: str, work: Callable[[], Response]) -> Response:
    """Does each delivery once, across restarts and servers.

    The mark is made after the work has succeeded, so the retry of what failed or was cut short is
    carried out. A copy that comes meanwhile waits: its 200 would tell the platform to stop trying.
    """
    store, mark = app.store, f"nodbot:hook:{key}"
    with store.lock("bot", f"hook-{digest(key)}"):
        if store.memory.get(mark):
            return Response()
        response = work()
        if response.status_code == 200:
            with suppress(NodbotError):  # the work is done, even if the disk is full
                store.memory.set(mark, True, REMEMBER)
        return response
