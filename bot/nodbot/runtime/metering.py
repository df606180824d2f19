"""Counts what requests to models spend against the limits, before each is sent.

A request goes out only if its prompt fits in what is left, after the likely cost of those that are
under way. So a limit is passed by little more than one reply. The run's count is its journal's. The
day's is in the memory, and is charged first and put right afterwards: a kill forgets nothing.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time, timedelta
from typing import Any

from nodbot.errors import StoreError
from nodbot.models.costs import Amount, Tab
from nodbot.replay.history import tokens
from nodbot.runtime.session import Session
from nodbot.settings.schema import Settings
from nodbot.store import Store
from nodbot.zones import zone_named

_turn = threading.Condition()
_under_way: list[tuple["Meter", Amount]] = []  # in this process, so worth waiting for


class OverBudget(Exception):
    """`passed` gives, for each limit in the way, how much of it is spent."""

    def __init__(self, passed: dict[str, float], need: Amount) -> None:
        self.passed, self.need = passed, need


def measure(limit: str, amount: Amount) -> float:
    return amount.tokens if limit.endswith("tokens") else amount.cost


def day_limits(store: Store, settings: Settings, now: float) -> dict[str, tuple[float, float]]:
    """For each limit on a day, by its name: how much of it is spent today, and the limit."""
    spent = _so_far(store, _day(now, settings.timezone))
    limits = settings.budget.limits.items()
    return {n: (max(measure(n, spent), 0), limit) for n, limit in limits if n.startswith("day")}


def _day(now: float, timezone: str | None) -> tuple[float, float]:
    """When it began and when it ends."""
    zone = zone_named(timezone)
    day = datetime.fromtimestamp(now, zone).date()
    start, end = (datetime.combine(d, time(), zone) for d in (day, day + timedelta(1)))
    return start.timestamp(), end.timestamp()


def _key(day: tuple[float, float]) -> str:
    return f"nodbot:spent:{day[0]:.0f}"


def _so_far(store: Store, day: tuple[float, float]) -> Amount:
    return _spent(store, day, store.memory.get(_key(day)))


def _spent(store: Store, day: tuple[float, float], kept: Any) -> Amount:
    if kept is not None:
        return Amount(*kept)
    input, output, cost = (  # the limit may have been set in the course of the day
        sum(total for _, total in store.index.totals(kind, *day).values())
        for kind in ("input", "output", "cost")
    )
    return Amount(input + output, cost)


class Meter:
    """For the prompts of one step, or of one `Parallel`."""

    def __init__(self, session: Session) -> None:
        self._session, history = session, session.history
        self.limits = session.setup.settings.budget.limits
        self.spent = Amount(tokens(history.usage), history.cost)
        self._daily = any(name.startswith("day") for name in self.limits)

    def today(self) -> tuple[float, float]:
        return _day(self._session.clock(), self._session.setup.settings.timezone)

    def in_the_way(self, need: Amount) -> dict[str, float]:
        day = _so_far(self._session.store, self.today()) if self._daily else Amount()
        return self._passed(self.spent, day, need)

    @contextmanager
    def spending(self, tab: Tab, least: Amount, likely: Amount) -> Iterator[None]:
        if self._session.history.spending_refused:  # even if there is room by now
            raise OverBudget({}, least)
        if not self.limits:
            yield
            return
        with _turn:
            while not self._admit(day := self.today(), tab, least, likely):
                _turn.wait(5)
            _under_way.append(hold := (self, likely))
        before = tab.amount
        try:
            yield
        finally:
            used = tab.amount.plus(before, -1)
            with _turn:
                _under_way.remove(hold)
                self.spent = self.spent.plus(used)
                _turn.notify_all()
                with suppress(StoreError):  # the reply has been paid for, and must not be lost
                    self._charge(day, used.plus(likely, -1))

    def _admit(self, day: tuple[float, float], tab: Tab, least: Amount, likely: Amount) -> bool:
        """False while it depends on what the requests under way turn out to cost."""
        mine, everyones = self.spent, Amount()
        for meter, held in _under_way:
            mine, everyones = mine.plus(held, meter is self), everyones.plus(held)
        before = self._charge(day, likely).plus(likely, -1)
        if not self._passed(mine, before, least):
            return True
        self._charge(day, Amount().plus(likely, -1))
        if passed := self._passed(self.spent, before.plus(everyones, -1), least):
            raise OverBudget(passed, least.plus(tab.amount))  # a try that is stopped begins again
        return False

    def _passed(self, run: Amount, day: Amount, need: Amount) -> dict[str, float]:
        allowed, passed = self._session.history.allowed, {}
        for name, limit in self.limits.items():
            spent, more = measure(name, day if name.startswith("day") else run), measure(name, need)
            if more and spent + more > limit and measure(name, run) + more > allowed.get(name, 0):
                passed[name] = max(spent, 0)
        return passed

    def _charge(self, day: tuple[float, float], amount: Amount) -> Amount:
        """Add to the day's count, and give the sum."""
        if not self._daily:
            return Amount()
        store = self._session.store

        def add(kept: Any) -> list[float]:
            return list(_spent(store, day, kept).plus(amount))

        return Amount(*store.memory.update(_key(day), add, 2 * 86400))
