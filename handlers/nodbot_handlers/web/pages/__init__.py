"""The web pages: Chat, Inbox, Runs, Overview and Quality.

Every command may import this for `channel`, so Starlette and Jinja are loaded only when used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from nodbot.app import App
from nodbot.runtime.outbox import Channel
from nodbot_handlers.router import Router
from nodbot_handlers.web.pages.transcript import WebChannel

if TYPE_CHECKING:
    from starlette.responses import Response
    from starlette.routing import BaseRoute

    from nodbot_handlers.web.visits import Visit


def channel(app: App, kind: str) -> Channel:
    return WebChannel(app)


def checks(app: App) -> Iterable[tuple[str, Callable[[], str]]]:
    return ()


def routes(app: App, router: Router) -> list[BaseRoute]:
    from nodbot_handlers.web.pages import site

    return site.routes(app, router)


def render(app: App, visit: Visit | None, template: str, /, **values: Any) -> Response:
    """A template from `data/web`. `status_code` among the values is the response's."""
    from nodbot_handlers.web.pages import rendering

    return rendering.render(app, visit, template, **values)


def error_page(app: App, visit: Visit | None, status: int, text: str) -> Response:
    return render(app, visit, "error.html", status_code=status, text=text)
