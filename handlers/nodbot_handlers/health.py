"""How each connection is doing, from what this process has seen. It asks nobody."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from nodbot.app import App
from nodbot.i18n import t
from nodbot.settings.platforms import ChatChannel


@dataclass(frozen=True)
class Connection:
    """`name` is its table in the settings. One is "idle" until it is used, and has no `since`."""

    name: str
    state: Literal["up", "down", "idle"]
    detail: str = ""
    since: float | None = None


def connections(app: App) -> list[Connection]:
    return [_connection(app, name) for name in _names(app)]


def _connection(app: App, name: str) -> Connection:
    parts = [app.noted[part] for part in (f"{name} socket", name) if part in app.noted]
    for trouble, since in parts:
        if trouble:
            return Connection(name, "down", app.masker.text(trouble), since)
    if parts:
        return Connection(name, "up", since=max(since for _, since in parts))
    return Connection(name, "idle", t("web.unused"))


def _names(app: App) -> Iterator[str]:
    settings = app.setup().settings
    yield from (name for name in ("cluster", "slack") if getattr(settings, name))
    yield from (f"wecom.{m}" for m in ("robot", "app") if getattr(settings.wecom, m, None))
    for name, channel in settings.channels.items():
        if not isinstance(channel, ChatChannel):
            yield f"channels.{name}"
    yield from (f"forges.{name}" for name in settings.forges)
    yield from (f"services.{name}" for name in settings.services)
    yield from (f"models.{name}" for name in settings.models)
