"""Makes a large log fast to read: lines that were read slowly teach a regex to know their like.

Lines are sorted by their outline, which is their punctuation alone, so all lines of one outline
fall into the same pieces: a word, a mark, a word, and so on. A word of a message starts out literal
but for its numbers, and is widened only when two lines of one kind differ there. No regex accepts
a level or a word of failure that it has not been shown.
"""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from string import ascii_letters, digits
from typing import Any

import numpy as np

from nodbot.tools.logs.headers import LEVEL_OF
from nodbot.tools.logs.records import Kind
from nodbot.tools.logs.words import FAILURES, VERBS

_Matcher = Callable[[list[bytes]], list[Kind | None]]

_OUTLINES, _KINDS, _PIECES, _ALL_PIECES = 20_000, 150, 500, 400_000
_TWINS, _PATIENCE, _REST = 6_000_000, 1_200_000, 60_000_000  # bytes
_DELETED = (ascii_letters + digits + "_./-").encode() + bytes(range(0x80, 0xC0))
_WIDE = bytes.maketrans(bytes(range(0xC0, 0x100)), b"\xff" * 0x40)
_MARK = re.compile(rb"([^\w./\x80-\xbf-][\x80-\xbf]*)")
_DIGITS, _NUMBER = re.compile(rb"\d+"), re.compile(rb"\d[\da-f.-]*+")


def _none_of(words: list[str]) -> bytes:
    """By their first letters, which `re` tries far more quickly than words of either case."""
    rests: dict[str, list[str]] = {}
    for word in filter(str.isascii, words):
        rests.setdefault(word[0].lower(), []).append(word[1:])
    ways = (
        f"{a}(?i:{'|'.join(rest)})"
        for first, rest in rests.items()
        for a in {*first, *first.upper()}
    )
    return f"(?!{'|'.join(sorted(ways))})".encode()


_TELLING = [*FAILURES.split("|"), *(rf"{word}\b" for word in VERBS)]
_CHINESE = "|".join(word for word in (*FAILURES.split("|"), *LEVEL_OF) if not word.isascii())
_LEVEL = re.compile(rf"(?i:(?<![a-z])(?:{'|'.join(LEVEL_OF)})(?![a-z]))|^[\x80-\xff]".encode())
# How a word may begin, the narrowest first. The outline vouches for the rest of it.
_VALUES = (rb"\d", rb"/", rb"[A-Za-z_-]*+[\d/]", rb"[A-Za-z_-]*+[\d/.](?<!\.(?!\w))")
_IN_MESSAGE, _IN_HEADER = (
    [re.compile(beginning) for beginning in (*_VALUES, _none_of(words))]
    for words in (_TELLING, _TELLING + [rf"{word}\b" for word in LEVEL_OF])
)
_CHARACTER = [re.compile(rf"(?!{_CHINESE})[\xc0-\xff][\x80-\xbf]*+".encode())]


@dataclass(slots=True)
class _Lesson:
    """`header` counts its pieces. `wider` has what fits all that a piece was, if it has varied."""

    pieces: list[bytes]
    header: int
    wider: dict[int, list[re.Pattern[bytes]]] = field(default_factory=dict)

    def widen(self, pieces: list[bytes]) -> None:
        for i, (old, new) in enumerate(zip(self.pieces, pieces, strict=True)):
            if old != new and (i in self.wider or _DIGITS.sub(b"0", old) != _DIGITS.sub(b"0", new)):
                ways = _IN_HEADER if i < self.header or _LEVEL.search(old) else _IN_MESSAGE
                ways = _CHARACTER if i % 2 else ways
                fitting = self.wider.get(i) or [way for way in ways if way.match(old)]
                if fitting := [way for way in fitting if way.match(new)]:
                    self.wider[i] = fitting

    def steps(self, kind: Kind) -> Iterator[bytes]:
        """`re` skips to one given byte many times faster than it checks a class of them."""
        passed = b""  # the marks after words that play no part
        for i in range(0, len(self.pieces), 2):
            word, mark = self.pieces[i : i + 2]
            number = word[:1].isdigit() and word != kind.pin
            unread = number or (kind.level and not kind.pin and not _LEVEL.search(word))
            blank = word in (b"", b"-") and i not in self.wider  # quicker to match than to skip
            if i + 1 < self.header and unread and mark.isascii() and not blank:
                passed += mark
                continue
            yield from _skips(passed)
            passed = b""
            if fitting := self.wider.get(i, _IN_MESSAGE if number else None):
                stop = rb"\xc0-\xff" if mark >= b"\xc0" else re.escape(mark[:1])
                yield fitting[0].pattern + b"[^%s]*+" % stop
            elif word:
                yield word if word == kind.pin else _DIGITS.sub(rb"\\d++", re.escape(word))
            yield self.wider[i + 1][0].pattern if i + 1 in self.wider else re.escape(mark)


