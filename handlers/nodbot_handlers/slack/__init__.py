"""Slack, by socket or by HTTP. Only `serve` imports Bolt, so other commands start quickly."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from nodbot.app import App
from nodbot.network import Network
from nodbot_handlers.router import Router
from nodbot_handlers.slack.api import Api
from nodbot_handlers.slack.install import by_http, check, manifest
from nodbot_handlers.slack.sending import SlackChannel

if TYPE_CHECKING:
    from starlette.routing import Route

__all__ = ["channel", "checks", "connect", "manifest", "routes"]


def channel(app: App, kind: str) -> SlackChannel:
    assert app.settings.slack is not None
    api = Api(app.settings.slack, Network(app.settings.network), app.note)
    return SlackChannel(app, api)


def checks(app: App) -> list[tuple[str, Callable[[], str]]]:
    return [("slack", lambda: check(app))]


def connect(app: App, router: Router) -> Callable[[], None]:
    """Returns once Slack has been reached, however long that takes. A bad token raises."""
    from nodbot_handlers.slack.listening import listen

    return listen(app, router, _sending(app))


def routes(app: App, router: Router) -> "list[Route]":
    if not by_http(app):
        return []
    from nodbot_handlers.slack.hook import hook

    return [hook(app, router, _sending(app))]


def _sending(app: App) -> SlackChannel:
    sending = app.channel("slack")
    assert isinstance(sending, SlackChannel)
    return sending
