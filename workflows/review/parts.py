"""Lays a change out for a model, in parts that fit its window. Nothing is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nodbot.tools.changes import Change
from nodbot.tools.diffs import FileDiff

# Sizes are in bytes of UTF-8: a token is about three, in code and in Chinese alike.
BYTES_PER_TOKEN = 3
INSTRUCTIONS = 900  # tokens for the prompt and its schema
LARGEST = 100_000  # a model that could take more reads it less closely
_STATUS = {"A": "new file", "D": "deleted", "T": "type changed", "R": "renamed", "C": "copied"}


@dataclass
class Part:
    paths: list[str] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    size: int = 0

    @property
    def text(self) -> str:
        return "\n".join(self.rows)

    def add(self, row: str) -> None:
        self.rows.append(row)
        self.size += _size(row)


def split(change: Change, context: int) -> list[Part]:
    """`context` is the model's window, in tokens. A file is cut only if it fits no part."""
    answer = min(context // 4, 4096)
    room = min((context - answer - INSTRUCTIONS) * BYTES_PER_TOKEN, LARGEST)
    purpose, numbering = _purpose(change, room // 25), _Numbering()
    parts: list[Part] = []

    def begin() -> None:
        parts.append(Part())
        if purpose:
            parts[-1].add(purpose)

    for file in change.files:
        if file.skip:
            continue
        heading, rows = _heading(file), list(numbering.rows(file, room // 2))
        size = _size(heading) + sum(map(_size, rows))
        if not parts or (parts[-1].size + size > room and parts[-1].size > room // 2):
            begin()
        parts[-1].paths.append(file.path)
        parts[-1].add(heading)
        for row in rows:
            if parts[-1].size + _size(row) > room:
                begin()
                parts[-1].paths.append(file.path)
                parts[-1].add(f"=== {file.path} (continued)")
            parts[-1].add(row)
    return parts


class _Numbering:
    """Numbers may add a fifth to a diff. Among very short lines, only some can have one."""

    def __init__(self) -> None:
        self._allowance = 2000.0

    def rows(self, file: FileDiff, widest: int) -> Iterator[str]:
        for line in file.lines():
            row = line.mark + line.text
            self._allowance += (len(row) + 1) / 5
            if line.in_new_file and self._allowance >= len(number := f"{line.number}:"):
                self._allowance -= len(number)
                row = number + row
            first, *rest = _pieces(row, widest)
            yield first
            yield from (f"(the line goes on) {piece}" for piece in rest)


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
