"""How often people found the findings of each rule, model and template version useful.

It is all one value in the memory, so that a kill cannot leave a count and its marks at odds:

    marks   the latest ones, oldest first: a digest of who and what -> [useful, when, *sources]
    older   what the marks that made room for them came to: source -> [useful, wrong]

A count is the sum of the two, so nothing is ever taken off one.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nodbot.replay.history import Json
from nodbot.tools.findings import Finding

if TYPE_CHECKING:
    from nodbot.store import Store

KINDS = ("rule", "model", "template")
ROOM, MOST_OLDER = 500_000, 500  # characters, which is some 6,000 marks; sources
_KEY = "nodbot:marks"


@dataclass(frozen=True)
class Tally:
    name: str
    useful: int
    wrong: int

    @property
    def rate(self) -> float:
        return self.useful / (self.useful + self.wrong)


def sources(finding: Finding) -> list[str]:
    """What a mark on it counts for."""
    names = ([finding.rule], finding.models, [finding.template])
    pairs = zip(KINDS, names, strict=True)
    return list(dict.fromkeys(f"{kind} {n[:60]}" for kind, found in pairs for n in found if n))


def record(
    store: Store, names: Sequence[str], findings: Mapping[str, list[str]], useful: bool, at: float
) -> None:
    """`names` are all of one person's, and `findings` gives each one's sources."""

    def add(stored: Json) -> Json:
        marks, older = (stored["marks"], stored["older"]) if stored else ({}, {})
        for finding, counted in findings.items():
            keys = [_digest(name, finding) for name in names]
            given: list[Json] = [[useful, at, *counted]]
            given += [marks.pop(key) for key in keys if key in marks]
            marks[keys[0]] = max(given, key=lambda mark: mark[1])
        while len(json.dumps(marks)) > ROOM:
            _count(older, [marks.pop(key) for key in list(marks)[: len(marks) // 10 + 1]])
        return {"marks": marks, "older": dict(list(older.items())[-MOST_OLDER:])}

    store.memory.update(_KEY, add)


def read(store: Store) -> dict[str, list[Tally]]:
    """By kind, the most marked first."""
    stored = store.memory.get(_KEY, {"marks": {}, "older": {}})
    _count(counts := stored["older"], stored["marks"].values())
    found: dict[str, list[Tally]] = {kind: [] for kind in KINDS}
    for source in sorted(counts, key=lambda source: (-sum(counts[source]), source)):
        kind, _, name = source.partition(" ")
        found[kind].append(Tally(name, *counts[source]))
    return found


def _count(counts: dict[str, list[int]], marks: Iterable[Json]) -> None:
    """The source that was marked last comes last."""
    for useful, _, *counted in marks:
        for source in counted:
            counts[source] = counts.pop(source, [0, 0])
            counts[source][not useful] += 1


def _digest(person: str, finding: str) -> str:
    return hashlib.sha256(ascii((person, finding)).encode()).hexdigest()[:16]
