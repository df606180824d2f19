"""The chat platforms. A new one is a package beside `slack/`, and a line here.

Each package has three functions, and is imported only when its settings are present:

    channel(app) -> Channel                    sends messages; used by every command
    connect(app, router) -> Callable[[], None] listens, for `serve`; gives what stops it
    check(app) -> str                          for `doctor`; raises ServiceError, naming the fix
"""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType

from nodbot.app import App, ChannelMaker
from nodbot.runtime.outbox import Channel

KINDS = ("slack",)


def configured(app: App) -> dict[str, ModuleType]:
    return {
        kind: importlib.import_module(f"nodbot_handlers.{kind}")
        for kind in KINDS
        if getattr(app.settings, kind)
    }


def _channel(kind: str, app: App) -> Channel | None:
    platform = configured(app).get(kind)
    return platform.channel(app) if platform else None


def make_app(
    config: Path | None,
    report: Callable[[str], None],
    own: Mapping[str, ChannelMaker] | None = None,
) -> App:
    """`own` are the channels of the surface that asks, such as the terminal."""
    return App(config, {**(own or {}), **{kind: partial(_channel, kind) for kind in KINDS}}, report)
