"""WeCom, through the AI robot (`robot/`), a self-built app (`app/`), or both.

Both are the one kind of conversation, whose `thread` names the mode that someone typed in.
`transport.py` says what a mode provides. It is imported only if the settings have its table.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import TYPE_CHECKING

from nodbot.app import App
from nodbot.errors import SettingsError
from nodbot.i18n import t

if TYPE_CHECKING:
    from starlette.routing import Route

    from nodbot_handlers.router import Router
    from nodbot_handlers.wecom.inbox import Inbox
    from nodbot_handlers.wecom.sending import WeComChannel

MODES = ("robot", "app")


def channel(app: App, kind: str) -> WeComChannel:
    from nodbot_handlers.wecom.sending import WeComChannel

    return WeComChannel(app, {name: mode.transport(app) for name, mode in _modes(app).items()})


def checks(app: App) -> list[tuple[str, Callable[[], str]]]:
    return [check for mode in _modes(app).values() for check in mode.checks(app)]


def connect(app: App, router: Router) -> Callable[[], None]:
    """Returns within moments, whether or not WeCom can be reached. A bad secret raises."""
    inbox = _inbox(app, router)
    with ExitStack() as stack:
        stack.callback(inbox.finish)
        for mode in _modes(app).values():
            if hasattr(mode, "connect"):
                stack.callback(mode.connect(app, inbox))
        return stack.pop_all().close


def routes(app: App, router: Router) -> list[Route]:
    modes = [mode for mode in _modes(app).values() if hasattr(mode, "routes")]
    return [route for mode in modes for route in mode.routes(app, _inbox(app, router))]


def _modes(app: App) -> dict[str, ModuleType]:
    names = [name for name in MODES if getattr(app.settings.wecom, name, None)]
    if not names:
        raise SettingsError(t("settings.wecom_needs"))
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}


def _inbox(app: App, router: Router) -> Inbox:
    """One for both modes, whichever of `connect` and `routes` asks first."""
    from nodbot_handlers.wecom.inbox import Inbox
    from nodbot_handlers.wecom.sending import WeComChannel

    sending = app.channel("wecom")
    assert isinstance(sending, WeComChannel)
    sending.inbox = sending.inbox or Inbox(app, router, sending)
    return sending.inbox
