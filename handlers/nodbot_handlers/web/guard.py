"""Routes for people and their scripts. No code behind one runs for a stranger.

A route's code may raise `Rejection(status, text)` or any `NodbotError`, and the caller is told
the text: as JSON under /api/, and on a page elsewhere.
"""

import asyncio
import hmac
import secrets
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode
from weakref import WeakKeyDictionary

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from nodbot import log
from nodbot.app import App
from nodbot.errors import NodbotError, Refused, TooMany, UsageError, WorkflowError
from nodbot.i18n import speaking, t
from nodbot.people import Person
from nodbot.runtime.execution import in_thread
from nodbot_handlers import signing_in
from nodbot_handlers.spelling import FOR_API, spelt
from nodbot_handlers.web import strangers
from nodbot_handlers.web.hooks import THREADS, Rejection
from nodbot_handlers.web.pages.rendering import render
from nodbot_handlers.web.visits import Visit, with_body

__all__ = ["Guarded", "Rejection", "Visit"]

T = TypeVar("T")
_STATUS = {UsageError: 422, TooMany: 429, Refused: 403, WorkflowError: 409}
_FOR_PROGRAMS = ("/api/", "/mcp", "/metrics")
_COOKIES: WeakKeyDictionary[App, str] = WeakKeyDictionary()


class Door(Route):
    """What guarded routes share with the sign-in page: threads, the language, and errors."""

    def __init__(self, app: App, path: str, methods: Sequence[str]) -> None:
        super().__init__(path, self.answer, methods=list(methods))
        self.bot, self._threads = app, asyncio.Semaphore(THREADS)

    async def respond(self, request: Request) -> Response:
        raise NotImplementedError

    async def answer(self, request: Request) -> Response:
        with speaking(self.bot.settings.language):
            try:
                return await self.respond(request)
            except ClientDisconnect:
                return Response(status_code=400)
            except NodbotError as error:
                status, text = _status(error), self.bot.masker.text(str(error))
            except Exception:
                log.get().exception("unexpected error", path=self.path)
                status, text = 500, t("web.crashed")
            response = await self.off_loop(partial(self._error, request, status, text))
        if status in (408, 413):
            response.headers["Connection"] = "close"  # spares us whatever is left of the body
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _error(self, request: Request, status: int, text: str) -> Response:
        if request.scope["path"].startswith(_FOR_PROGRAMS):
            return JSONResponse({"error": spelt(text, own=FOR_API)}, status)
        visit = getattr(request.state, "visit", None)
        return render(self.bot, visit, "error.html", status, text=text)

    async def off_loop(self, work: Callable[[], T]) -> T:
        async with self._threads:
            return await asyncio.shield(asyncio.wrap_future(in_thread(work)))

    async def holder(self, request: Request, token: str) -> Person | None:
        guesses: strangers.Guesses = request.app.state.guesses
        check = partial(self.off_loop, partial(signing_in.holder, self.bot, token))
        return await guesses.attempt(request.client.host if request.client else "", token, check)

    async def screen(self, request: Request, *, by_token: bool = False) -> None:
        settings = (await self.off_loop(self.bot.setup)).settings.web
        strangers.check_host(settings, request.headers, by_token=by_token)
        if request.method not in ("GET", "HEAD"):
            strangers.check_origin(settings, request.headers)


