"""Lays a change out for a model, in parts that fit its window. Nothing is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from nodbot.tools.changes import Change
from nodbot.tools.diffs import FileDiff, Line

# Sizes are in bytes of UTF-8: a token is about three, in code and in Chinese alike.
BYTES_PER_TOKEN = 3
INSTRUCTIONS = 900  # tokens for the prompt and its schema
LARGEST = 100_000  # a model that could take more reads it less closely
_STATUS = {"A": "new file", "D": "deleted", "T": "type changed", "R": "renamed", "C": "copied"}


class Row(NamedTuple):
    """A line of a file's diff as a model sees it. With no `line`, it is the file's heading."""

    file: FileDiff
    line: Line | None
    text: str


@dataclass
class Part:
    """What one prompt shows: the author's `purpose`, then the rows."""

    purpose: str = ""
    rows: list[Row] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(row.file.path for row in self.rows))

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.purpose, *(row.text for row in self.rows)]))

    @property
    def size(self) -> int:
        return _size(self.text)

    def lines(self, path: str) -> list[Line]:
        return [row.line for row in self.rows if row.line and row.file.path == path]

    def halves(self) -> list["Part"]:
        """Cut near the middle, between files or hunks if it can be. One line has no halves."""
        rows, ends = self.rows, list(accumulate(_size(row.text) for row in self.rows))

        def awkwardness(at: int) -> float:
            within = 0 if rows[at].line is None else 0.1 if _opens_hunk(rows[at]) else 0.2
            return abs(ends[at - 1] / ends[-1] - 0.5) + within

        # No half may end with a heading, of a file or a hunk, whose lines are in the other.
        cuts = [
            at
            for at, (last, row) in enumerate(pairwise(rows), 1)
            if row.line is None or (last.line and not _opens_hunk(last))
        ]
        if not cuts:
            return []
        at = min(cuts, key=awkwardness)
        resumed = [_resumed(rows[at].file)] if rows[at].line else []
        return [Part(self.purpose, rows[:at]), Part(self.purpose, resumed + rows[at:])]


def split(change: Change, context: int) -> list[Part]:
    """`context` is the model's window, in tokens. A file is cut only if it fits no part."""
    room = _room(context)
    purpose, numbering = _purpose(change, room // 25), _Numbering()
    whole, left = room - _size(purpose), 0
    parts: list[Part] = []
    for file in change.files:
        if file.skip:
            continue
        rows = [Row(file, None, _heading(file)), *numbering.rows(file, room // 2)]
        size = sum(_size(row.text) for row in rows)
        # A file that must be cut anyway may as well start in a part that is half empty.
        if left < (size if size <= whole else room // 2):
            left = 0
        for row in rows:
            if _size(row.text) > left:
                parts.append(Part(purpose, [_resumed(file)] if row.line else []))
                left = whole - sum(_size(first.text) for first in parts[-1].rows)
            parts[-1].rows.append(row)
            left -= _size(row.text)
    return parts


def around(file: FileDiff, line: Line, context: int, reach: int) -> str:
    """The file's diff up to `reach` lines on either side of this one, or as many as fit."""
    lines = list(file.lines())
    at = lines.index(line)
    while True:
        near = lines[max(at - reach, 0) : at + reach + 1]
        rows = [f"{x.number}:" * x.in_new_file + x.mark + x.text[:300] for x in near]
        if _size(text := "\n".join([_heading(file), *rows])) <= _room(context) or not reach:
            return text
        reach //= 2


def _room(context: int) -> int:
    answer = min(context // 4, 4096)
    return min(max(context - answer - INSTRUCTIONS, 300) * BYTES_PER_TOKEN, LARGEST)


def _opens_hunk(row: Row) -> bool:
    return row.line is not None and row.line.mark.startswith("@")


def _resumed(file: FileDiff) -> Row:
    return Row(file, None, f"{_heading(file)} (continued)")


class _Numbering:
    """Numbers may add a fifth to a diff. Among very short lines, only some can have one."""

    def __init__(self) -> None:
        self._allowance = 2000.0

    def rows(self, file: FileDiff, widest: int) -> Iterator[Row]:
        for line in file.lines():
            row = line.mark + line.text
            self._allowance += (len(row) + 1) / 5
            if line.in_new_file and self._allowance >= len(number := f"{line.number}:"):
                self._allowance -= len(number)
                row = number + row
            first, *rest = _pieces(row, widest)
            yield Row(file, line, first)
            yield from (Row(file, line, f"(the line goes on) {piece}") for piece in rest)


def _pieces(row: str, widest: int) -> list[str]:
    size = _size(row)
    if size <= widest:
        return [row]
    step = widest if row.isascii() else widest // 3
    return [row[start : start + step] for start in range(0, len(row), step)]


def _heading(file: FileDiff) -> str:
    notes = [_STATUS.get(file.status, "") + (f" from {file.old_path}" if file.old_path else "")]
    if file.mode_changed:
        notes.append(f"mode {file.old_mode} -> {file.new_mode}")
    if kind := {"120000": "symbolic link", "160000": "submodule"}.get(file.new_mode):
        notes.append(kind)
    said = ", ".join(filter(None, notes))
    return f"=== {file.path}{f' ({said})' if said else ''}".replace("\n", "\\n")


def _purpose(change: Change, size: int) -> str:
    said = " ".join(f"{change.title}. {change.description}"[: size * 2].split()).strip(". ")
    return said and "The author says: " + said.encode()[:size].decode(errors="ignore")


def _size(row: str) -> int:
    return len(row.encode()) + 1
