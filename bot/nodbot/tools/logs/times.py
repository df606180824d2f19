"""Finds the time in a line, and reads it to the second.

Every pattern has the groups `minute` (all up to the seconds), `minutes`, `second` and `tail` (a
zone, a year, AM or PM), so that the calendar is consulted once an hour and not once a line. For
an epoch, an "hour" has 100 "minutes" of 100 seconds.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_HOURS_EAST = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_HOURS_EAST |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_HOURS_EAST |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
ZONES = (*_HOURS_EAST, "CST", "IST", "BST")  # each of the last three names several zones
UNDATED = -1
_HOURS = 20_000  # that are remembered
REACH = 200  # a time that begins later in a line is part of its message

_MONTH = rf"(?i:{'|'.join(MONTHS)})[a-z]{{0,6}}"
_ZONE = rf"""(?:[ ]?(?:GMT|UTC)?(?P<offset>[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)(?![\w.]))?
    (?:[ ]?(?P<zone>{"|".join(ZONES)})\b)?"""
_CLOCK = rf"""(?P<minute>
    (?P<weekday>(?:{"|".join(DAYS)})[a-z]{{0,6}},?[ ])?
    (?:(?P<date>(?P<full>(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?)
        |(?:\d{{4}}年)?\d\d?月\d\d?日
        |(?P<named>{_MONTH}[ -]{{1,2}}\d\d?(?:,?[ -]\d{{4}}|-\d\d(?=[ ]))?
            |\d\d?[-/ ]{_MONTH}(?:[-/ ]\d{{4}}|[-/]\d\d)?)
        |\d\d?[-/.]\d\d?(?:[-/.](?:\d{{4}}|\d\d))?
        |(?P<glog>[IWEF])\d{{4}}(?:\d{{4}})?|(?:20)?\d\d[01]\d[0-3]\d)
      (?:,?[ ]{{1,2}}|[T_:@-]|[ ]-[ ]|(?<=日)))?
    (?P<before>上午|下午)?[ ]??(?P<hour>[012]?\d)(?::|时|(?(full)[.-]|(?!)))
    (?P<minutes>[0-5]?\d)(?::|分|(?(full)[.-]|(?!))|(?(date)(?=[] ])|(?!))))
    (?P<second>[0-6]?\d)?(?(second)|(?<![:.-]))(?:秒|[.,:]\d{{1,9}})?(?!\d)
    (?P<tail>(?:[ ]?(?P<after>[AP]M)\b)?{_ZONE}(?(named)(?:[ ](?P<year>(?:19|20)\d\d)\b)?))"""
_COMPACT = rf"""(?P<minute>(?P<date>(?:20)?\d\d[01]\d[0-3]\d)(?:[ T_-]|(?<=20\d{{6}}))
    (?P<hour>[012]\d)(?P<minutes>[0-5]\d))(?P<second>[0-5]\d)(?:[.,]?\d{{3,9}})?(?!\d)
    (?P<tail>{_ZONE})"""
_EPOCH = r"""(?P<minute>[12]\d{5}(?P<minutes>\d\d))(?P<second>\d\d)
    (?:\.\d{1,9}|(?:\d{3}){0,3})(?![\w.])(?P<tail>)"""

FORMS = (_CLOCK, _COMPACT, _EPOCH)
CLOCK, COMPACT, EPOCH = (
    re.compile(rf"(?<![\w./+=])(?<!\w[:-])(?=[\dA-Z\xe4]){form}".encode(), re.X) for form in FORMS
)


class Calendar:
    """Fills in what a time leaves out: its zone, its year, or its whole date."""

    def __init__(self, zone: tzinfo, now: datetime) -> None:
        self._zone = zone
        self._now = now.astimezone(zone)
        self._latest = now.timestamp() + 2 * 86400  # clocks and zones may be wrong
        self._day_first = False
        self._hours: dict[bytes, int | None] = {}

    def time(self, stamp: re.Match[bytes] | None) -> int | None:
        minute = stamp and self.minute(stamp)
        return minute + int(stamp["second"] or 0) if stamp and minute else None

    def minute(self, stamp: re.Match[bytes]) -> int | None:
        """When the stamp's minute began, in seconds since 1970. None if there is no such time."""
        key = stamp.string[stamp.start("minute") : stamp.start("minutes")] + stamp["tail"]
        if key not in self._hours:
            if len(self._hours) >= _HOURS:
                self._hours.clear()
            parts = {name: part.decode() for name, part in stamp.groupdict(b"").items()}
            self._hours[key] = self._hour(parts)
        hour = self._hours[key]
        return hour and hour + int(stamp["minutes"]) * minute_length(stamp.re)

    def _hour(self, parts: dict[str, str]) -> int | None:
        if "hour" not in parts:
            epoch = int(parts["minute"][:6]) * 10_000
            return epoch if epoch <= self._latest + 366 * 86400 else None  # or else it is an id
        hour, zone = int(parts["hour"]), self._zone_of(parts)
        if half := parts.get("before") or parts.get("after"):
            hour = hour % 12 + 12 * (half in ("PM", "下午"))
        latest = self._latest if parts["date"] else self._now.timestamp() + 600
        found = None
        for day in self._days(parts["date"], parts.get("year", "")):
            with suppress(ValueError):
                time = int(datetime(*day, hour, tzinfo=zone).timestamp())
                if time <= latest:
                    return time if time > 0 else None
                found = found or time
        return found

    def _zone_of(self, parts: dict[str, str]) -> tzinfo:
        if offset := parts["offset"].replace(":", ""):
            east = timedelta(hours=int(offset[1:3]), minutes=int(offset[3:] or 0))
            return timezone(-east if offset[0] == "-" else east)
        if parts["zone"] in _HOURS_EAST:
            return timezone(timedelta(hours=_HOURS_EAST[parts["zone"]]))
        return self._zone

    def _days(self, date: str, year: str) -> list[tuple[int, int, int]]:
        """What the date may mean, the likeliest first."""
        if not date:
            near = (self._now + timedelta(days) for days in (1, 0, -1))
            return [(day.year, day.month, day.day) for day in near]
        texts = re.findall("[0-9]+", date)
        if name := re.search("[A-Za-z]{3}", date):
            texts = [*texts[1:], str(MONTHS.index(name[0].title()) + 1), texts[0]]
        elif len(texts) == 1:
            texts = [text for text in (texts[0][:-4], texts[0][-4:-2], texts[0][-2:]) if text]
        *given, month, day = map(int, texts)
        if not given:
            years = [int(year)] if year else range(self._now.year + 1, self._now.year - 8, -1)
            return [(y, *((day, month) if month > 12 else (month, day))) for y in years]
        if len(texts[0]) == 4 and not 1970 <= given[0] < 2200:
            return []
        days = [(given[0] + 2000 * (given[0] < 100), month, day)] if len(texts[2]) < 4 else []
        if len(texts[0]) < 4 and not name and not date.isdecimal() and not 99 < day < 1970:
            first, second, last = given[0], month, min(day + 2000 * (day < 100), 2200)
            if not days and max(first, second) > 12:
                self._day_first = first > 12
            both = [(last, first, second), (last, second, first)]
            days += both[::-1] if self._day_first or "/" not in date else both
        return days


def minute_length(pattern: re.Pattern[bytes]) -> int:
    return 60 if "hour" in pattern.groupindex else 100
