"""Counts records over time in a bounded number of bins, and finds the bursts among them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, tzinfo
from statistics import median

from nodbot.tools.logs.summary import Burst, Timeline

BARS, BURSTS = 120, 10
_BINS, _CELLS = 1000, 60_000
_DAY = 86400
# Each divides the next.
_WIDTHS = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 43200, _DAY, 7 * _DAY]
_WIDTHS += [28 * _DAY, 364 * _DAY, 36400 * _DAY]


class Bins:
    def __init__(self, zone: tzinfo, now: datetime) -> None:
        self._zone = zone
        offset = now.astimezone(zone).utcoffset()
        self._shift = int(offset.total_seconds()) if offset else 0  # days begin at local midnight
        self._width = 1
        self._records, self._errors = Counter[int](), Counter[int]()
        # Only to name a burst's template, so the smallest counts may be forgotten.
        self._shares: dict[tuple[int, bool], Counter[int]] = defaultdict(Counter)
        self._cells = 0

    def add(self, times: list[int], template: int, is_error: bool) -> None:
        """`times` are in order."""
        width, shift, counts, at = self._width, self._shift, {}, 0
        while at < len(times):
            index = (times[at] + shift) // width
            end = bisect_left(times, (index + 1) * width - shift, at)
            counts[index], at = end - at, end
        share = self._shares[template, is_error]
        self._cells -= len(share)
        for counter in (share, self._records, self._errors)[: 2 + is_error]:
            counter.update(counts)
        self._cells += len(share)
        while len(self._records) > _BINS:
            self._widen()
        if self._cells > _CELLS:
            least = median(count for share in self._shares.values() for count in share.values())
            kept = ((k, {i: n for i, n in c.items() if n > least}) for k, c in self._shares.items())
            self._shares = defaultdict(Counter, {key: Counter(c) for key, c in kept if c})
            self._cells = sum(map(len, self._shares.values()))

    def _widen(self) -> None:
        wider = _WIDTHS[_WIDTHS.index(self._width) + 1]
        self._records, self._errors = (self._at(c, wider) for c in (self._records, self._errors))
        self._shares.update({key: self._at(c, wider) for key, c in self._shares.items()})
        self._width, self._cells = wider, sum(map(len, self._shares.values()))

    def _at(self, counts: Counter[int], width: int) -> Counter[int]:
        wide, factor = Counter[int](), width // self._width
        for index, count in counts.items():
            wide[index // factor] = wide.get(index // factor, 0) + count
        return wide

    def timeline(self, name: Callable[[int], str]) -> tuple[Timeline | None, int]:
        """And how many records it leaves out, because their times lie far from all others."""
        if not self._records:
            return None, 0
        low, high = (index * self._width for index in self._extent())
        widths = [width for width in _WIDTHS if width >= self._width]
        width = next(width for width in widths if high // width - low // width < BARS)
        bars = range(low // width, high // width + 1)
        wide = (self._at(counts, width) for counts in (self._records, self._errors))
        records, errors = ([counts[bar] for bar in bars] for counts in wide)
        found: list[tuple[range, int, int, bool]] = []
        for of_errors in (True, False):
            for finer in [w for w in widths if w <= width][-4:]:
                for span, count, usual in self._bursts(finer, of_errors):
                    if not any(span.start < s.stop and s.start < span.stop for s, *_ in found):
                        found.append((span, count, usual, of_errors))
        worst = sorted(found, key=lambda burst: (not burst[3], burst[2] - burst[1]))[:BURSTS]
        bursts = []
        for span, count, usual, of_errors in sorted(worst, key=lambda burst: burst[0].start):
            start, end = self._time(span.start), self._time(span.stop)
            leader = self._leader(span, of_errors, name)
            bursts.append(Burst(start, end, count, usual, of_errors, leader))
        timeline = Timeline(self._time(bars.start * width), width, records, errors, bursts)
        return timeline, self._records.total() - sum(records)

    def _extent(self) -> tuple[int, int]:
        """A few lines from a clock that was not yet set would squeeze the rest into one bar."""
        order = [i for i, count in sorted(self._records.items()) for _ in range(min(count, 50))]
        low, high = order[len(order) // 50], order[-1 - len(order) // 50]
        margin = max(10 * (high - low), 30 * _DAY // self._width)
        near = [index for index in self._records if low - margin <= index <= high + margin]
        return min(near), max(near)

    def _time(self, seconds: int) -> datetime:
        return datetime.fromtimestamp(max(seconds - self._shift, _DAY), self._zone)

    def _bursts(self, width: int, of_errors: bool) -> Iterator[tuple[range, int, int]]:
        """Empty bins do not count as usual, or each run of an hourly job would be a burst."""
        records = self._at(self._records, width)
        if len(records) < 5:
            return
        counts = self._at(self._errors, width) if of_errors else records
        usual = median(counts[index] for index in records)
        peak = 3 * usual + 5 * usual**0.5 + (10 if of_errors else 20)
        spans: list[range] = []
        for index in sorted(i for i, count in counts.items() if count >= (usual + peak) / 2 - 3):
            goes_on = spans and spans[-1].stop == index
            spans.append(range(spans.pop().start if goes_on else index, index + 1))
        sizes = {s: sum(counts[i] for i in s) for s in spans if any(counts[i] >= peak for i in s)}
        least = 3 * median(sizes.values()) if len(sizes) > BURSTS else 0  # so many are routine
        for span, size in sizes.items():
            if size >= least:
                yield range(span.start * width, span.stop * width), size, round(usual * len(span))

    def _leader(self, span: range, of_errors: bool, name: Callable[[int], str]) -> str:
        """The template that most exceeds its own average."""
        within = range(span.start // self._width, span.stop // self._width)
        part, excess = min(len(within) / len(self._records), 0.5), defaultdict[str, float](float)
        for (template, is_error), counts in self._shares.items():
            if is_error or not of_errors:
                excess[name(template)] += sum(n * ((i in within) - part) for i, n in counts.items())
        return max(excess, key=excess.__getitem__, default="other")
