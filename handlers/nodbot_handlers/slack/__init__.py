"""Slack, in Socket Mode. Only `connect` imports Bolt, so commands in a terminal start quickly."""

from collections.abc import Callable

from nodbot.app import App
from nodbot.network import Network
from nodbot_handlers.router import Router
from nodbot_handlers.slack.api import Api
from nodbot_handlers.slack.install import check, manifest
from nodbot_handlers.slack.sending import SlackChannel

__all__ = ["channel", "checks", "connect", "manifest"]


def channel(app: App, kind: str) -> SlackChannel:
    assert app.settings.slack is not None
    api = Api(app.settings.slack, Network(app.settings.network))
    return SlackChannel(api, lambda text: app.masker.text(text), app.report)


def checks(app: App) -> list[tuple[str, Callable[[], str]]]:
    return [("slack", lambda: check(app))]


def connect(app: App, router: Router) -> Callable[[], None]:
    """Returns once Slack has been reached, however long that takes. A bad token raises."""
    from nodbot_handlers.slack.listening import listen

    sending = app.channel("slack")
    assert isinstance(sending, SlackChannel)
    return listen(app, router, sending)
