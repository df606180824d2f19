"""Jinja, and what every page is given."""

import hashlib
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from nodbot.app import App
from nodbot.bundled import DATA
from nodbot.cards import linked
from nodbot.errors import NodbotError
from nodbot.i18n import phrase, t
from nodbot.replay.report import money, status_word
from nodbot.zones import zone_named
from nodbot_handlers import replies
from nodbot_handlers.web.pages import live, text
from nodbot_handlers.web.visits import Visit

STATIC = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}


@cache
def static(name: str) -> bytes:
    return (DATA / "web" / "static" / name).read_bytes()


@cache
def _asset(name: str) -> str:
    return f"/static/{name}?{hashlib.sha256(static(name)).hexdigest()[:10]}"


def _finish(value: object) -> object:
    """Whatever a template prints is legible, unless it has asked for `marked` or `exact`."""
    return text.legible(value) if type(value) is str else value


def _place(kind: str) -> str:
    return {
        "api": "API",
        "hook": "Webhook",
        "mcp": "MCP",
        "schedule": t("page.schedule"),
        "slack": "Slack",
        "terminal": t("page.terminal"),
        "web": t("page.web"),
        "wecom": t("page.wecom"),
    }.get(kind) or phrase(kind)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(DATA / "web"),
        autoescape=True,
        auto_reload=False,
        finalize=_finish,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(t=t, phrase=phrase, asset=_asset, linked=linked)
    environment.filters.update(
        marked=text.marked,
        legible=text.legible,
        exact=Markup.escape,
        place=_place,
        coded=text.coded,
        duration=text.duration,
        money=money,
        status=status_word,
        thousands="{:,.0f}".format,
    )
    return environment


class Clock:
    """Times as the bot's zone has them."""

    def __init__(self, app: App) -> None:
        self.now, self.zone = app.engine.clock(), zone_named(app.settings.timezone)

    def at(self, timestamp: float) -> datetime:
        return datetime.fromtimestamp(timestamp, UTC).astimezone(self.zone)

    def short(self, timestamp: float) -> str:
        moment = self.at(timestamp)
        today = moment.date() == self.at(self.now).date()
        return moment.strftime("%H:%M" if today else "%Y-%m-%d %H:%M")

    def ago(self, timestamp: float) -> str:
        seconds = self.now - timestamp
        return t("page.just_now") if seconds < 60 else replies.ago(seconds)


def render(
    app: App, visit: Visit | None, template: str, /, status_code: int = 200, **values: Any
) -> Response:
    if visit and "pulse" not in values:
        with suppress(NodbotError):  # this may be the page that reports it
            values["pulse"] = live.pulse(app, visit.person)
    shared = {"visit": visit, "clock": Clock(app), "once": secrets.token_hex(8)}
    page = (
        _templates().get_template(template).render(shared | values, language=app.settings.language)
    )
    return HTMLResponse(page.encode(errors="replace"), status_code)
