"""The one pass over a log's lines."""

import io
import re
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from operator import length_hint
from typing import IO, NamedTuple

from nodbot.tools.logs import headers, traces, words
from nodbot.tools.logs.columns import Columns
from nodbot.tools.logs.records import Entry, Gathering, Kind, chunks
from nodbot.tools.logs.shortcuts import Shortcuts
from nodbot.tools.logs.summary import Example
from nodbot.tools.logs.templates import BLANK, NEVER, Tally, Templates, id_of
from nodbot.tools.logs.timeline import Bins
from nodbot.tools.logs.times import UNDATED, Calendar

TRACES = 500
EXAMPLE = 2000  # bytes; it is masked before it is cut shorter
_KINDS_SIZE, _STACKS, _BATCH = 400_000, 20_000, 100_000
_CHUNKS, _CALM = 8, 20  # so many chunks are read as one, after fewer lines than this were studied
_SLOWLY = 2500, 300  # lines between rounds of generalising, in a short log and in a long one
_OPENERS = ("frame", "file", "traceback", "thrown", "panic", "goroutine", "call", "source")
_SEQUELS = ("frame", "file", "goroutine", "call")  # what threw these is on the line before


class Seen(NamedTuple):
    stack: traces.Stack
    tally: Tally


class Reader:
    def __init__(
        self,
        templates: Templates,
        calendar: Calendar,
        bins: Bins,
        window: range,
        mask: Callable[[str], str],
        labels: IO[bytes] | None,
    ) -> None:
        self.traces: dict[str, Seen] = {}
        self.cuts: Counter[str] = Counter()
        self.lines = self._flushed = self.outside = self.undated = 0
        self._templates, self._calendar, self._bins = templates, calendar, bins
        self._since, self._until, self._mask, self._spool = window.start, window.stop, mask, labels
        self._kinds: dict[tuple[object, ...], Kind] = {}
        self._stacks: dict[int, str] = {}  # by a hash of their lines
        self._shortcuts, self._columns = Shortcuts(), Columns(calendar)
        self._labels = array("I")
        self._kinds_size = self._studied = self._generalised = 0
        self._learning = False
        self._stream, self._name, self._time = 0, "", UNDATED
        self._last: Entry | None = None  # the record that a line may continue
        self._gathering: Gathering | None = None

    def feed(self, name: str, blocks: Iterable[bytes], first_line: int) -> int:
        self._stream, self._name, self._last = self._stream + 1, name, None
        self._time, before = UNDATED, self.lines
        pending, calm = chunks(blocks, self.cuts), False
        while batch := list(islice(pending, _CHUNKS)):
            studied = self._studied
            for chunk in [b"".join(batch)] if calm else batch:
                self._read(chunk, first_line + self.lines - before)
                self._tidy(self._learning or len(batch) == _CHUNKS)
            calm = self._learning and self._studied - studied < _CALM
        self._close()
        return self.lines - before

    def _tidy(self, long: bool) -> None:
        if self._studied - self._generalised >= _SLOWLY[long] + len(self._templates.shapes) // 2:
            self.generalise()
            self._generalised, self._learning = self._studied, True
        elif self.lines > self._flushed + _BATCH:
            self._flush()

    def _read(self, chunk: bytes, first: int) -> None:
        """Nearly every line of a large log goes no further than the first `continue`."""
        lines = io.BytesIO(chunk).readlines()  # twice as quick as `split`
        self.lines += len(lines)
        kinds = self._shortcuts.kinds(chunk, lines) if self._learning else [None] * len(lines)
        time, rest = self._time, iter(kinds)
        whole = (self._since, self._until) == (UNDATED, NEVER)
        done, quick = 0, whole and not self._gathering
        for kind, read in zip(rest, self._columns.times(lines), strict=True):
            if quick and read and kind and (times := kind.times) is not None:
                times.append(time := read)
                continue
            i, before = len(lines) - length_hint(rest) - 1, time  # cheaper than counting each
            if not (kind := kind or self._shortcuts.kind(lines[i])):
                kind, stamp = self._study(lines[i][:-1])
                time = self._dated(stamp) or time
            elif kind.dated:
                time = read or self._dated(kind.dated.search(lines[i][:-1])) or time
            if not self._gathering and kind is kinds[i] and self._counted(kind, time):
                continue
            if done < i:
                self._catch_up(kinds[done:i], lines[i - 1][:-1], first + i - 1, before)
            self._place((kind, lines[i][:-1], first + i, time))
            done, quick = i + 1, whole and not self._gathering
        if done < len(lines):
            self._catch_up(kinds[done:], lines[-1][:-1], first + len(lines) - 1, time)
        self._time = time

    def _counted(self, kind: Kind, time: int) -> bool:
        """False if the line needs more than to be counted."""
        if not self._within(time):
            self.outside += bool(kind.tally)
            return bool(kind.tally)
        if kind.times is not None:
            kind.times.append(time)
        return kind.times is not None

    def _dated(self, stamp: re.Match[bytes] | None) -> int | None:
        if stamp and self._learning:
            self._columns.learn(stamp)
        return self._calendar.time(stamp)

    def _within(self, time: int) -> bool:
        return time == UNDATED or self._since <= time < self._until

    def _catch_up(self, kinds: Sequence[Kind | None], line: bytes, number: int, time: int) -> None:
        """With lines that were only counted, given the last of them."""
        assert kinds[-1]
        self._last = kinds[-1], line, number, time
        if self._spool:
            self._labels.extend([kind.tally.number for kind in kinds if kind and kind.tally])

    def _study(self, raw: bytes) -> tuple[Kind, re.Match[bytes] | None]:
        self._studied += 1
        line = headers.parse(raw)
        message, role = line.message, traces.role_of(line.message)
        crowded = not (role or line.stack) and self._templates.has_no_room(message, line.level)
        said, gaps = self._words(line, "" if crowded or role in ("frame", "file") else message)
        indented = message[:1].isspace() or message.startswith("#011")
        role = "" if role == "call" and line.level else role  # an event's name, such as "cart.paid"
        role = role or ("indented" if indented and not line.headed else "")
        stack = traces.read(line.stack) if line.stack else None
        pattern = line.stamp.re if line.stamp else None
        facts = (line.level, role, line.headed, indented, traces.is_named(message), line.pin)
        key = (said, facts, pattern, stack and stack.name, crowded)
        if not (kind := self._kinds.get(key)):
            self._kinds_size += 10 + len(said) + len(message) // 50
            if self._kinds_size > _KINDS_SIZE:
                self._kinds, self._kinds_size = {}, 0
                self._shortcuts.keep(lambda _: False)
            kind = self._kinds[key] = Kind(said, gaps, *facts, pattern, stack and stack.name)
            if crowded and not role:
                kind.tally = self._templates.other.tally(line.level)
        if self._learning and not crowded:
            self._shortcuts.learn(raw + b"\n", message.encode(errors="replace") + b"\n", kind)
        return kind, line.stamp

    def _words(self, line: headers.Line, message: str) -> tuple[words.Words, words.Words]:
        """Masking is slow, and a message that fits a template has nothing left to hide."""
        if line.access:
            return tuple(message.split()), ("", " ", "")
        said, gaps = words.split(message)
        if (known := self._templates.resolve(said)) in self._templates.shapes:
            return known, gaps
        masked = self._mask(message[: 2 * words.LONGEST]) if said else message
        return (said, gaps) if masked == message else words.split(masked)

    def _place(self, entry: Entry) -> None:
        if self._gathering:
            if self._gathering.take(entry):
                return
            self._close()
        if entry[0].role in _OPENERS:
            self._gathering = Gathering(entry)
        else:
            self._single(entry)

    def _single(self, entry: Entry) -> None:
        kind = entry[0]
        if kind.role == "blank" and not (kind.headed and (kind.level or kind.stack)):
            self._labels.append(BLANK)
        elif kind.indented and not kind.headed and self._last and self._last[0].headed:
            self._labels.append(self._tally(self._last[0]).number)
        else:
            self._record(entry)

    def _tally(self, kind: Kind) -> Tally:
        if kind.tally:
            return kind.tally
        level = kind.level or ("error" if kind.stack else "")
        tally = self._templates.tally(kind.words, kind.gaps, level)
        if not kind.role and not kind.stack:  # which lets its lines take the quickest way
            kind.tally = tally
        return tally

    def _record(self, entry: Entry) -> None:
        kind, line, number, time = self._last = entry
        tally = self._tally(kind)
        self._labels.append(tally.number)
        if not self._within(time):
            self.outside += 1
            return
        tally.times.append(time)
        kind.times = tally.times if kind.tally else None
        if not tally.example:
            self._exemplify(tally, number, line[:EXAMPLE].decode(errors="replace"))
        if kind.stack:
            text = "" if id_of(kind.stack) in self.traces else headers.parse(line).stack
            self._trace(id_of(kind.stack), text, text, number, time)

    def _exemplify(self, tally: Tally, number: int, text: str) -> None:
        tally.example, tally.order = Example(self._name, number, text), (self._stream, number)

    def _close(self) -> None:
        gathered, self._gathering = self._gathering, None
        if not gathered:
            return
        if gathered.framed:
            if self._last and self._last[0].headed:
                gathered.adopt()
            self._whole_trace(gathered)
        for entry in gathered.doubtful if gathered.framed else gathered.sure + gathered.doubtful:
            self._single(entry)

    def _whole_trace(self, gathered: Gathering) -> None:
        """It is part of the record before it, if that announced it. Otherwise it is its own."""
        entries, opener, head = gathered.sure, gathered.opener, self._last
        count = len(entries) + gathered.dropped
        self.cuts["trace_lines"] += bool(gathered.dropped)
        tally = self._tally(head[0]) if head else Tally()
        alarming = tally.is_error or tally.level == "warning"
        if head and (opener.role in _SEQUELS or (alarming and not opener.level)):
            entries = [head, *entries]
        else:
            named = (e[0] for e in entries if e[0].role == "thrown" or e[0].named)
            kind = [opener, *named][-1] if opener.role in ("traceback", "source") else opener
            kind = replace(kind, level=opener.level or "error", role="thrown", tally=None)
            self._record((kind, *entries[0][1:]))
            tally, count = self._tally(kind), count - 1
            if tally.example and tally.order == (self._stream, entries[0][2]):
                line = next((e[1] for e in entries if e[0].words == kind.words), entries[0][1])
                self._exemplify(tally, entries[0][2], line[:EXAMPLE].decode(errors="replace"))
        self._labels.extend(array("I", [tally.number]) * count)
        self._last, (_, _, number, time) = None, entries[0]
        if not self._within(time):
            return
        same = hash(tuple([e[0].words or e[1] for e in entries]))
        said = shown = ""
        if same not in self._stacks:
            if len(self._stacks) >= _STACKS:
                self._stacks.clear()
            lines = [(e[0].headed, e[1][:EXAMPLE]) for e in entries]
            shown = b"\n".join(line for _, line in lines).decode(errors="replace")
            said = "\n".join(
                headers.parse(e[1]).message if e[0].headed else text
                for e, text in zip(entries, shown.split("\n"), strict=True)
            )
            if not (stack := traces.read(said)):
                return
            self._stacks[same] = id_of(stack.name)
        self._trace(self._stacks[same], said, shown, number, time)

    def _trace(self, id: str, said: str, shown: str, number: int, time: int) -> None:
        if id not in self.traces:
            if len(self.traces) >= TRACES or not (stack := traces.read(self._mask(said))):
                self.cuts["traces"] += 1
                return
            self.traces[id] = Seen(stack, Tally())
            self._exemplify(self.traces[id].tally, number, excerpt(self._mask(shown)))
        dated = time != UNDATED
        self.traces[id].tally.add(Tally(count=1, first=time if dated else NEVER, last=time))

    def _flush(self) -> None:
        self._flushed = self.lines
        for tally in self._templates.pending():
            times = sorted(tally.times)
            tally.times.clear()
            tally.count += len(times)
            self.undated += (undated := bisect_right(times, UNDATED))
            if times := times[undated:]:
                tally.first, tally.last = min(tally.first, times[0]), max(tally.last, times[-1])
                self._bins.add(times, tally.number, tally.is_error)
        if self._spool:
            self._spool.write(self._labels)
        del self._labels[:]

    def generalise(self) -> None:
        self._flush()
        if self._templates.generalise():
            final = self._templates.final

            def lives(kind: Kind) -> bool:
                return not kind.tally or final(kind.tally.number) == kind.tally.number

            self._kinds = {key: kind for key, kind in self._kinds.items() if lives(kind)}
            self._shortcuts.keep(lives)
            held = self._gathering.doubtful if self._gathering else []
            for kind, *_ in [*held, *filter(None, [self._last])]:
                if not lives(kind):
                    kind.tally = kind.times = None


def excerpt(text: str) -> str:
    """Both ends of a trace, since Python names the exception last and Java the root cause."""
    lines = [line[:300] for line in text.rstrip().split("\n")]
    return "\n".join(lines if len(lines) <= 31 else [*lines[:15], "…", *lines[-15:]])
