"""Channels that only speak: a signed JSON webhook, email, and WeCom's group webhook."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nodbot.app import App
from nodbot.settings.platforms import ChatChannel
from nodbot_handlers.notify.notices import Notifier

__all__ = ["channel", "checks"]


def channel(app: App, kind: str) -> Notifier[Any]:
    if kind == "email":
        from nodbot_handlers.notify.smtp import Mailer

        return Mailer(app)
    if kind == "webhook":
        from nodbot_handlers.notify.webhook import SignedWebhook

        return SignedWebhook(app)
    from nodbot_handlers.notify.group import WeComGroup

    return WeComGroup(app)


def checks(app: App) -> list[tuple[str, Callable[[], str]]]:
    return [
        (f"channels.{name}", partial(channel(app, settings.kind).check, name, settings))
        for name, settings in app.settings.channels.items()
        if not isinstance(settings, ChatChannel)
    ]
