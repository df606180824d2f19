"""Starlette on uvicorn, in a thread. What it serves is a plain list of routes."""

import errno
import logging
import socket
import threading
from collections.abc import Sequence

import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import BaseRoute, Route

from nodbot.errors import ServiceError
from nodbot.i18n import phrase, t
from nodbot.settings.web import WebSettings
from nodbot_handlers.web.hooks import Hook

GRACE = 10  # for requests that are under way at a stop


class Server:
    """It listens from the moment that it is made, and answers until `stop`."""

    def __init__(self, settings: WebSettings, routes: Sequence[BaseRoute]) -> None:
        self._routes = routes
        application = Starlette(routes=[Route("/healthz", _healthy), *routes])
        application.router.redirect_slashes = False  # behind a proxy it would name the wrong host
        config = uvicorn.Config(
            application,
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
        listener = _listen(settings)
        self.address = f"http://{_joined(*listener.getsockname()[:2])}"
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="web", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Take no more requests, and finish those that were taken."""
        while self._thread.is_alive() and not self._server.started:
            self._thread.join(0.01)  # stopped any sooner, uvicorn would leave the port open
        self._server.should_exit = True
        self._thread.join(GRACE + 2)
        for route in self._routes:
            if isinstance(route, Hook):
                route.finish()


async def _healthy(_: object) -> PlainTextResponse:
    return PlainTextResponse("ok\n")


def _listen(settings: WebSettings) -> socket.socket:
    """Left to uvicorn, a port in use would end its thread and tell nobody."""
    host, port = settings.host.strip("[]"), settings.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded
        address = _joined(host, port)
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ServiceError(t("web.port_in_use", address=address)) from None
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ServiceError(t("web.cannot_listen", address=address, reason=phrase(reason))) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
