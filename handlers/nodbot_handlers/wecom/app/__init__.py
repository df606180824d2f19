"""The self-built app. It sends through WeCom's HTTP API, and WeCom calls it at /hooks/wecom."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from nodbot.app import App
from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.network import Network
from nodbot_handlers.wecom.app.api import Api, Rejected, unreachable
from nodbot_handlers.wecom.app.sending import AppTransport

if TYPE_CHECKING:
    from starlette.routing import Route

    from nodbot_handlers.wecom.inbox import Inbox

PATH = "/hooks/wecom"
_UNKNOWN_MEMBER = (40003, 46004, 60011, 60111)


def transport(app: App) -> AppTransport:
    return AppTransport(app, _api(app))


def routes(app: App, inbox: Inbox) -> list[Route]:
    from nodbot_handlers.web.hooks import Hook
    from nodbot_handlers.wecom.app.callbacks import Callbacks

    sending = inbox.channel.transports["app"]
    assert isinstance(sending, AppTransport)
    return [Hook(app, PATH, Callbacks(app, inbox, sending).handle, methods=("GET", "POST"))]


def checks(app: App) -> list[tuple[str, Callable[[], str]]]:
    return [("wecom.app", lambda: _check(app))]


def _check(app: App) -> str:
    """It sends nothing, and a new token leaves a running bot's valid."""
    api, problems = _api(app), []
    agent = api.get("agent/get", agentid=api.settings.agent_id)
    if agent.get("close"):
        problems.append(t("wecomapp.disabled"))
    for table, user in _recipients(app).items():
        try:
            api.get("user/get", userid=user)
        except Rejected as error:
            problems.append(
                f"[{table}] {unreachable(user) if error.code in _UNKNOWN_MEMBER else error}"
            )
    if problems:
        raise ServiceError("\n".join(problems))
    return t("wecomapp.fine", name=agent.get("name"), path=PATH, port=app.settings.web.port)


def _recipients(app: App) -> dict[str, str]:
    """Whom the app would write to first. Beside a robot that is nobody, and the ids may be its."""
    settings = app.settings
    if settings.wecom and settings.wecom.robot:
        return {}
    people = {f"people.{name}": p.wecom[0] for name, p in settings.people.items() if p.wecom}
    return people | {
        f"channels.{n}": c.id for n, c in settings.channels.items() if c.kind == "wecom"
    }


def _api(app: App) -> Api:
    assert app.settings.wecom is not None and app.settings.wecom.app is not None
    return Api(app.settings.wecom.app, Network(app.settings.network), app.note)
