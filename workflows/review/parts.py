"""Lays a change out for a model, in parts that fit its window. Nothing is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nodbot.tools.changes import Change
from nodbot.tools.diffs import FileDiff, Line

# Sizes are in bytes of UTF-8: a token is about three, in code and in Chinese alike.
BYTES_PER_TOKEN = 3
INSTRUCTIONS = 900  # tokens for the prompt and its schema
LARGEST = 100_000  # a model that could take more reads it less closely
_STATUS = {"A": "new file", "D": "deleted", "T": "type changed", "R": "renamed", "C": "copied"}


@dataclass
class Part:
    """`lines` holds, by path, the lines of the diff that `text` shows."""

    lines: dict[str, list[Line]] = field(default_factory=dict)
    rows: list[str] = field(default_factory=list)
    size: int = 0

    @property
    def paths(self) -> list[str]:
        return list(self.lines)

    @property
    def text(self) -> str:
        return "\n".join(self.rows)

    def open(self, file: FileDiff, heading: str) -> None:
        self.lines[file.path] = []
        self.add(heading)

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
        size = _size(heading) + sum(_size(row) for _, row in rows)
        # A file that must be cut anyway may as well start in a part that is half empty.
        needed = size if size + _size(purpose) <= room else room // 2
        if not parts or parts[-1].size + needed > room:
            begin()
        parts[-1].open(file, heading)
        for line, row in rows:
            if parts[-1].size + _size(row) > room:
                begin()
                parts[-1].open(file, f"{heading} (continued)")
            parts[-1].lines[file.path].append(line)
            parts[-1].add(row)
    return parts


class _Numbering:
    """Numbers may add a fifth to a diff. Among very short lines, only some can have one."""

    def __init__(self) -> None:
        self._allowance = 2000.0

    def rows(self, file: FileDiff, widest: int) -> Iterator[tuple[Line, str]]:
        for line in file.lines():
            row = line.mark + line.text
            self._allowance += (len(row) + 1) / 5
            if line.in_new_file and self._allowance >= len(number := f"{line.number}:"):
                self._allowance -= len(number)
                row = number + row
            first, *rest = _pieces(row, widest)
            yield line, first
            yield from ((line, f"(the line goes on) {piece}") for piece in rest)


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
