"""Reads the times of many lines at once, from the places where earlier lines had theirs.

Taking a time out of each line in Python would cost more than all else that is done with it.
"""

import re
from collections import Counter
from operator import itemgetter
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from nodbot.tools.logs.times import Calendar, minute_length

_PLACES, _HOURS, _WIDEST = 16, 20_000, 200
_Bytes = NDArray[np.uint8]
_Numbers = NDArray[np.int64]


class _Place(NamedTuple):
    """`start` counts from the line's end if it is negative, and the other offsets from `start`.

    What lies before `minutes` and from `tail` on names the hour. It includes one byte on each side
    of the time, so that a part of a longer time cannot pass for it.
    """

    pattern: re.Pattern[bytes]
    start: int
    minutes: int
    mark: bytes  # between the minutes and the seconds
    tail: int
    width: int

    @classmethod
    def of(cls, stamp: re.Match[bytes]) -> Self | None:
        start, (minutes, end) = max(stamp.start() - 1, 0), stamp.span("minutes")
        width, mark = stamp.end() + 1 - start, stamp.string[end : stamp.end("minute")]
        if len(stamp["minutes"] + (stamp["second"] or b"")) != 4 or width > _WIDEST:
            return None
        return cls(stamp.re, start, minutes - start, mark, stamp.start("tail") - start, width)

    def hour(self, line: bytes) -> bytes:
        text = line[self.start : self.start + self.width]
        return text[: self.minutes] + text[self.tail :]

    def fields(self, lines: list[bytes]) -> _Bytes:
        """A row for each line. NumPy cuts it to the width, or fills it up with zeros."""
        cut = itemgetter(slice(self.start, self.start + self.width or None))
        texts = np.fromiter(map(cut, lines) if self.start else lines, f"S{self.width}", len(lines))
        return texts.view(np.uint8).reshape(len(lines), -1)


class Columns:
    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._places: Counter[_Place] = Counter()  # and how many lines each has fitted of late
        self._hours: dict[bytes, int] = {}  # when each began

    def learn(self, stamp: re.Match[bytes]) -> None:
        if len(self._places) < _PLACES and (place := _Place.of(stamp)):
            self._places[place] += 1
            if stamp.start() < stamp.start("minute"):  # a named field, which may be the last
                self._places[place._replace(start=place.start - len(stamp.string) - 1)] += 1

    def times(self, lines: list[bytes]) -> list[int]:
        """For each line, with its end. It is 0 for one that has no time in a known place."""
        times = np.zeros(len(lines), np.int64)
        places, self._places = self._places.most_common(), Counter()
        for place, _ in places:
            if len(rows := np.flatnonzero(times == 0)):
                rest = [lines[row] for row in rows.tolist()] if len(rows) < len(lines) else lines
                times[rows] = found = self._read(place, rest)
                if count := int(np.count_nonzero(found)):
                    self._places[place] = count
        firsts, sizes = _runs(times)  # one `int` for each, since making them takes a while
        return cast(list[int], times[firsts].astype(object).repeat(sizes).tolist())

    def _read(self, place: _Place, lines: list[bytes]) -> _Numbers:
        """A run of lines in one second is read once, and a run in one hour is looked up once."""
        end, fields = place.minutes + len(place.mark) + 4, place.fields(lines)
        rows, sizes = _runs(_names(fields, end, place.tail))
        times, fits = _seconds(place, fields[rows, place.minutes : end])
        if len(rows := rows[fits]):
            firsts, lengths = _runs(names := _names(fields[rows], place.minutes, place.tail))
            runs = zip(names[firsts].tolist(), rows[firsts].tolist(), strict=True)
            known = [self._hours.get(name) or self._hour(name, lines[i], place) for name, i in runs]
            began = np.repeat(known, lengths)
            times[fits] = np.where(began, began + times[fits], 0)
        return np.repeat(times * fits, sizes)

    def _hour(self, name: bytes, line: bytes, place: _Place) -> int:
        stamp = place.pattern.search(line[:-1])
        if not stamp or not (own := _Place.of(stamp)) or own.hour(line) != name:
            return 0
        if len(self._hours) >= _HOURS:
            self._hours.clear()
        minute, passed = self._calendar.minute(stamp), int(stamp["minutes"])
        self._hours[name] = minute - passed * minute_length(place.pattern) if minute else 0
        return self._hours[name]


def _names(fields: _Bytes, end: int, tail: int) -> NDArray[np.bytes_]:
    """Each row as one string, without what lies between `end` and `tail`."""
    rows = np.hstack([fields[:, :end], fields[:, tail:]])
    return rows.view(f"S{rows.shape[1]}").ravel()


def _runs(values: NDArray[Any]) -> tuple[_Numbers, _Numbers]:
    """Where each run of equal values begins, and how long it is."""
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return firsts, np.diff(firsts, append=len(values))


def _seconds(place: _Place, fields: _Bytes) -> tuple[_Numbers, Any]:
    """Those since the hour began, and whether these really are minutes and seconds."""
    length, gap = minute_length(place.pattern), [0] * len(place.mark)
    digits = fields - np.frombuffer(b"00%s00" % place.mark, np.uint8)  # a lower byte wraps around
    most = [length // 10 - 1, 9]
    fits = (digits <= np.array([*most, *gap, *most], np.uint8)).all(axis=1)
    return digits.astype(np.int64) @ np.array([10 * length, length, *gap, 10, 1]), fits
