"""Pairs a review's findings with a case's faults, by place alone, and adds up the figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nodbot.tools.changes import Change
from nodbot.tools.findings import Finding
from nodbot_handlers.cli.evaluation.cases import Case, Fault

TOLERANCE = 2  # lines, on either side of a label


@dataclass(frozen=True)
class Verdict:
    """On one contender's review of one case. `repeats` are among the `false_alarms`."""

    case: Case
    hits: list[tuple[Fault, Finding]]
    misses: list[Fault]
    false_alarms: list[Finding]
    repeats: list[Finding] = field(default_factory=list)
    error: str | None = None


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def rate(self) -> float | None:
        return self.part / self.whole if self.whole else None


def failed(case: Case, error: str) -> Verdict:
    return Verdict(case, [], case.faults, [], error=error)


def judge(case: Case, findings: Sequence[Finding]) -> Verdict:
    """As many pairs as can be made, one to one, so that no figure depends on the order."""
    near = [_near(fault, findings, case.change) for fault in case.faults]
    owners: dict[int, int] = {}  # of each finding, its fault

    def pair(fault: int, tried: set[int]) -> bool:
        for found in sorted(near[fault], key=owners.__contains__):
            if found not in tried:
                tried.add(found)
                if found not in owners or pair(owners[found], tried):
                    owners[found] = fault
                    return True
        return False

    # A fault that has a finding on its very lines chooses before a neighbour can take that.
    order = sorted(range(len(near)), key=lambda at: min(near[at].values(), default=0))
    missed = sorted(fault for fault in order if not pair(fault, set()))
    spare = [found for found in range(len(findings)) if found not in owners]
    return Verdict(
        case,
        [(case.faults[fault], findings[found]) for found, fault in sorted(owners.items())],
        [case.faults[fault] for fault in missed],
        [findings[found] for found in spare],
        [findings[found] for found in spare if any(found in some for some in near)],
    )


def _near(fault: Fault, findings: Sequence[Finding], change: Change) -> dict[int, int]:
    """The findings that may mean this fault, nearest first, each with its distance."""
    distances = {}
    for number, finding in enumerate(findings):
        gaps = [
            max(place.line[0] - line, line - place.line[1], 0)
            for place in fault.places
            if place.path == finding.path
            for line in _lines(finding, change)
        ]
        if gaps and min(gaps) <= TOLERANCE:
            distances[number] = min(gaps)
    return dict(sorted(distances.items(), key=lambda item: item[1]))


def _lines(finding: Finding, change: Change) -> list[int]:
    """One about removed code has no number, and stands where the line that it quotes was."""
    if finding.line is not None:
        return [finding.line]
    lines = (line for file in change.files if file.path == finding.path for line in file.lines())
    removed = (line for line in lines if line.mark == "-" and finding.quote)
    return [line.number for line in removed if line.text.strip()[:200] == finding.quote]


def precision(verdicts: Sequence[Verdict]) -> Share:
    hits = sum(len(verdict.hits) for verdict in verdicts)
    return Share(hits, hits + sum(len(verdict.false_alarms) for verdict in verdicts))


def recall(verdicts: Sequence[Verdict]) -> Share:
    return Share(sum(len(v.hits) for v in verdicts), sum(len(v.case.faults) for v in verdicts))


def clean_flagged(verdicts: Sequence[Verdict]) -> Share:
    """The clean cases that drew a finding. One that failed was not found clean, so is left out."""
    clean = [verdict for verdict in verdicts if not verdict.case.faults and not verdict.error]
    return Share(sum(bool(verdict.false_alarms) for verdict in clean), len(clean))
