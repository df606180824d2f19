"""The last days in figures, as bars for a template to draw."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterable
from datetime import datetime, time, timedelta
from functools import partial
from statistics import median
from typing import NamedTuple

from nodbot.i18n import t
from nodbot.replay.history import ENDED
from nodbot.replay.report import money
from nodbot_handlers.web.pages.looking import Look
from nodbot_handlers.web.pages.rendering import Clock
from nodbot_handlers.web.pages.text import duration

DAYS = 14
_NONE = "–"


class Bar(NamedTuple):
    day: str
    label: str
    height: float  # of 100


class Chart(NamedTuple):
    name: str
    title: str
    total: str
    top: str
    bars: list[Bar]


def charts(look: Look, clock: Clock) -> list[Chart]:
    """The operator's are of every run. Anyone else's are of those that they started."""
    look.app.store.catch_up()
    today = clock.at(clock.now).date()
    days = [today - timedelta(back) for back in range(DAYS - 1, -2, -1)]
    edges = [datetime.combine(day, time(), clock.zone).timestamp() for day in days]
    own = None if look.person.operator else _own(look)
    settings = look.setup.settings
    words: dict[str, Callable[[float], str]] = {
        "waited": duration,
        "cost": partial(money, currency=settings.budget.currency),
    }

    def chart(
        name: str, title: str, kinds: Iterable[str], measure: Callable[[list[float]], float | None]
    ) -> Chart:
        amounts: list[list[float]] = [[] for _ in range(DAYS)]
        for kind in kinds:
            for run, at, amount in look.app.store.index.figures(kind, edges[0], edges[-1]):
                if own is None or run in own:
                    amounts[bisect_right(edges, at) - 1].append(amount)
        values, say = [measure(day) for day in amounts], words.get(name, _count)
        top = max(value or 0 for value in values)
        bars = [
            Bar(f"{day:%m-%d}", _NONE if value is None else say(value), _height(value, top))
            for day, value in zip(days, values, strict=False)
        ]
        total = measure([*itertools.chain(*amounts)])
        return Chart(
            name, title, _NONE if total is None else say(total), say(top) if top else "", bars
        )

    cost = chart("cost", t("page.chart_cost"), ("cost",), sum)
    priced = cost.top or any(model.price for model in settings.models.values())
    return [
        chart("runs", t("page.chart_runs"), ENDED, sum),
        chart("failures", t("page.chart_failures"), ("failed", "blocked"), sum),
        chart("waited", t("page.chart_waited"), ("waited",), _median),
        chart("tokens", t("page.chart_tokens"), ("input", "output"), sum),
        *([cost] if priced else []),
    ]


def _own(look: Look) -> set[str]:
    access, rows = look.setup.access, look.app.store.index.rows
    ids = {look.person.id, *access.ids(access.key(look.person.id))}
    return {row.id for id in ids for row in rows(starters=[id])}


def _median(amounts: list[float]) -> float | None:
    return median(amounts) if amounts else None


def _count(number: float) -> str:
    return f"{number:,.0f}"


def _height(value: float | None, top: float) -> float:
    return round(max(2, 100 * value / top), 1) if value and top > 0 else 0
