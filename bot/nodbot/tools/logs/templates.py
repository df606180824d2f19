"""The templates of a log, and what was counted for each."""

import hashlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

from nodbot.tools.logs import families, grouping
from nodbot.tools.logs.summary import Example, Level
from nodbot.tools.logs.times import UNDATED
from nodbot.tools.logs.words import ANY, VALUE, Words, is_failure, may_fail, plain, split, threes

MOST = 10_000  # at one time; a fifth more for errors, so that noise cannot crowd them out
_COMPARED = 2000  # the commonest, which may join in families
_EVER = 2_000_000
_WORDS = 400_000
BLANK, OTHER = 0, 1  # the numbers of blank lines, and of those for which there was no room
NEVER = 1 << 60


def id_of(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]


@dataclass(slots=True, eq=False)
class Tally:
    """The records of one template at one level, or of one trace. `times` are still to be added."""

    number: int = OTHER
    level: Level = ""
    is_error: bool = False
    count: int = 0
    first: int = NEVER
    last: int = UNDATED
    example: Example | None = None
    order: tuple[int, int] = (NEVER, 0)  # the example's stream and line
    times: list[int] = field(default_factory=list)

    @property
    def rank(self) -> int:
        """1 if it is harmless, 2 for a warning and 3 for an error."""
        return 3 if self.is_error else 2 if self.level == "warning" else 1

    def add(self, other: "Tally") -> None:
        self.count += other.count
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        if other.order < self.order:
            self.example, self.order = other.example, other.order


@dataclass(slots=True, eq=False)
class Shape:
    """`known` is the highest `Tally.rank` at which an earlier look saw it."""

    number: int
    words: Words
    gaps: Words = ()
    known: int = 0
    tallies: dict[Level, Tally] = field(default_factory=dict)
    hints: Words = ()
    shown: Words = ()  # its words, less those in which its family differs

    def hinted(self) -> Words:
        """Its words as they are remembered, since its gaps are not."""
        if self.gaps and not self.hints:
            self.hints = families.hinted(self.words, self.gaps)
        return self.hints or self.words

    def size(self) -> int:
        return sum(tally.count for tally in self.tallies.values())

    def has_errors(self) -> bool:
        return self.known == 3 or any(tally.is_error for tally in self.tallies.values())

    def tally(self, level: Level) -> Tally:
        if level not in self.tallies:
            self.tallies[level] = Tally(self.number, level, _is_error(self.words, level))
        return self.tallies[level]

    def absorb(self, other: "Shape") -> None:
        self.known = max(self.known, other.known)
        if not self.gaps and len(other.words) == len(self.words):
            self.gaps = other.gaps
        for level, tally in other.tallies.items():
            self.tally(level).add(tally)


def _is_error(words: Words, level: Level) -> bool:
    """With no level, a word of failure tells, unless as in "no errors" or "timeout=5"."""
    if level:
        return level in ("error", "fatal")
    return any(
        is_failure(word)
        and before not in ("no", "No", "without")
        and not (word == "failed" and before == VALUE and {"passed", "succeeded"} & {*words})
        and not (word.lower() in ("errors", "failures", "timeout") and VALUE in (before, after))
        for before, word, after in threes(words)
    )


def _weight(words: Words) -> int:
    return len(words) + sum(map(len, words)) // 20


class Templates:
    def __init__(self, known: Iterable[tuple[Words, int]]) -> None:
        self.shapes: dict[Words, Shape] = {}
        self.other = Shape(OTHER, ())
        self._merged = array("I", [BLANK, OTHER])  # for each number, the one that took it over
        self._size, self._settled = 0, True
        self._beginnings: set[Words] = set()  # of all shapes, once there is no room
        for hints, rank in known:
            shape = self._create(families.bare(hints))
            shape.known, shape.hints = rank, hints
        self._patterns = grouping.Patterns(self.shapes)
        self._room = len(self.shapes), self._size

    def resolve(self, words: Words) -> Words:
        return words if words in self.shapes else self._patterns.covering(words) or words

    def tally(self, words: Words, gaps: Words, level: Level) -> Tally:
        if not (shape := self.shapes.get(self.resolve(words))):
            if self._fullness() >= 1 + 0.2 * _is_error(words, level):
                self._beginnings = self._beginnings or {known[:2] for known in self.shapes}
                return self.other.tally(level)
            shape = self._create(words)
        if not shape.gaps and len(gaps) == len(shape.words) + 1:
            shape.gaps = gaps
        return shape.tally(level)

    def has_no_room(self, message: str, level: Level) -> bool:
        """Told from its first words, so that a flood of noise need not be taken apart."""
        if not self._beginnings or (fullness := self._fullness()) < 1:
            return False
        if fullness < 1.2 and (level in ("error", "fatal") or (not level and may_fail(message))):
            return False
        first = split(message[:32])[0][:-1]  # the last may have been cut
        ways = product(*((word, ANY) for word in first[:2]))
        return len(first) >= 2 and self._beginnings.isdisjoint(ways)

    def _fullness(self) -> float:
        shapes, size = len(self.shapes) - self._room[0], self._size - self._room[1]
        return max(shapes / MOST, size / _WORDS, len(self._merged) / _EVER)

    def _create(self, words: Words) -> Shape:
        if self._beginnings:
            self._beginnings.add(words[:2])
        shape = self.shapes[words] = Shape(len(self._merged), words)
        self._merged.append(shape.number)
        self._size += _weight(words)
        self._settled = False
        return shape

    def generalise(self) -> bool:
        """Merges the shapes that differ only in values, and says whether there were any."""
        if self._settled:
            return False
        moves = [move for move in grouping.generalise(self.shapes).items() if move[0] != move[1]]
        for words, pattern in moves:
            old, new = self.shapes.pop(words), self.shapes.get(pattern) or self._create(pattern)
            new.absorb(old)
            self._merged[old.number] = new.number
            self._size -= _weight(words)
        self._patterns, self._settled = grouping.Patterns(self.shapes), True
        return bool(moves)

    def pending(self) -> list[Tally]:
        shapes = (self.other, *self.shapes.values())
        return [tally for shape in shapes for tally in shape.tallies.values() if tally.times]

    def final(self, number: int) -> int:
        while self._merged[number] != number:
            number = self._merged[number]
        return number

    def ids(self) -> dict[int, str]:
        """Shapes of one family share an id. This also settles how each is `shown`."""
        shapes = sorted(self.shapes.values(), key=lambda shape: (-shape.size(), shape.words))
        forms = {shape: plain(shape.words) for shape in shapes}
        errors = {form for shape, form in forms.items() if shape.has_errors()}
        rest = [shape for shape in shapes if forms[shape] not in errors][:_COMPARED]
        hints = {forms[shape]: shape.hinted() for shape in rest}
        united, ids = families.unite(hints.values(), errors), {BLANK: "blank", OTHER: "other"}
        for shape, form in forms.items():
            family, shown = united[hints[form]] if form in hints else (form, ())
            shape.shown = shown if len(shown) == len(shape.words) else shape.words
            ids[shape.number] = id_of(" ".join(family))
        return ids
