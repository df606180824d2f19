"""How far a model's finding can be trusted, from what can be checked. See docs/scoring.md."""

from .claims import Sighting

# In hundredths.
QUOTE = {"exact": 70, "moved": 65, "unquoted": 40, "not_found": 10}
CHANGED_LINE = 10
AGREEMENT = 15  # if all the other readers reported it too
SECOND_PASS = {"upheld": 10, "refuted": -50}
MOST = 99  # only a rule is certain


def confidence(seen: Sighting) -> float:
    finding, line = seen
    points = QUOTE[finding.evidence or "unquoted"] + SECOND_PASS.get(finding.second_pass or "", 0)
    if line and line.mark in ("+", "-"):
        points += CHANGED_LINE
    if finding.readers > 1:
        points += AGREEMENT * (finding.votes - 1) // (finding.readers - 1)
    return min(max(points, 0), MOST) / 100
