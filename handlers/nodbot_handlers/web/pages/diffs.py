"""A diff as rows with line numbers.

A card's diff can be any text, so unlike `nodbot.tools.patches` this refuses nothing. The only lines
that it leaves out are headers which say no more than the file's name.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_PLAIN_INDEX = re.compile(r"index [0-9a-f]+\.\.[0-9a-f]+( 100644)?")
_KINDS = {"+": "add", "-": "del", " ": "same", "": "same"}


class Row(NamedTuple):
    kind: str  # add, del, same, hunk or note
    text: str
    old: int | str = ""
    new: int | str = ""


@dataclass
class Patch:
    name: str = ""
    rows: list[Row] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(row.kind == kind for row in self.rows)


def patches(diff: str) -> list[Patch]:
    found, lines = [Patch()], diff.removesuffix("\n").split("\n")
    old = new = old_left = new_left = 0
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        patch, kind = found[-1], _KINDS.get(line[:1], "note")
        takes_old, takes_new = kind in ("del", "same"), kind in ("add", "same")
        if kind != "note" and old_left >= takes_old and new_left >= takes_new:
            patch.rows.append(Row(kind, line, old if takes_old else "", new if takes_new else ""))
            old, old_left = old + takes_old, old_left - takes_old
            new, new_left = new + takes_new, new_left - takes_new
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            patch.rows.append(Row("hunk", line))
        elif line.startswith("diff --git "):
            found.append(Patch(_git_name(line.removeprefix("diff --git "))))
            old_left = new_left = 0
        elif line.startswith("--- ") and following.startswith("+++ "):
            if not patch.name or any(row.kind == "hunk" for row in patch.rows):
                found.append(Patch(_name(following) or _name(line)))
            found[-1].rows += [Row("note", n) for n in [line] if _name(n) != found[-1].name]
        elif not _repeats_name(line, patch):
            patch.rows.append(Row("note" if line.startswith("+++ ") else kind, line))
    return [patch for patch in found if patch.name or patch.rows] if diff else []


def _git_name(both: str) -> str:
    name = both[2 : len(both) // 2]
    return name if both == f"a/{name} b/{name}" else both


def _name(header: str) -> str:
    return re.sub(r"^[ab]/|^/dev/null$", "", header[4:].rstrip("\t\r"))


def _repeats_name(line: str, patch: Patch) -> bool:
    if not patch.name or any(row.kind == "hunk" for row in patch.rows):
        return False
    return bool(_PLAIN_INDEX.fullmatch(line)) or (line[:4] == "+++ " and _name(line) == patch.name)
