"""Reads streams of log lines once, in bounded memory. docs/log-mining.md says how."""

import math
import re
import tempfile
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from nodbot.i18n import t
from nodbot.masking import mask_shapes
from nodbot.tools.logs import reading, records, templates, words
from nodbot.tools.logs.summary import LEVELS, Example, Level, Summary, Template, Trace
from nodbot.tools.logs.templates import NEVER, Shape, Tally, Templates
from nodbot.tools.logs.timeline import Bins
from nodbot.tools.logs.times import UNDATED, Calendar

COMMONEST, WORST = 200, 50  # that a summary lists
LONGEST = 500  # characters of a template or an example
_REMEMBERED = 500_000  # characters
_TRACE = "T"  # what a known trace begins with; a template begins with its `Shape.known`
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class _Group(NamedTuple):
    id: str
    shapes: list[Shape]
    tallies: list[Tally]  # the worst first

    @property
    def size(self) -> int:
        return sum(tally.count for tally in self.tallies)

    @property
    def new(self) -> bool:
        """A message that was harmless before is new as a warning, and again as an error."""
        return max(shape.known for shape in self.shapes) < self.tallies[0].rank

    def rank(self) -> tuple[int, int, str]:
        return -_gravity(self.tallies[0]), -self.size, self.id


def _gravity(tally: Tally) -> int:
    return LEVELS.index(tally.level or ("error" if tally.is_error else "info"))


