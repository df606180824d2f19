"""Picks the lines that a question is about, from the blocks on their way to the miner."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise

from nodbot.tools.logs.summary import Example

MOST_TERMS, KEPT, MOST, ALIKE = 12, 10, 30, 3
LONGEST, READ = 500, 4000  # of a line: what is shown; what is masked first, or half would show
_COMMON = """about after all and any are been before between but can cause caused could did does
    during find for from get going had happen happened happening has have here how into its just
    keep keeps last line lines log logs look many mean much not often our out please see should
    show since some tell than that the their them then there these they this time times was were
    what when where which while who why will with would wrong you""".split()  # noqa: SIM905
_FILLER = re.compile(
    "为什么|怎么回事|怎么|什么|时候|多少|哪些|哪个|是否|原因|日志|发生|[的了吗呢是有在请]"
)
_COLOUR = re.compile(r"\x1b\[[0-?]{0,40}[@-~]")


def terms(question: str) -> list[str]:
    """Its telling words, without their endings. Chinese has no spaces, so it goes by pairs."""
    text = question.lower()
    words = re.findall(r"[^\W\u3400-\u9fff](?:[\w./:@-](?<![\u3400-\u9fff]))*", text)
    found = [
        re.sub(r"(?<=^[a-z]{4})([a-z]*?)(?:ing|ures?|ed|s)$", r"\1", word)
        for word in (word.rstrip("./:@-") for word in words)
        if len(word) >= 3 and word not in _COMMON
    ]
    for run in re.findall("[\u3400-\u9fff]+", _FILLER.sub(" ", text)):
        found += map("".join, pairwise(run))
    return list(dict.fromkeys(found))[:MOST_TERMS]


class Finder:
    """It keeps each term's first and last few lines. `within` judges a line by its time."""

    def __init__(self, question: str, within: Callable[[bytes], bool]) -> None:
        self._terms, self._within = [term.encode() for term in terms(question)], within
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
        lower = block.lower()
        for term in self._terms:
            self._counts[term] += lower.count(term)
            first, line, counted = self._first[term], first_line, 0
            for start, end in islice(_lines_with(lower, term), 100 * KEPT):
                if self._within(raw := block[start : min(end, start + READ)]):
                    line, counted = line + block.count(b"\n", counted, start), start
                    found = Example(name, line, raw.decode(errors="ignore"))
                    (first if len(first) < KEPT else self._last[term]).append(found)

    def best(self, mask: Callable[[str], str]) -> list[Example]:
        """Rare terms count most. One that is found only inside a secret does not count."""
        kept = [line for term in self._terms for line in (*self._first[term], *self._last[term])]
        lines = [
            Example(e.file, e.line, mask(_COLOUR.sub("", e.text))) for e in dict.fromkeys(kept)
        ]

        def score(line: Example) -> float:
            text = line.text.encode().lower()
            return sum(1 / math.log(2 + self._counts[t]) for t in self._terms if t in text)

        shapes: Counter[str] = Counter()
        best = []
        for line in sorted(filter(score, lines), key=score, reverse=True):
            shapes[shape := re.sub(r"\w*\d\w*", "0", line.text[:LONGEST])] += 1
            if shapes[shape] <= ALIKE:
                best.append(Example(line.file, line.line, line.text[:LONGEST]))
        return best[:MOST]


def _lines_with(block: bytes, term: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (at := block.find(term, end)) >= 0:
        if (end := block.find(b"\n", at)) < 0:
            end = len(block)
        yield block.rfind(b"\n", 0, at) + 1, end
