"""Where a line is, in terms that a push does not change: its text, and that of its neighbours."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import KeysView
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nodbot.tools.diffs import HUNK, FileDiff, Line
from nodbot.tools.findings import Finding
from nodbot.tools.forges.base import Anchor

SAME_PLACE = 3  # the likeness of two spots that have the same neighbours on one side
_WEIGHTS = (1, 2, 2, 1)


def digest(text: str, length: int = 6) -> str:
    raw = hashlib.blake2b(text.encode(errors="replace"), digest_size=18).digest()
    return base64.b64encode(raw, b"_.").decode()[:length]


@dataclass(frozen=True)
class Spot:
    """`text` leaves spacing out, and `exact` does not. `around` has two lines on either side.

    It is number `twin`, from 0, of the `twins` lines in its file's diff with this text and mark.
    """

    mark: str
    text: str
    exact: str
    around: list[str]
    twin: int = 0
    twins: int = 1

    def likeness(self, other: "Spot") -> int:
        pairs = zip(_WEIGHTS, self.around, other.around, strict=False)
        return sum(weight for weight, one, two in pairs if one == two)

    def among_same_lines(self, other: "Spot") -> bool:
        """Across files or many pushes, it is no sign that both are at the edge of a hunk."""
        pairs = zip(_WEIGHTS, self.around, other.around, strict=False)
        shared = sum(weight for weight, one, two in pairs if one and one == two)
        return shared >= 2 or self.around == other.around


class Place(NamedTuple):
    file: FileDiff
    spot: Spot
    anchor: Anchor
    text: str


class _Row(NamedTuple):
    line: Line
    old: int
    side: list[str]  # the lines of its hunk that are not blank, on its own side of the diff
    at: int


class Places:
    """The lines of one file's diff."""

    def __init__(self, file: FileDiff) -> None:
        self.file = file
        self._placed: dict[str, list[Place]] = {}

    @property
    def texts(self) -> KeysView[str]:
        return self._rows.keys()

    def of(self, finding: Finding) -> Place | None:
        """A finding with a quote and no number is about a removed line."""
        if finding.line is None and not finding.quote:
            return None
        for text, rows in self._rows.items():
            for row in rows:
                line = row.line
                if (finding.line == line.number and line.in_new_file) or (
                    finding.line is None
                    and line.mark == "-"
                    and line.text.strip()[:200] == finding.quote
                ):
                    alike = [other for other in rows if other.line.mark == line.mark]
                    twin = next(n for n, other in enumerate(alike) if other is row)
                    return self._place(text, row, twin, len(alike))
        return None

    def with_text(self, text: str) -> list[Place]:
        if text not in self._placed:
            found = self._placed[text] = []
            for mark in "+ -":
                rows = [row for row in self._rows.get(text, ()) if row.line.mark == mark]
                found += [self._place(text, row, twin, len(rows)) for twin, row in enumerate(rows)]
        return self._placed[text]

    def _place(self, text: str, row: _Row, twin: int, twins: int) -> Place:
        line, file = row.line, self.file
        near = (row.at + step for step in (-2, -1, 1, 2))
        around = [row.side[at][:4] if 0 <= at < len(row.side) else "" for at in near]
        anchor = Anchor(
            file.path,
            file.old_path or file.path,
            None if line.mark == "+" else row.old,
            None if line.mark == "-" else line.number,
        )
        spot = Spot(line.mark, text, digest(line.text), around, twin, twins)
        return Place(file, spot, anchor, line.text)

    @cached_property
    def _rows(self) -> dict[str, list[_Row]]:
        rows: dict[str, list[_Row]] = defaultdict(list)
        old, before, after = 0, [""], [""]
        for line in self.file.lines():
            if hunk := HUNK.match(line.mark):
                old, before, after = int(hunk[1]), [], []
            elif line.mark != "\\":
                text = digest("".join(line.text.split()), 10)
                side = before if line.mark == "-" else after
                rows[text].append(_Row(line, old, side, len(side)))
                old += line.mark != "+"
                if line.text.strip():
                    before += [text] * (line.mark != "+")
                    after += [text] * (line.mark != "-")
        return dict(rows)
