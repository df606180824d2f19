"""Makes a large log fast to read: lines that were read the slow way teach a regex to know their like.

Lines are sorted by their outline, which is their punctuation alone, so all lines of one outline
fall into the same pieces. A piece starts out literal but for its numbers, and is widened only when
two lines of one kind differ there.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from string import ascii_letters, digits
from typing import Any

from nodbot.tools.logs.headers import LEVEL_OF
from nodbot.tools.logs.records import Kind
from nodbot.tools.logs.words import FAILURES, VERBS

_OUTLINES, _KINDS, _PIECES, _ALL_PIECES = 20_000, 150, 500, 400_000
_DELETED = (ascii_letters + digits + "_./-").encode() + bytes(range(0x80, 0xC0))
_WIDE = bytes.maketrans(bytes(range(0xC0, 0x100)), b"\xff" * 0x40)
_PIECE = re.compile(rb"([^\w./\x80-\xbf-][\x80-\xbf]*)")
_DIGITS = re.compile(rb"\d+")
_TIME = re.compile(rb"(?:%s){2}(?=%s[^:])" % (re.escape(rb"\d[^:]*+:"), re.escape(rb"\d[^")))

_TELLING = sorted([*FAILURES.split("|"), *(rf"{word}\b" for word in (*VERBS, *LEVEL_OF))])


def _none_of(words: list[str]) -> bytes:
    """By their first letters, which `re` tries far more quickly than words of either case."""
    rests: dict[str, list[str]] = {}
    for word in words:
        rests.setdefault(word[0].lower(), []).append(word[1:])
    ways = (f"[{first}{first.upper()}](?i:{'|'.join(rest)})" for first, rest in rests.items())
    return f"(?!{'|'.join(ways)})".encode()


_WORD = _none_of([word for word in _TELLING if word.isascii()])
_CHARACTER = f"(?!{'|'.join(w for w in FAILURES.split('|') if not w.isascii())})".encode()
# How a piece may begin, the narrowest first. The outline vouches for the rest of it.
_NUMBER = rb"\d"
_BEGINNINGS = (_NUMBER, rb"/", rb"[A-Za-z_-]*+[\d/]", rb"[A-Za-z_-]*+(?:[\d/]|\.\w)", _WORD)
_FOR_PIECES = [re.compile(beginning) for beginning in _BEGINNINGS]
_FOR_CHARACTERS = [re.compile(_CHARACTER + rb"[\xc0-\xff][\x80-\xbf]*+")]


NO_SHORTCUT: tuple[Callable[[bytes], Any], list[Kind]] = (lambda _: None), []


def outlines(chunk: bytes) -> list[bytes]:
    return chunk.translate(_WIDE, _DELETED).split(b"\n")


@dataclass(slots=True)
class _Lesson:
    """For each piece: a sample, and the classes that fit all that it has been, if it has varied."""

    samples: list[bytes]
    classes: dict[int, list[re.Pattern[bytes]]] = field(default_factory=dict)

    def widen(self, pieces: list[bytes]) -> None:
        for i, (sample, piece) in enumerate(zip(self.samples, pieces, strict=True)):
            if sample != piece and (i in self.classes or _letters(sample) != _letters(piece)):
                fitting = self.classes.get(i) or _fitting(sample, i)
                if fitting := [c for c in fitting if c.match(piece)]:
                    self.classes[i] = fitting

    def steps(self, pin: bytes) -> list[bytes]:
        """`re` skips to one given byte many times faster than it checks a class of them."""
        steps = []
        for i, sample in enumerate(self.samples):
            fitting = self.classes.get(i)
            if not fitting and sample[:1].isdigit() and sample != pin:
                fitting = _FOR_PIECES
            if not fitting:
                steps.append(_DIGITS.sub(rb"\\d++", re.escape(sample)) if sample != pin else sample)
            elif i % 2:
                steps.append(fitting[0].pattern)
            else:
                after = b"".join(self.samples[i + 1 : i + 2])[:1] or b"\n"
                stop = rb"\xc0-\xff" if i + 1 in self.classes else re.escape(after)
                steps.append(fitting[0].pattern + b"[^%s]*+" % stop)
        return [step for step in steps if step]


def _letters(piece: bytes) -> bytes:
    return _DIGITS.sub(b"0", piece)


def _fitting(sample: bytes, place: int) -> list[re.Pattern[bytes]]:
    return [c for c in (_FOR_CHARACTERS if place % 2 else _FOR_PIECES) if c.match(sample)]


@dataclass(slots=True)
class _Outline:
    lessons: dict[Kind, _Lesson] = field(default_factory=dict)
    misses: int = 0
    compiled: int = 0  # how often


class Shortcuts:
    """`ready` has, for an outline, a matcher, and the kind that each of its groups stands for."""

    def __init__(self) -> None:
        self.ready: dict[bytes, tuple[Callable[[bytes], Any], list[Kind]]] = {}
        self._outlines: dict[bytes, _Outline] = {}
        self._size = 0

    def learn(self, outline: bytes, line: bytes, kind: Kind) -> None:
        if 2 * len(outline) > _PIECES or len(line) > 10 * _PIECES:
            return
        if self._size > _ALL_PIECES or len(self._outlines) > _OUTLINES:
            self.keep(lambda _: False)
        if not (known := self._outlines.get(outline)):
            self._outlines[outline] = _Outline()  # many are never seen again
            return
        if len(pieces := _PIECE.split(line)) != 2 * len(outline) + 1:
            return  # it is not UTF-8
        if kind in known.lessons:
            known.lessons[kind].widen(pieces)
        elif len(known.lessons) < _KINDS:
            known.lessons[kind] = _Lesson(pieces)
            self._size += len(pieces) + len(line) // 20
        known.misses += 1
        # Compiling a lesson costs as much as reading ten lines slowly, and may not help.
        if known.misses >= 8 * len(known.lessons) << known.compiled // 2:
            known.misses, known.compiled = 0, known.compiled + 1
            self._compile(outline, known.lessons)

    def keep(self, wanted: Callable[[Kind], bool]) -> None:
        for outline, known in list(self._outlines.items()):
            if not (lessons := {k: v for k, v in known.lessons.items() if wanted(k)}):
                del self._outlines[outline]
            if len(lessons) < len(known.lessons):
                known.lessons, known.compiled = lessons, 0
                self.ready.pop(outline, None)
        kept = (v.samples for known in self._outlines.values() for v in known.lessons.values())
        self._size = sum(len(samples) + sum(map(len, samples)) // 20 for samples in kept)

    def _compile(self, outline: bytes, lessons: dict[Kind, _Lesson]) -> None:
        rows = [(lesson.steps(kind.pin), kind) for kind, lesson in lessons.items()]
        kinds = [rows[0][1]]  # groups count from 1
        self.ready[outline] = re.compile(_tree(rows, 0, kinds)).fullmatch, kinds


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
    return _TIME.sub(b"", b"".join(first[start:at])) + b"(?:%s)" % b"|".join(ways)
