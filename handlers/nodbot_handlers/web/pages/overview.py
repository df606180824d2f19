"""How the bot is doing. Causes of trouble may name hosts and paths, so they are the operator's."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from nodbot.people import TERMINAL
from nodbot.replay.history import History
from nodbot.runtime.metering import day_limits
from nodbot_handlers import health, schedules
from nodbot_handlers.web.pages import charts
from nodbot_handlers.web.pages.looking import Look, Page
from nodbot_handlers.web.pages.rendering import Clock

MOST_LATE, MOST_OPENED = 10, 200


class Late(NamedTuple):
    run: History
    messages: int
    places: list[str]
    since: float
    reason: str


def show(look: Look) -> Page:
    app, clock, operator = look.app, Clock(look.app), look.person.operator
    late = list(itertools.islice(_undelivered(look), MOST_LATE + 1))
    return Page(
        "overview.html",
        {
            "charts": charts.charts(look, clock),
            "budget": day_limits(app.store, app.settings, clock.now) if operator else {},
            "currency": app.settings.budget.currency,
            "days": charts.DAYS,
            "zone": app.settings.timezone or clock.at(clock.now).tzname(),
            "connections": health.connections(app),
            "undelivered": late[:MOST_LATE],
            "more_undelivered": bool(late[MOST_LATE:]),
            "damaged": app.store.damaged() if operator else [],
            "schedules": schedules.listing(app, look.person),
            "every": 15,
        },
    )


def _undelivered(look: Look) -> Iterator[Late]:
    reasons = look.engine.listener.undelivered()
    for run in list(dict.fromkeys([*reasons, *look.app.store.index.unsent()]))[:MOST_OPENED]:
        history = look.visible(run)
        owed = (
            [(m, to) for m, to in history.undelivered() if to.kind != TERMINAL] if history else []
        )
        if history and owed:
            places = sorted({to.kind for _, to in owed})
            since = min(history.entries[message.version - 1]["at"] for message, _ in owed)
            reason = look.brief(reasons.get(run, "")) if look.person.operator else ""
            yield Late(history, len(owed), places, since, reason)