def _skips(marks: bytes) -> Iterator[bytes]:
    while marks:
        at = max(map(marks.index, marks))
        yield b"[^%s]*+%s" % ((re.escape(marks[at : at + 1]),) * 2)
        marks = marks[at + 1 :]


def without_numbers(chunk: bytes) -> bytes:
    """Does what `_NUMBER.sub(b"0", chunk)` does, many times faster, with one bit for each byte."""
    text = np.frombuffer(chunk, np.uint8)
    values = text - ord("0")  # a lower byte wraps around
    is_digit = values < 10
    goes_on = is_digit | (text - ord("a") < 6) | (text - ord("-") < 2)
    digit, run = (
        int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
        for bits in (is_digit, goes_on)
    )
    number = (((run + digit) ^ run) | digit) & run  # a carry runs from a digit to the run's end
    tails = np.frombuffer((number & number << 1).to_bytes(len(text) // 8 + 1, "little"), np.uint8)
    kept = np.unpackbits(~tails, count=len(text), bitorder="little").view(np.bool_)
    return (text - values * is_digit).compress(kept).tobytes()


@dataclass(slots=True)
class _Outline:
    lessons: dict[Kind, _Lesson] = field(default_factory=dict)
    misses: int = 0
    compiled: int = 0  # how often


class Shortcuts:
    def __init__(self) -> None:
        self._ready: dict[bytes, _Matcher] = {}
        self._outlines: dict[bytes, _Outline] = {}
        self._twins: dict[bytes, Kind] = {}  # by their text, with every number a zero
        self._size = self._twins_size = 0
        self._patience = _PATIENCE  # twins are tried for so long though they are rare; then rest

    def kinds(self, chunk: bytes, lines: list[bytes]) -> list[Kind | None]:
        """The kind of each line, with its end, if known. Twins are quickest, where they work."""
        if self._patience <= 0:
            rested = self._patience < -_REST
            self._patience = _PATIENCE // 2 if rested else self._patience - len(chunk)
            return self._matched(chunk, lines)
        keys = io.BytesIO(without_numbers(chunk)).readlines()
        kinds = list(map(self._twins.get, keys))
        if missing := [] if all(kinds) else [i for i, kind in enumerate(kinds) if not kind]:
            rest = [lines[i] for i in missing]
            for i, kind in zip(missing, self._matched(b"".join(rest), rest), strict=True):
                kinds[i] = kind
                self._add_twin(keys[i], kind)
        gain = len(chunk) if len(missing) < len(lines) / 4 else -len(chunk)
        self._patience = min(self._patience + gain, _PATIENCE)
        return kinds

    def kind(self, line: bytes) -> Kind | None:
        """A second try, since the lines before it in its chunk may have taught enough."""
        matcher = self._ready.get(_outline(line))
        return matcher([line])[0] if matcher else None

    def _matched(self, chunk: bytes, lines: list[bytes]) -> list[Kind | None]:
        """Lines go on their outline's pile. It becomes their kinds, with the first on top."""
        piles = defaultdict[bytes, list[Any]](list)
        own = list(map(piles.__getitem__, io.BytesIO(_outline(chunk))))
        any(map(list.append, own, lines))
        for outline, pile in piles.items():
            matcher = self._ready.get(outline)
            pile[:] = matcher(pile[::-1]) if matcher else [None] * len(pile)
        return list(map(list.pop, own))

    def _add_twin(self, key: bytes, kind: Kind | None) -> None:
        if kind and not kind.pin:
            if self._twins_size > _TWINS:
                self._twins, self._twins_size = {}, 0
            self._twins[key] = kind
            self._twins_size += len(key) + 100

    def learn(self, line: bytes, message: bytes, kind: Kind) -> None:
        if self._patience > 0:
            self._add_twin(_NUMBER.sub(b"0", line), kind)
        outline = _outline(line)
        if 2 * len(outline) > _PIECES or len(line) > 10 * _PIECES:
            return
        if self._size > _ALL_PIECES or len(self._outlines) > _OUTLINES:
            self.keep(lambda _: False)
        if not (known := self._outlines.get(outline)):
            self._outlines[outline] = _Outline()  # many are never seen again
            return
        if len(pieces := _pieces(line)) != 2 * len(outline) or not _is_whole(line):
            return
        if kind in known.lessons:
            known.lessons[kind].widen(pieces)
        elif len(known.lessons) < _KINDS:
            said = _pieces(message) if message != b"\n" and line.endswith(message) else pieces
            known.lessons[kind] = _Lesson(pieces, len(pieces) - len(said))
            self._size += len(pieces) + len(line) // 20
        known.misses += 1
        # Compiling a lesson costs as much as reading several lines slowly, and may not help.
        if known.misses >= 5 * len(known.lessons) << known.compiled // 3:
            known.misses, known.compiled = 0, known.compiled + 1
            self._ready[outline] = _matcher(known.lessons)

    def keep(self, wanted: Callable[[Kind], bool]) -> None:
        self._twins = {key: kind for key, kind in self._twins.items() if wanted(kind)}
        for outline, known in list(self._outlines.items()):
            if not (lessons := {k: v for k, v in known.lessons.items() if wanted(k)}):
                del self._outlines[outline]
            if len(lessons) < len(known.lessons):
                known.lessons, known.compiled = lessons, 0
                self._ready.pop(outline, None)
        kept = (v.pieces for known in self._outlines.values() for v in known.lessons.values())
        self._size = sum(len(pieces) + sum(map(len, pieces)) // 20 for pieces in kept)


def _outline(text: bytes) -> bytes:
    return text.translate(_WIDE, _DELETED)


def _pieces(line: bytes) -> list[bytes]:
    return _MARK.split(line)[:-1]  # the last mark is the line's end


def _is_whole(line: bytes) -> bool:
    return line.isascii() or line.decode(errors="ignore").encode() == line


def _matcher(lessons: dict[Kind, _Lesson]) -> _Matcher:
    rows = [(list(lesson.steps(kind)), kind) for kind, lesson in lessons.items()]
    if len(rows) == 1:
        return partial(_all_at_once, re.compile(b"(?>%s)*+" % b"".join(rows[0][0])), rows[0][1])
    kinds: list[Any] = [None]  # of each group
    match: Callable[[bytes], Any] = re.compile(_tree(rows, 0, kinds)).match
    return lambda lines: [found and kinds[found.lastindex] for found in map(match, lines)]


def _all_at_once(pattern: Any, kind: Kind, lines: list[bytes]) -> list[Kind | None]:
    """One match goes on until a line does not fit, since beginning one is a third of its cost.

    No step passes a mark that it does not count, so none can run on into the next line.
    """
    kinds: list[Kind | None] = [kind] * len(lines)
    text, at, i = b"".join(lines), 0, -1
    while (end := pattern.match(text, at).end()) < len(text):
        i += text.count(b"\n", at, end) + 1
        kinds[i], at = None, text.index(b"\n", end) + 1
    return kinds


def _tree(rows: list[tuple[list[bytes], Kind]], at: int, kinds: list[Kind]) -> bytes:
    """One pattern for them all, in which a common beginning is matched once."""
    start, first = at, rows[0][0]
    while at < len(first) and all(steps[at : at + 1] == [first[at]] for steps, _ in rows):
        at += 1
    branches: dict[bytes, list[tuple[list[bytes], Kind]]] = {}
    for row in rows:
        branches.setdefault(b"".join(row[0][at : at + 1]), []).append(row)
    ways = []
    for step in sorted(branches, key=lambda step: (step.startswith(b"(?!"), b"[" in step)):
        if step:
            ways.append(_tree(branches[step], at, kinds))
        else:
            kinds.append(branches[step][0][1])
            ways.append(b"()")
    return b"".join(first[start:at]) + (b"(?:%s)" % b"|".join(ways) if ways[1:] else ways[0])
