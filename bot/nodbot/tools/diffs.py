"""One file's change, and the lines in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nodbot.errors import Refused
from nodbot.i18n import t

LARGEST = 10 * 2**20
MOST_FILES, MOST_LINES = 20_000, 1_000_000
HUNK = re.compile(r"@@ -(\d{1,10})(?:,(\d{1,10}))? \+(\d{1,10})(?:,(\d{1,10}))? @@")

# Why a model is not to read a file. "missing" means that its source did not give its lines.
Skip = Literal["binary", "lock", "generated", "ignored", "missing"]


class Line(NamedTuple):
    """`mark` is "+", "-", " ", a backslash, or a hunk's whole "@@ … @@".

    `number` counts in the new file. A line that is not there has the number of the next that is.
    """

    mark: str
    text: str
    number: int

    @property
    def in_new_file(self) -> bool:
        return self.mark in ("+", " ")


@dataclass(frozen=True)
class FileDiff:
    """`status` is git's letter. Only a rename or a copy has an `old_path`.

    `patch` holds the hunks, from the first "@@". The modes are empty where they are unknown.
    """

    path: str
    status: str = "M"
    old_path: str | None = None
    added: int = 0
    removed: int = 0
    binary: bool = False
    patch: str = ""
    old_mode: str = ""
    new_mode: str = ""
    skip: Skip | None = None

    def lines(self) -> Iterator[Line]:
        number = 0
        # Not splitlines(): to git, a form feed or a lone CR ends no line.
        for row in self.patch.split("\n")[:-1]:
            if row[0] == "@" and (hunk := HUNK.match(row)):
                number = int(hunk[3])
                yield Line(hunk[0], row[hunk.end() :], number)
            else:
                yield Line(row[0], row[1:], number)
                number += row[0] in "+ "

    @property
    def mode_changed(self) -> bool:
        return bool(self.old_mode and self.new_mode) and self.old_mode != self.new_mode

    @property
    def text(self) -> str:
        """As git shows it. It is for reading: its secrets may be masked."""
        before = self.old_path or self.path
        rows = [f"diff --git a/{before} b/{self.path}"]
        if self.status == "A":
            rows += [f"new file mode {self.new_mode or 100644}"]
        elif self.status == "D":
            rows += [f"deleted file mode {self.old_mode or 100644}"]
        elif self.mode_changed:
            rows += [f"old mode {self.old_mode}", f"new mode {self.new_mode}"]
        if self.old_path:
            verb = "copy" if self.status == "C" else "rename"
            rows += [f"{verb} from {before}", f"{verb} to {self.path}"]
        old = "/dev/null" if self.status == "A" else f"a/{before}"
        new = "/dev/null" if self.status == "D" else f"b/{self.path}"
        if self.binary:
            rows += [f"Binary files {old} and {new} differ"]
        elif self.patch:
            rows += [f"--- {old}", f"+++ {new}"]
        return "".join(row.replace("\n", "\\n") + "\n" for row in rows) + self.patch


def require_count(files: int = 0, lines: int = 0) -> None:
    if files > MOST_FILES or lines > MOST_LINES:
        raise Refused(t("limits.wide_diff", files=MOST_FILES, lines=MOST_LINES))


def require_size(size: int) -> None:
    if size > LARGEST:
        raise Refused(t("diff.too_large", limit=LARGEST >> 20))
