"""What a model has read of a change, and what is left for it after a push.

A changed line is known by its text and that of the line before it, and a block of them also by the
line after it. So no line number or commit counts, and moving or taking out a line shows as plainly
as adding one.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import TypeVar

from nodbot.tools.changes import Change
from nodbot.tools.diffs import HUNK, FileDiff, Line
from nodbot.tools.reviews.spots import digest

# By the digest of a file's path: its tokens, end to end. A large file has one digest of them all.
Read = Mapping[str, str]
T = TypeVar("T")

AROUND = 10  # lines shown on either side of one that is new
ROOM = 400_000  # characters that are kept of one merge request
_WIDTH = 6
_CONTEXT = 3  # unchanged lines that a diff shows on either side of a block


def unread(change: Change, read: Read) -> Change:
    """The change without what was read, but for a few lines around what was not."""
    if not read:
        return change
    keys = sorted(read.keys() - {_key(file.path) for file in change.files})[:100]
    vanished = {read[key]: set(_split(read[key])) for key in keys}
    left = (_left(f, _earlier(f, read, vanished)) for f in change.files if not f.skip)
    return replace(change, files=[file for file in left if file])


def note(change: Change, read: Read, reviewed: Callable[[FileDiff], bool]) -> dict[str, str]:
    """What has been read now. Of a file that was not `reviewed`, it is what had been before."""
    noted, room = {}, ROOM
    for file in change.files:
        tokens = _joined(file) if reviewed(file) else read.get(_key(file.path), "")
        if len(tokens) > max(room, 2 * _WIDTH):
            tokens = _whole(tokens)
        if tokens:
            noted[_key(file.path)] = tokens
            room -= len(tokens)
    return noted


def content(change: Change) -> str:
    """The same after a rebase, and different after any other push that a diff shows."""
    return digest("\n".join(sorted(f"{file.path} {_joined(file)}" for file in change.files)), 20)


def _key(path: str) -> str:
    return digest(path, 10)


def _whole(tokens: str) -> str:
    return "=" + digest(tokens, 2 * _WIDTH - 1)


def _joined(file: FileDiff) -> str:
    return "".join(token for _, token in _tokens(file, list(file.lines())))


def _tokens(file: FileDiff, lines: list[Line]) -> Iterator[tuple[int | None, str]]:
    """Each with its place in `lines`. The first is for the file as a whole."""
    kind = (file.status == "D", file.mode_changed and file.new_mode, file.new_mode == "120000")
    yield None, digest(str(kind), _WIDTH)
    for start, end in _hunks(lines):
        rows = [at for at in range(start + 1, end) if lines[at].mark != "\\"]
        old, passed = [lines[at].text for at in rows if lines[at].mark != "+"], 0
        for changed, block in groupby(rows, lambda at: lines[at].mark != " "):
            before = _landmark(old[max(passed - _CONTEXT, 0) : passed][::-1])
            for at in block:
                passed += lines[at].mark != "+"
                if changed:
                    row = lines[at].mark + lines[at].text
                    yield at, digest(f"{before}\n{row}", _WIDTH)
                    before = row
            if changed:
                yield at, digest(f"{before}\n{_landmark(old[passed : passed + _CONTEXT])}", _WIDTH)


def _landmark(outwards: Sequence[str]) -> str:
    """A blank line or a bracket is found anywhere, so it does not say where a block is."""
    return next((f" {text.strip()}" for text in outwards if re.search(r"\w", text)), "")


def _hunks(lines: list[Line]) -> Iterator[tuple[int, int]]:
    return pairwise([*(at for at, line in enumerate(lines) if line.mark[0] == "@"), len(lines)])


def _split(tokens: str) -> list[str]:
    return [tokens[at : at + _WIDTH] for at in range(0, len(tokens), _WIDTH)]


def _earlier(file: FileDiff, read: Read, vanished: Mapping[str, set[str]]) -> str:
    """Its tokens as they were read, perhaps under the name of a file that has `vanished`."""
    if (key := _key(file.path)) in read or file.status not in "AR" or not vanished:
        return read.get(key, "")
    if (whole := _whole(joined := _joined(file))) in vanished:
        return whole
    mine = set(_split(joined))
    best = max(vanished, key=lambda tokens: (tokens == joined, len(mine & vanished[tokens])))
    return best if 2 * len(mine & vanished[best]) > len(mine) else ""


def _left(file: FileDiff, earlier: str) -> FileDiff | None:
    lines = list(file.lines())
    places, tokens = zip(*_tokens(file, lines), strict=True)
    if earlier in ("".join(tokens), _whole("".join(tokens))):
        return None
    if not earlier or earlier.startswith("="):
        return file
    # Of two equal lines nobody can tell which is the new one, so both are read.
    new = Counter(tokens) - Counter(_split(earlier))
    wanted = {at for at, token in zip(places, tokens, strict=True) if token in new}
    # A change that was undone is in no diff. What it may have guarded lies on either side of it.
    joins = Counter(_ring(tokens)) - Counter(_ring(_split(earlier)))
    for ends, pair in zip(_ring(places), _ring(tokens), strict=True):
        if pair in joins and not any(token in new for token in pair):
            wanted.update(ends)
    return replace(file, patch="".join(_windows(lines, wanted - {None}))) if wanted else file


def _ring(items: Sequence[T]) -> Iterator[tuple[T, T]]:
    """Each with the next, and the last with the first."""
    return pairwise([*items, items[0]])


def _windows(lines: list[Line], wanted: set[int]) -> Iterator[str]:
    """Hunks of their own, with true line numbers, each within one of the file's."""
    for start, end in _hunks(lines):
        here = wanted.intersection(range(start, end))
        shown = {near for at in here for near in range(at - AROUND, at + AROUND + 1)}
        header = HUNK.match(lines[start].mark)
        old, rows = int(header[1]) if header else 0, list[Line]()
        for at in range(start + 1, end + 1):
            if at < end and at in shown:
                rows.append(lines[at])
            elif rows:
                olds = sum(row.mark in " -" for row in rows)
                news = sum(row.in_new_file for row in rows)
                yield f"@@ -{old - olds},{olds} +{rows[0].number},{news} @@{lines[start].text}\n"
                yield from (f"{row.mark}{row.text}\n" for row in rows)
                rows = []
            old += at < end and lines[at].mark in " -"