class Guarded(Door):
    """`handle` runs in a thread. A GET must change nothing: it is not checked for forgery.

    A stream of server-sent events is ended when the server stops, or its reader is signed out.
    """

    def __init__(
        self,
        app: App,
        path: str,
        handle: Callable[[Visit], Response],
        methods: Sequence[str] = ("GET",),
    ) -> None:
        super().__init__(app, path, methods)
        self._handle = handle

    async def respond(self, request: Request) -> Response:
        token = bearer(request)
        await self.screen(request, by_token=bool(token))
        if not (visit := await self._admit(request, token)):
            return _turn_away(request, token)
        request.state.visit = visit
        with ExitStack() as files:
            if visit.method != "GET":
                visit = await with_body(visit, request, files)
                _check_csrf(visit)
            response = await self.off_loop(partial(self._handle, visit))
        if isinstance(response, StreamingResponse) and response.media_type == "text/event-stream":
            response.headers["X-Accel-Buffering"] = "no"
            response.body_iterator = _while_welcome(
                response.body_iterator,
                request.app.state.stopping,
                partial(self._admit, request, token),
            )
        return response

    async def _admit(self, request: Request, token: str) -> Visit | None:
        if token:
            person, csrf = await self.holder(request, token), ""
        else:
            session = request.cookies.get(cookie_name(self.bot), "")
            person = await self.off_loop(partial(signing_in.signed_in, self.bot, session))
            csrf = signing_in.csrf(session) if person else ""
        if person is None:
            return None
        return Visit(
            person,
            "GET" if request.method == "HEAD" else request.method,
            request.scope["path"],
            request.path_params,
            request.query_params,
            request.headers,
            csrf,
            by_token=bool(token),
        )


def cookie_name(app: App) -> str:
    """Browsers share cookies between a host's ports, so each bot has a name of its own for it."""
    if app not in _COOKIES:
        memory, key = app.store.memory, "nodbot:web:cookie"
        _COOKIES[app] = memory.get(key) or memory.update(
            key, lambda name: name or f"nodbot-{secrets.token_hex(4)}"
        )
    return _COOKIES[app]


def unrouted(app: App) -> Callable[[Request, Any], Awaitable[Response]]:
    """Answers for a path or a method that no route takes."""

    def refuse(status: int, visit: Visit) -> Response:
        wrong_method = t("web.wrong_method", method=visit.method)
        raise Rejection(status, wrong_method if status == 405 else t("web.not_found"))

    refusals = {status: Guarded(app, "/", partial(refuse, status)) for status in (404, 405)}

    async def answer(request: Request, error: HTTPException) -> Response:
        if request.scope["path"].startswith(("/hooks/", "/slack/", "/static/", "/favicon.ico")):
            return Response(error.detail, error.status_code, error.headers, "text/plain")
        response = await refusals[error.status_code].answer(request)
        response.headers.update(error.headers or {})
        return response

    return answer


def bearer(request: Request) -> str:
    """Any other scheme is left alone: it may be a proxy's own sign-in."""
    scheme, _, token = request.headers.get("authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _turn_away(request: Request, token: str) -> Response:
    path, headers = request.scope["path"], request.headers
    if token:
        raise Rejection(401, t("web.wrong_token"))
    if path.startswith(_FOR_PROGRAMS):
        raise Rejection(401, t("web.needs_token"))
    if "x-csrf-token" in headers or headers.get("accept") == "text/event-stream":
        raise Rejection(401, t("web.signed_out"))  # a script would take the page for success
    back = f"{path}?{request.query_params}".removesuffix("?") if request.method == "GET" else "/"
    return RedirectResponse("/login" + f"?{urlencode({'next': back})}" * (back != "/"), 303)


def _check_csrf(visit: Visit) -> None:
    given = visit.headers.get("x-csrf-token") or visit.form.get("csrf", "")
    if not (visit.by_token or hmac.compare_digest(given.encode(), visit.csrf.encode())):
        raise Rejection(403, t("web.stale_form"))


def _status(error: NodbotError) -> int:
    if isinstance(error, Rejection):
        return error.status
    return next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 503)


async def _while_welcome(
    events: AsyncIterable[T], stopping: asyncio.Event, admit: Callable[[], Awaitable[object]]
) -> AsyncIterator[T]:
    source, stop = aiter(events), asyncio.ensure_future(stopping.wait())
    coming: asyncio.Future[Any] = stop
    try:
        while True:
            coming = asyncio.ensure_future(anext(source, None))
            await asyncio.wait([coming, stop], return_when=asyncio.FIRST_COMPLETED)
            if stop.done() or (event := coming.result()) is None or not await admit():
                return
            yield event
    finally:
        stop.cancel()
        coming.cancel()
