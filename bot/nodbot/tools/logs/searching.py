"""Picks the lines that a question is about, from the blocks on their way to the miner."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache, partial
from itertools import islice, pairwise

from nodbot.tools.logs import headers
from nodbot.tools.logs.records import ESCAPES
from nodbot.tools.logs.summary import Example
from nodbot.tools.logs.times import Calendar

MOST_TERMS, KEPT, MOST, ALIKE, ABOVE = 12, 10, 30, 3, 100
LONGEST, READ = 500, 4000  # of a line: what is shown; what is masked first, or half would show
_COMMON = """about after all and any are been before between but can cause caused could did does
    during find for from get going had happen happened happening has have here how into its just
    keep keeps last line lines log logs look many mean much not often our out please see should
    show since some tell than that the their them then there these they this time times was were
    what when where which while who why will with would wrong you""".split()  # noqa: SIM905
_FILLER = re.compile(
    "为什么|怎么回事|怎么|什么|时候|多少|哪些|哪个|是否|原因|日志|发生|[的了吗呢是有在请]"
)


def terms(question: str) -> list[str]:
    """Its telling words, without their endings. Chinese has no spaces, so it goes by pairs."""
    text = question.lower()
    words = re.findall(r"[^\W\u3400-\u9fff](?:[\w./:@-](?<![\u3400-\u9fff]))*", text)
    found = [
        re.sub(r"(?<=^[a-z]{4})([a-z]*?)(?:ing|ions?|ures?|ed|s)$", r"\1", word)
        for word in (word.rstrip("./:@-") for word in words)
        if len(word) >= 3 and word not in _COMMON
    ]
    for run in re.findall("[\u3400-\u9fff]+", _FILLER.sub(" ", text)):
        found += map("".join, pairwise(run))
    return list(dict.fromkeys(found))[:MOST_TERMS]


class Finder:
    """It keeps each term's first and last few lines within the window."""

    def __init__(
        self, question: str, since: datetime | None, until: datetime | None, calendar: Calendar
    ) -> None:
        self._terms = [term.encode() for term in terms(question)]
        self._since = since.timestamp() if since else -math.inf
        self._until = until.timestamp() if until else math.inf
        self._calendar = calendar if since or until else None
        self._counts: Counter[bytes] = Counter()
        self._first: dict[bytes, list[Example]] = {term: [] for term in self._terms}
        self._last = {term: deque[Example](maxlen=KEPT) for term in self._terms}

    def watch(self, name: str, blocks: Iterable[bytes], line: int) -> Iterator[bytes]:
        for block in blocks:
            if self._terms:
                self._search(name, block, line)
                line += block.count(b"\n")
            yield block

    def _search(self, name: str, block: bytes, first_line: int) -> None:
        lower, within = block.lower(), cache(partial(self._within, block))

        def examples(starts: Iterable[int]) -> Iterator[Example]:
            line, counted = first_line, 0
            for start in sorted(starts):
                line, counted = line + block.count(b"\n", counted, start), start
                yield Example(name, line, _line(block, start).decode(errors="ignore"))

        for term in self._terms:
            if count := lower.count(term):
                self._counts[term] += count
                first = self._first[term]
                first += examples(islice(filter(within, _starts(lower, term)), KEPT - len(first)))
                if first:
                    backwards = filter(within, _starts_backwards(lower, term))
                    self._last[term] += examples(islice(backwards, KEPT))

    def _within(self, block: bytes, start: int) -> bool:
        """A line of a stack trace has the time of one above it."""
        if not self._calendar:
            return True
        for _ in range(ABOVE):
            if time := self._calendar.time(headers.parse(_line(block, start)).stamp):
                return self._since <= time < self._until
            start = block.rfind(b"\n", 0, max(start - 1, 0)) + 1
        return True

    def best(self, mask: Callable[[str], str]) -> list[Example]:
        """Rare terms and grave lines count most. A term inside a secret does not count."""
        kept = [line for term in self._terms for line in (*self._first[term], *self._last[term])]
        lines = [Example(e.file, e.line, mask(e.text)) for e in dict.fromkeys(kept)]

        def score(line: Example) -> float:
            text = (raw := line.text.encode()).lower()
            found = sum(1 / math.log(2 + self._counts[t]) for t in self._terms if t in text)
            return found * (1.5 if headers.parse(raw).level in ("warning", "error", "fatal") else 1)

        shapes: Counter[str] = Counter()
        best = []
        for line in sorted(filter(score, lines), key=score, reverse=True):
            shapes[shape := re.sub(r"\w*\d\w*", "0", line.text[:LONGEST])] += 1
            if shapes[shape] <= ALIKE:
                best.append(Example(line.file, line.line, line.text[:LONGEST]))
        return best[:MOST]


def _line(block: bytes, start: int) -> bytes:
    return ESCAPES.sub(b"", block[start : start + READ].partition(b"\n")[0])


def _starts(block: bytes, term: bytes) -> Iterator[int]:
    """Where each line with the term begins."""
    at = 0
    while at >= 0 and (at := block.find(term, at)) >= 0:
        yield block.rfind(b"\n", 0, at) + 1
        at = block.find(b"\n", at)


def _starts_backwards(block: bytes, term: bytes) -> Iterator[int]:
    start = len(block)
    while (at := block.rfind(term, 0, start)) >= 0:
        yield (start := block.rfind(b"\n", 0, at) + 1)
