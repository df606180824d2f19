"""The ends of a time window, as people type them."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from nodbot.durations import seconds
from nodbot.errors import UsageError
from nodbot.i18n import t
from nodbot.inputs import Scope

_DAYS_AGO = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}
_TYPED = re.compile(
    rf"(?:(\d{{4}})[-/.年](\d\d?)[-/.月](\d\d?)日?|({'|'.join(_DAYS_AGO)}))?[ t_]?"
    r"(?:(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(z|utc|[+-]\d\d(?::?\d\d)?)?)?"
)


@dataclass(frozen=True)
class Moment:
    """Seconds `ago`; or a `day`, a `clock` time, or both. With no day, it is `days_ago`."""

    ago: float | None = None
    day: date | None = None
    days_ago: int = 0
    clock: str = ""

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Moment:
        tidy = " ".join(unicodedata.normalize("NFKC", text[:100]).lower().split())
        with suppress(ValueError):
            if tidy and (typed := _TYPED.fullmatch(tidy)):
                *parts, word, clock, zone = typed.groups("")
                if clock:
                    clock = clock.zfill(len(clock) + (clock[1] == ":"))
                    clock = time.fromisoformat(clock + zone.replace("utc", "z").upper()).isoformat()
                day = date(*map(int, parts)) if parts[0] else None
                if not day or 1970 <= day.year < 9999:
                    return cls(None, day, _DAYS_AGO.get(word, 0), clock)
            elif not tidy.isdecimal():
                return cls(0 if tidy == "now" else seconds(re.sub(r"^-|ago$|前$", "", tidy)))
        raise UsageError(t("logs.bad_time", text=repr(text[:40])))

    def at(self, now: datetime, zone: tzinfo, *, end: bool = False) -> datetime:
        """As an `end`, a day with no time includes all of that day."""
        if self.ago is not None:
            return datetime.fromtimestamp(now.timestamp() - self.ago, zone)
        day = self.day or now.astimezone(zone).date() - timedelta(self.days_ago)
        if not self.clock:
            return datetime.combine(day + timedelta(end), time(), zone)
        clock = time.fromisoformat(self.clock)
        return datetime.combine(day, clock, clock.tzinfo or zone).astimezone(zone)