class Miner:
    """The window is `since` <= time < `until`. A time with no zone is in `zone`, and one with no
    year is the latest that is not after `now`. `known` is what `known()` gave at the last look.
    """

    def __init__(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        zone: tzinfo = UTC,
        now: datetime | None = None,
        known: Iterable[str] = (),
        mask: Callable[[str], str] = mask_shapes,
        labels: bool = False,
    ) -> None:
        now = now or datetime.now(UTC)
        self._zone, self._mask, self._known = zone, mask, list(known)
        self._templates = Templates(
            (tuple(text[1:].split()), int(text[0])) for text in self._known if text[0] != _TRACE
        )
        self._bins = Bins(zone, now)
        self._spool = tempfile.TemporaryFile() if labels else None  # noqa: SIM115
        if self._spool:
            weakref.finalize(self, self._spool.close)
        start = math.ceil(since.timestamp()) if since else UNDATED
        window = range(start, math.ceil(until.timestamp()) if until else NEVER)
        self._reader = reading.Reader(
            self._templates, Calendar(zone, now), self._bins, window, mask, self._spool
        )

    def feed(self, name: str, blocks: Iterable[bytes], *, first_line: int = 1) -> int:
        """Reads one stream of UTF-8, in blocks that end anywhere. Returns its number of lines."""
        return self._reader.feed(self._shown(name), blocks, first_line)

    def summary(self) -> Summary:
        groups, reader, ids = self._groups(), self._reader, self._templates.ids()
        timeline, strays = self._bins.timeline(lambda number: ids[self._templates.final(number)])
        bursting = {burst.template for burst in timeline.bursts} if timeline else set()
        common = sorted(groups, key=lambda group: (-group.size, group.id))
        common = [group for i, group in enumerate(common) if i < COMMONEST or group.id in bursting]
        errors = [
            group._replace(tallies=[tally for tally in group.tallies if tally.is_error])
            for group in groups
            if group.tallies[0].is_error
        ]
        new = [group for group in groups if group.new]
        others = list(self._templates.other.tallies.values())
        tallies = [tally for group in groups for tally in group.tallies] + others
        levels: Counter[Level] = Counter()
        for tally in tallies:
            levels[tally.level] += tally.count
        total, traces = _sum(tallies), self._traces()
        return Summary(
            lines=reader.lines,
            records=total.count,
            outside=reader.outside,
            undated=reader.undated,
            levels={level: levels[level] for level in LEVELS if levels[level]},
            error_records=sum(tally.count for tally in tallies if tally.is_error),
            first=self._time(total.first),
            last=self._time(total.last),
            templates=[self._template(group) for group in common],
            template_count=len(groups),
            errors=[self._template(group) for group in sorted(errors, key=_Group.rank)[:WORST]],
            error_count=len(errors),
            new=[self._template(group) for group in sorted(new, key=_Group.rank)[:WORST]],
            new_count=len(new),
            traces=traces[:WORST],
            trace_count=len(traces),
            timeline=timeline,
            cuts=list(_cuts(reader.cuts + Counter(other=_sum(others).count, strays=strays))),
        )

    def known(self) -> list[str]:
        """What was known and what was seen, to be stored as it is. It is masked and bounded.

        When there is too much, errors are kept before the rest, and what was just seen first.
        """
        self._reader.generalise()
        texts = [_TRACE + id for id in self._reader.traces]
        texts = list(dict.fromkeys(texts + [k for k in self._known if k[0] == _TRACE]))[:2000]
        ranked = []
        for shape in self._templates.shapes.values():
            seen = [tally for tally in shape.tallies.values() if tally.count]
            if rank := max([shape.known, *(tally.rank for tally in seen)]):
                ranked.append((rank, _sum(seen).count, " ".join(shape.hinted())))
        room = _REMEMBERED
        for rank, _, text in sorted(ranked, key=lambda row: (-row[0], -row[1])):
            if (room := room - len(text) - 10) >= 0:
                texts.append(f"{rank}{text}")
        return texts

    def labels(self) -> Iterator[str]:
        """A template's id for each line that was fed, in order. It needs `labels=True`.

        Every line of a record has the record's id, whether or not it is within the window. A blank
        line between records is "blank", and a line for whose template there was no room "other".
        """
        assert self._spool
        self._reader.generalise()
        ids, final = self._templates.ids(), self._templates.final
        self._spool.seek(0)
        while block := self._spool.read(1 << 16):
            yield from (ids[final(number)] for number in array("I", block))

    def _groups(self) -> list[_Group]:
        self._reader.generalise()
        ids, by_id = self._templates.ids(), defaultdict(list)
        for shape in self._templates.shapes.values():
            by_id[ids[shape.number]].append(shape)
        groups = []
        for id, shapes in by_id.items():
            if tallies := [x for shape in shapes for x in shape.tallies.values() if x.count]:
                groups.append(_Group(id, shapes, sorted(tallies, key=_gravity, reverse=True)))
        return groups

    def _template(self, group: _Group) -> Template:
        worst, total = group.tallies[0], _sum(group.tallies)
        example = _sum(x for x in group.tallies if _gravity(x) == _gravity(worst)).example
        assert example
        shape = max(group.shapes, key=lambda shape: (bool(shape.gaps), -len(shape.words)))
        return Template(
            group.id,
            self._shown(words.text(shape.shown, shape.gaps)),
            total.count,
            worst.level,
            self._time(total.first),
            self._time(total.last),
            replace(example, text=self._shown(example.text)),
            worst.is_error,
            group.new,
        )

    def _traces(self) -> list[Trace]:
        known, traces = set(self._known), []
        for id, (stack, tally) in self._reader.traces.items():
            assert tally.example
            example = tally.example
            traces.append(
                Trace(
                    id,
                    stack.language,
                    _fit(stack.exception),
                    _fit(stack.message),
                    _fit(stack.cause),
                    frames=[_fit(frame) for frame in stack.frames],
                    count=tally.count,
                    first=self._time(tally.first),
                    last=self._time(tally.last),
                    example=Example(example.file, example.line, _fit(example.text, 10_000)),
                    new=_TRACE + id not in known,
                )
            )
        return sorted(traces, key=lambda trace: (not trace.new, -trace.count))

    def _shown(self, text: str) -> str:
        return _fit(self._mask(text).strip())

    def _time(self, seconds: int) -> datetime | None:
        return datetime.fromtimestamp(seconds, self._zone) if UNDATED < seconds < NEVER else None


def _sum(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total


def _fit(text: str, longest: int = LONGEST) -> str:
    text = _UNPRINTABLE.sub(" ", text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _cuts(cuts: Counter[str]) -> Iterator[str]:
    if count := cuts["lines"]:
        yield t("mining.long_lines", count=count, limit=records.LONGEST_LINE // 1024)
    if count := cuts["other"]:
        yield t("mining.many_templates", count=count, limit=templates.MOST)
    if count := cuts["trace_lines"]:
        yield t("mining.long_traces", count=count, limit=records.ENDS)
    if count := cuts["traces"]:
        yield t("mining.many_traces", count=count, limit=reading.TRACES)
    if count := cuts["strays"]:
        yield t("mining.strays", count=count)
