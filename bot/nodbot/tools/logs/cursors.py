"""How far a schedule has read, by content: names and inodes change as logs are rotated.

A cursor fits any stream that has the same first bytes, and the same bytes before its offset. So it
follows a file that is renamed, copied or compressed, and lets go of one that is truncated.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from nodbot.tools.logs.decoding import MARK, Text
from nodbot.tools.logs.opening import Reader
from nodbot.tools.logs.sources import Found

START = 1024  # bytes that are a stream's first
SPARE = 200  # cursors that fit no file now: a copy may turn up later
SETTLED = 3600  # seconds after which a last line with no line end is not half-written


@dataclass(frozen=True)
class Cursor:
    """While a file has the `stamp`, it has nothing more."""

    start: str
    offset: int
    mark: str
    lines: int
    stamp: str = ""


class Follower:
    def __init__(self, cursors: list[Cursor], now: float) -> None:
        self._old, self._now = cursors, now
        self._new: list[Cursor] = []

    @property
    def cursors(self) -> list[Cursor]:
        places = {replace(cursor, stamp="") for cursor in self._new}
        old = dict.fromkeys(replace(cursor, stamp="") for cursor in self._old)
        return [*self._new, *[cursor for cursor in old if cursor not in places][:SPARE]]

    def unchanged(self, file: Found) -> bool:
        stamp = _stamp(file)
        self._new += (kept := [cursor for cursor in self._old if cursor.stamp == stamp])
        return bool(kept)

    def added(self, file: Found, reader: Reader, text: Text) -> tuple[int, Iterator[bytes]]:
        """How many lines come before what is new in this stream, and what is new."""
        last, alike = self._furthest(reader)
        if reader.broken and (alike or len(reader.head) < START):
            # It is being compressed from a file that has been read, or it is too soon to tell.
            return 0, iter(())
        lines = last.lines if last else 0
        if last:
            text.offset, text.mark = last.offset, _before(reader, last.offset)
        return lines, self._blocks(file, reader, text, lines)

    def _furthest(self, reader: Reader) -> tuple[Cursor | None, bool]:
        """The furthest cursor that fits, and whether one that starts alike lies past the end."""
        best, starts = None, {}
        for cursor in sorted({*self._old, *self._new}, key=lambda cursor: cursor.offset):
            if (size := min(cursor.offset, START)) not in starts:
                starts[size] = _digest(reader.head[:size])
            if cursor.start != starts[size] or (best and best.offset == cursor.offset):
                continue
            mark = _before(reader, cursor.offset)
            if len(mark) < min(cursor.offset, MARK):
                return best, True
            best = cursor if _digest(mark) == cursor.mark else best
        return best, False

    def _blocks(self, file: Found, reader: Reader, text: Text, lines: int) -> Iterator[bytes]:
        settled = self._now - file.status.st_mtime > SETTLED
        for block in text.blocks(lambda: settled or (reader.packed and not reader.broken)):
            lines += block.count(b"\n")
            yield block
        if text.offset:
            start = _digest(reader.head[: min(text.offset, START)])
            stamp = _stamp(file) if text.finished else ""
            self._new.append(Cursor(start, text.offset, _digest(text.mark), lines, stamp))


def _before(reader: Reader, offset: int) -> bytes:
    reader.seek(max(offset - MARK, 0))
    return reader.read(min(offset, MARK))


def _stamp(file: Found) -> str:
    status = file.status
    return _digest(repr((file.path, status.st_ino, status.st_size, status.st_mtime_ns)).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
