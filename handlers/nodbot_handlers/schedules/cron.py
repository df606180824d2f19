"""A crontab line, read as Vixie cron reads it.

APScheduler's own reading differs (0 is Monday, day and weekday must both match), and its triggers
skip or double a run when the clocks change. So it is given plain lists of values, and walks only
the calendar on the wall. Which instants a time on the wall stands for is decided here.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from apscheduler.triggers.combining import OrTrigger  # type: ignore[import-untyped]
from apscheduler.triggers.cron import CronTrigger  # type: ignore[import-untyped]

from nodbot.i18n import series, t

LONGEST = 1000
_NICKNAMES = {
    "@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}  # fmt: skip
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
_DAYS_IN = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_PART = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?", re.A)


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: str = ""

    def read(self, text: str) -> list[int]:
        return sorted({value for part in text.split(",") for value in self._range(part)})

    def _range(self, part: str) -> list[int]:
        found = _PART.fullmatch(part)
        if not found or not (step := int(found[3] or 1)):
            raise self._refusal(part)
        first = self._number(found[1], part) if found[1] else self.low
        last = self.high if found[3] or not found[1] else first
        last = self._number(found[2], part) if found[2] else last
        if self.names == _WEEKDAYS:  # "fri-sun" and "fri-mon" go round the end of the week
            return [day % 7 for day in range(first, last + 7 * (last < first) + 1, step)]
        if last < first:
            fix = f"{first}-{self.high},{self.low}-{last}"
            raise ValueError(t("schedule.backwards", part=part, fix=fix))
        return list(range(first, last + 1, step))

    def _number(self, word: str, part: str) -> int:
        if word.isdigit() and self.low <= int(word) <= self.high:
            return int(word)
        for number, name in enumerate(self.names.split(), self.low):
            if len(word) >= 3 and name.startswith(word):
                return number
        raise self._refusal(part)

    def _refusal(self, part: str) -> ValueError:
        limits = {"low": self.low, "high": self.high}
        return ValueError(t("schedule.bad_field", part=repr(part[:40]), field=self.title, **limits))


class Cron:
    """Raises `ValueError` for a line that cron would refuse or never run. No zone is the host's."""

    def __init__(self, line: str, zone: tzinfo | None) -> None:
        self._zone, texts = zone, _fields(line)
        fields = [
            _Field(t("schedule.minute"), 0, 59),
            _Field(t("schedule.hour"), 0, 23),
            _Field(t("schedule.day"), 1, 31),
            _Field(t("schedule.month"), 1, 12, _MONTHS),
            _Field(t("schedule.weekday"), 0, 7, _WEEKDAYS),
        ]
        minutes, hours, days, months, weekdays = map(_Field.read, fields, texts)
        starred = [text.startswith("*") for text in texts]
        self._fixed = not (starred[0] or starred[1])
        by_day = {"day": days}
        by_weekday = {"day_of_week": [(day - 1) % 7 for day in weekdays]}
        ways = [by_day | by_weekday] if starred[2] or starred[4] else [by_day, by_weekday]
        if all(days[0] > _DAYS_IN[month - 1] for month in months):
            ways.pop(0)
        if not ways:
            raise ValueError(t("schedule.never", day=days[0]))
        times = {"minute": minutes, "hour": hours, "month": months, "second": [0]}
        lists = [{k: ",".join(map(str, v)) for k, v in (times | way).items()} for way in ways]
        self._trigger = OrTrigger([CronTrigger(timezone=UTC, **values) for values in lists])

    def after(self, moment: float, phase: float = 0) -> float:
        """The first tick strictly after `moment`."""
        # If the clocks are about to go back, times on the wall that have passed will come again.
        begin = min(self._wall(moment), self._wall(moment + 86400) - timedelta(days=1))
        best = float("inf")
        for wall in self._walls(begin):
            instants = self._instants(wall)
            best = min([best, *(instant for instant in instants if instant > moment)])
            if instants and instants[0] > moment:
                break
        return best

    def _walls(self, wall: datetime) -> Iterator[datetime]:
        while found := self._trigger.get_next_fire_time(None, wall.replace(tzinfo=UTC, fold=0)):
            yield found.replace(tzinfo=None)
            wall = found + timedelta(seconds=1)

    def _wall(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self._zone).replace(tzinfo=None)

    def _instants(self, wall: datetime) -> list[float]:
        both = sorted({wall.replace(tzinfo=self._zone, fold=f).timestamp() for f in (0, 1)})
        real = [instant for instant in both if self._wall(instant) == wall]
        if not self._fixed:
            return real
        if real:
            return real[:1]
        seconds = range(int(both[0]), int(both[-1]) + 1)  # the clocks went forward in here
        return [float(seconds[bisect_left(seconds, wall, key=self._wall)])]


def _fields(line: str) -> list[str]:
    if len(line) > LONGEST:
        raise ValueError(t("schedule.long_line", limit=LONGEST))
    line = unicodedata.normalize("NFKC", line).lower().strip()
    if line.startswith("@"):
        if line not in _NICKNAMES:
            raise ValueError(t("schedule.bad_nickname", name=line[:40], known=series(_NICKNAMES)))
        line = _NICKNAMES[line]
    texts = re.sub(r" ?([,/-]) ?", r"\1", " ".join(line.split())).split()
    if len(texts) != 5:
        raise ValueError(t("schedule.five_fields", count=len(texts)))
    return texts
