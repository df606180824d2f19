"""How each connection is doing, from what this process has seen. It asks nobody."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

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


_NOTED: WeakKeyDictionary[App, dict[str, Connection]] = WeakKeyDictionary()


def note(app: App, name: str, trouble: str = "") -> None:
    """A connection has just worked, or has had this trouble."""
    noted = _NOTED.setdefault(app, {})
    state: Literal["up", "down"] = "down" if trouble else "up"
    last = noted.get(name)
    since = last.since if last and last.state == state else app.engine.clock()
    noted[name] = Connection(name, state, app.masker.text(trouble), since)


def connections(app: App) -> list[Connection]:
    noted = _NOTED.get(app, {})
    return [noted.get(name) or Connection(name, "idle", t("web.unused")) for name in _names(app)]


def _names(app: App) -> Iterator[str]:
    settings = app.setup().settings
    yield from ["slack"] if settings.slack else []
    yield from (f"wecom.{m}" for m in ("robot", "app") if getattr(settings.wecom, m, None))
    for name, channel in settings.channels.items():
        if not isinstance(channel, ChatChannel):
            yield f"channels.{name}"
    yield from (f"forges.{name}" for name in settings.forges)
    yield from (f"models.{name}" for name in settings.models)
