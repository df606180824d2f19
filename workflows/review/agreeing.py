"""Merges the findings that mean the same. The outcome depends only on what was said, and its order.

A group has at most one finding of each reader, so two defects that one reported stay two.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product

from nodbot.tools.findings import SEVERITIES, Finding
from nodbot.tools.reviews.meaning import Meaning, same_title

from .claims import Sighting, confidence

NEAR = 2  # lines
# The likeness that it takes: on one line, on lines that are near, and where one has no line.
ON_ONE_LINE, NEARBY, UNPLACED = 0.3, 0.45, 0.6
_ABOUT_SECRETS = re.compile(r"secret|token|password|credential|\bkey\b|密[码钥]|令牌", re.I)


@dataclass(frozen=True, eq=False)
class Vote:
    """`reader` counts among the review's models, in which one that is asked twice is two."""

    reader: int
    seen: Sighting

    @cached_property
    def meaning(self) -> Meaning:
        return Meaning.of(self.seen.finding)


def groups(votes: Iterable[Vote], rules: Sequence[Finding]) -> Iterator[list[Vote]]:
    """What a rule has found too is left out: its word is kept over a model's."""
    by_path: dict[str, list[Vote]] = {}
    for vote in votes:
        by_path.setdefault(vote.seen.finding.path, []).append(vote)
    for path, here in by_path.items():
        ruled = [rule for rule in rules if rule.path == path]
        for group in _grouped(_once_each(here)):
            if not any(_repeats(vote.seen.finding, rule) for vote, rule in product(group, ruled)):
                yield group


def combined(group: list[Vote], readers: set[int]) -> Sighting:
    """In the words that are best borne out. `readers` are those that read all of its file."""
    best = max(group, key=lambda vote: confidence(vote.seen))
    found = [vote.seen.finding for vote in group]
    severities = sorted((finding.severity for finding in found), key=SEVERITIES.index)
    unlike = (v for v in group if v is not best and v.meaning.likeness(best.meaning) < NEARBY)
    finding = replace(
        best.seen.finding,
        severity=severities[(len(found) - 1) // 2],
        models=tuple(dict.fromkeys(name for finding in found for name in finding.models)),
        votes=len(group),
        readers=len(readers | {vote.reader for vote in group}),
        also=tuple(dict.fromkeys(vote.seen.finding.title for vote in unlike)),
    )
    return Sighting(finding, best.seen.line)


def _repeats(finding: Finding, rule: Finding) -> bool:
    if finding.line != rule.line:
        return False
    if rule.rule == "secret":
        return bool(_ABOUT_SECRETS.search(finding.title))
    return same_title(finding, rule)


def _once_each(votes: list[Vote]) -> list[Vote]:
    """Of what a reader said twice about one line, the more severe."""
    kept: dict[object, list[Vote]] = {}
    for vote in sorted(votes, key=lambda vote: SEVERITIES.index(vote.seen.finding.severity)):
        said = kept.setdefault((vote.reader, vote.seen.line), [])
        if not any(same_title(vote.seen.finding, other.seen.finding) for other in said):
            said.append(vote)
    return sorted((vote for said in kept.values() for vote in said), key=lambda vote: vote.reader)


def _grouped(votes: list[Vote]) -> list[list[Vote]]:
    """The surest pairs are joined first."""
    crowd = Counter((vote.reader, vote.seen.line) for vote in votes)
    pairs = []
    for one, other in combinations(votes, 2):
        if _may_join(one, other):
            alone = all(crowd[vote.reader, vote.seen.line] == 1 for vote in (one, other))
            if sure := _sureness(one, other, alone):
                pairs.append((sure, one, other))
    group_of = {vote: [vote] for vote in votes}
    for _, one, other in sorted(pairs, key=lambda pair: -pair[0]):
        first, second = group_of[one], group_of[other]
        if all(_may_join(*pair) for pair in product(first, second)):
            joined = sorted(first + second, key=lambda vote: vote.reader)
            group_of |= dict.fromkeys(joined, joined)
    return [group for vote, group in group_of.items() if vote is group[0]]


def _may_join(one: Vote, other: Vote) -> bool:
    here, there = one.seen.line, other.seen.line
    if one.reader == other.reader or (here and there and abs(here.number - there.number) > NEAR):
        return False
    return not one.meaning.differs(other.meaning) or same_title(
        one.seen.finding, other.seen.finding
    )


def _sureness(one: Vote, other: Vote, alone: bool) -> float:
    """Zero if they are not the same. They are `alone` if neither reader said more of its line."""
    (first, here), (second, there) = one.seen, other.seen
    same_fix = first.suggestion and first.suggestion == second.suggestion
    likeness = 1 if same_fix or same_title(first, second) else one.meaning.likeness(other.meaning)
    if here and here == there:
        # Two that each find one fault in a line most likely mean the same, however they put it.
        return likeness + 0.3 if likeness >= ON_ONE_LINE else 0.1 * alone
    return likeness if likeness >= (NEARBY if here and there else UNPLACED) else 0
