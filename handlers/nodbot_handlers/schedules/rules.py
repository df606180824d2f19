"""When a schedule's ticks come."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from nodbot.durations import seconds
from nodbot.errors import SettingsError
from nodbot.i18n import aside, labelled, t
from nodbot.settings.fields import real_zone
from nodbot.settings.schedules import ScheduleSettings
from nodbot.zones import zone_named


class Calendar(Protocol):
    def after(self, moment: float, phase: float) -> float:
        """The first tick strictly after `moment`. An interval has a tick at `phase`."""


@dataclass(frozen=True)
class Every:
    seconds: float

    def after(self, moment: float, phase: float) -> float:
        # In whole milliseconds, so that a tick is the same number however it is reached.
        step, origin = round(self.seconds * 1000), round(phase * 1000)
        tick = origin + math.floor((moment * 1000 - origin) / step) * step
        while tick / 1000 <= moment:
            tick += step
        return tick / 1000


@dataclass(frozen=True)
class Rule:
    """A rule with another `id` begins afresh. No `zone` is the host's."""

    id: str
    words: str
    zone: str | None
    calendar: Calendar

    def latest(self, since: float, now: float, phase: float) -> float | None:
        """The last tick after `since` and up to `now`, without a walk through all the others."""
        if self.calendar.after(since, phase) > now:
            return None
        span = 1.0
        while (tick := self.calendar.after(max(since, now - span), phase)) > now:
            span *= 2
        while (following := self.calendar.after(tick, phase)) <= now:
            tick = following
        return tick


def rule_of(given: ScheduleSettings, default_zone: str | None) -> Rule:
    """Raises `SettingsError`."""
    if (given.cron is None) == (given.every is None):
        raise SettingsError(t("schedule.one_rule"))
    key = "timezone"
    try:
        zone = default_zone if given.timezone is None else real_zone(given.timezone)
        key = "every" if given.cron is None else "cron"
        if given.cron is not None:
            line = " ".join(given.cron.split())
            words = aside(f"cron {line}", zone or t("schedule.host_zone"))
            return Rule(f"{line} {zone}", words, zone, _cron(line, zone))
        if (length := seconds(given.every or "")) < 1:
            raise ValueError(t("schedule.too_often"))
        return Rule("every", t("schedule.every", interval=given.every), zone, Every(length))
    except ValueError as error:
        raise SettingsError(labelled(key, error)) from None


@lru_cache(256)
def _cron(line: str, zone: str | None) -> Calendar:
    from nodbot_handlers.schedules.cron import Cron  # APScheduler is slow to import

    return Cron(line, zone_named(zone))
