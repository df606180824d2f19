"""Starlette on uvicorn, in a thread. What it serves is a plain list of routes."""

import asyncio
import errno
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nodbot import forks
from nodbot.errors import ServiceError
from nodbot.i18n import phrase, t
from nodbot.settings.web import WebSettings
from nodbot_handlers.web.hooks import Hook
from nodbot_handlers.web.strangers import Guesses

GRACE = 10  # for requests that are under way at a stop
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",  # under "no-referrer", forms send "Origin: null"
    "Cache-Control": "no-store",
}
_ON_THIS_MACHINE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Server:
    """It listens from the moment that it is made, and answers until `stop`.

    If the usual port is taken, and neither the settings nor a caller rely on it, it takes another.
    """

    def __init__(
        self,
        settings: WebSettings,
        routes: Sequence[BaseRoute],
        unrouted: Callable[[Request, Any], Awaitable[Response]] | None = None,
        *,
        called: bool = False,
    ) -> None:
        self._routes = routes
        application = Starlette(
            routes=[Route("/healthz", _healthy), *routes],
            exception_handlers={404: unrouted, 405: unrouted} if unrouted else {},
        )
        application.state.stopping, application.state.guesses = asyncio.Event(), Guesses()
        application.router.redirect_slashes = False  # behind a proxy it would name the wrong host
        config = uvicorn.Config(
            _with_headers(application),
            interface="asgi3",
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=GRACE,
        )
        config.load()
        logging.getLogger("uvicorn.access").disabled = True  # a query may hold a token
        relied_on = called or {"port", "url"} & settings.model_fields_set
        listener = _listen(settings.host.strip("[]"), settings.port, or_any=not relied_on)
        self._fd = listener.fileno()
        forks.withheld.add(self._fd)
        host, self.port = listener.getsockname()[:2]
        self.address = f"http://{_joined(_ON_THIS_MACHINE.get(host, host), self.port)}"
        self._server = _Uvicorn(config, application.state.stopping)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="web", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Take no more requests, and finish those that were taken."""
        while self._thread.is_alive() and not self._server.started:
            self._thread.join(0.01)  # stopped any sooner, uvicorn would leave the port open
        if not self._server.should_exit:
            forks.withheld.discard(self._fd)
        self._server.should_exit = True
        self._thread.join(GRACE + 2)
        for route in self._routes:
            if isinstance(route, Hook):
                route.finish()


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stopping: asyncio.Event) -> None:
        super().__init__(config)
        self._stopping = stopping

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()  # or it would wait for streams that never end
        await super().shutdown(sockets)


def _with_headers(application: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await application(scope, receive, sending)

    return serve


async def _healthy(_: object) -> PlainTextResponse:
    return PlainTextResponse("ok\n")


def _listen(host: str, port: int, *, or_any: bool = False) -> socket.socket:
    """Left to uvicorn, a port in use would end its thread and tell nobody."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded
        address = _joined(host, port)
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            if or_any:
                return _listen(host, 0)
            raise ServiceError(t("web.port_in_use", address=address)) from None
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ServiceError(t("web.cannot_listen", address=address, reason=phrase(reason))) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
