"""Where messages go and come from. A new platform is a package beside `slack/`, and a line here.

A package is imported only when the settings use one of its kinds of conversation. It has:

    channel(app, kind) -> Channel               sends messages; used by every command
    checks(app) -> Iterable[(name, function)]   for `doctor`: a few words, or a ServiceError

and, if it listens, either or both of these, for `serve`:

    connect(app, router) -> function            starts listening, and gives what stops it
    routes(app, router) -> list[Route]          for the one HTTP server
"""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType

from nodbot.app import App, ChannelMaker
from nodbot.people import SERVER, WEB
from nodbot.runtime.outbox import Channel

KINDS = {
    "slack": "slack",
    "wecom": "wecom",
    "wecom-webhook": "notify",
    "webhook": "notify",
    "email": "notify",
    WEB: "web.pages.transcript",
    SERVER: "laptop",
}


def _in_use(app: App, kind: str) -> bool:
    settings = app.settings
    return bool(getattr(settings, kind, None)) or any(
        c.kind == kind for c in settings.channels.values()
    )


def _package(kind: str) -> ModuleType:
    return importlib.import_module(f"nodbot_handlers.{KINDS[kind]}")


def configured(app: App) -> dict[str, ModuleType]:
    """Those that the settings ask for. The web chat is always there, and has nothing to check."""
    return {n: _package(kind) for kind, n in KINDS.items() if kind != WEB and _in_use(app, kind)}


def serving(app: App) -> bool:
    return app.store.held("bot", "serve")


def _channel(kind: str, app: App) -> Channel | None:
    return _package(kind).channel(app, kind) if _in_use(app, kind) else None


def make_app(
    config: Path | None,
    report: Callable[[str], None],
    own: Mapping[str, ChannelMaker] | None = None,
) -> App:
    """`own` are the channels of the surface that asks, such as the terminal."""
    return App(config, {**(own or {}), **{kind: partial(_channel, kind) for kind in KINDS}}, report)
