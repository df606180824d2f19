"""Starts a run for each tick that is due. It has no thread: the server's scheduler calls it.

A run's key names its tick, and the mark moves only once the run is on disk. So a kill between the
two finds the same run again.
"""

import math
import zlib
from contextlib import suppress

from nodbot import log
from nodbot.app import App
from nodbot.errors import NodbotError, SettingsError, StoreError
from nodbot.i18n import speaking, t
from nodbot.runtime.scheduler import LONGEST_SLEEP
from nodbot_handlers.schedules.rules import Every, Rule
from nodbot_handlers.schedules.schedule import Mark, Schedule, every_schedule, locked

CORRECTION = 3 * 3600.0  # as for cron, a clock that goes back further than this was wrong before
_NAMES = "nodbot:schedules"


class Ticker:
    def __init__(self, app: App) -> None:
        self._app, self._store = app, app.store
        self._looked: float | None = None
        self._said: dict[str, str] = {}

    def tick(self) -> float:
        """Record the runs that are due, and give the time of the next tick: infinity if none."""
        schedules, times = every_schedule(self._app), [math.inf]
        with speaking(self._app.settings.language), locked(self._store):
            now = self._app.engine.clock()
            for schedule in schedules:
                try:
                    times.append(self._look(schedule, now))
                except Exception as error:  # it stops no other, and its tick stays due
                    self._say_once(schedule, str(error) or type(error).__name__)
            self._forget_removed([schedule.name for schedule in schedules])
        self._looked = now
        return min(times)

    def _look(self, schedule: Schedule, now: float) -> float:
        mark = Mark.load(self._store, schedule.name)
        if mark.paused_by:
            return math.inf
        try:
            rule = schedule.rule()
        except SettingsError as error:
            self._report_bad_rule(schedule, mark, now, error)
            return math.inf
        if mark.rule != rule.id:
            self._begin(schedule, rule, mark, now)
        elif mark.since > now + CORRECTION:
            mark.since = now
            mark.save(self._store, schedule.name)
        if (tick := rule.latest(mark.since, now, mark.phase)) is not None:
            self._start(schedule, mark, tick)
        return rule.calendar.after(max(mark.since, now), mark.phase)

    def _begin(self, schedule: Schedule, rule: Rule, mark: Mark, now: float) -> None:
        """An interval's first tick is now. A line's is the first since it was written."""
        if isinstance(rule.calendar, Every):
            mark.phase = math.floor(now)
            mark.since = mark.phase - 0.5
        else:
            mark.since = self._written(now)
        mark.rule = rule.id
        mark.save(self._store, schedule.name)

    def _written(self, now: float) -> float:
        """An edit is noticed only when the server wakes, and a tick may have come in between."""
        with suppress(OSError):
            if self._looked is not None:
                edited = self._app.config.stat().st_mtime
                return min(now, max(edited, self._looked, now - LONGEST_SLEEP))
        return now

    def _start(self, schedule: Schedule, mark: Mark, tick: float) -> None:
        if busy := schedule.busy():
            if busy.start.get("schedule", {}).get("tick") != tick:
                self._say_once(schedule, t("schedule.held_up"))
            return
        try:
            schedule.start(tick, f"{tick:.3f}")
        except StoreError:
            raise
        except NodbotError as error:
            schedule.fail(tick, f"{tick:.3f}", error)
        mark.since = mark.phase = tick
        mark.save(self._store, schedule.name)

    def _report_bad_rule(
        self, schedule: Schedule, mark: Mark, now: float, error: SettingsError
    ) -> None:
        """It has no ticks to fail at, so it fails once. Mended, it is a new rule."""
        self._say_once(schedule, str(error))
        if mark.rule != (id := f"bad:{zlib.crc32(str(error).encode(errors='replace'))}"):
            schedule.fail(now, f"{id}:{mark.since}", error)
            mark.rule = id
            mark.save(self._store, schedule.name)

    def _forget_removed(self, names: list[str]) -> None:
        """One that comes back must not catch up on the time when it did not exist."""
        if (known := self._store.memory.get(_NAMES, [])) != names:
            for name in set(known) - set(names):
                mark = Mark.load(self._store, name)
                mark.rule = ""
                mark.save(self._store, name)
            self._store.memory.set(_NAMES, names)

    def _say_once(self, schedule: Schedule, text: str) -> None:
        if self._said.get(schedule.name) != text:
            self._said[schedule.name] = text
            log.get().warning(text, schedule=schedule.name)
