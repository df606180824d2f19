"""What a rule or a model found in a change, and the order in which people see it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")
State = Literal["new", "posted", "dismissed", "fixed", "folded"]
Evidence = Literal["exact", "moved", "unquoted", "not_found"]
SecondPass = Literal["upheld", "refuted", "unknown"]


@dataclass(frozen=True)
class Finding:
    """`line` counts in the new file, and is None for a file as a whole. `rule` is a rule's id.

    `suggestion` is the code to put in the line's place. `id` and `state` are given by `reviews`.

    The rest is a model's finding's. `models` reported it, when asked with that version of the
    `template`: `votes` of the `readers` that read its file. `also` has their other titles for it.
    """

    path: str
    line: int | None
    severity: Severity
    source: Literal["rule", "model"]
    title: str
    detail: str = ""
    quote: str = ""
    rule: str | None = None
    suggestion: str | None = None
    id: str = ""
    state: State = "new"
    confidence: float = 1.0
    models: tuple[str, ...] = ()
    template: str | None = None
    votes: int = 0
    readers: int = 0
    also: tuple[str, ...] = ()
    evidence: Evidence | None = None
    second_pass: SecondPass | None = None
    rebuttal: str = ""

    @property
    def place(self) -> str:
        path = self.path.replace("\n", "\\n")
        return f"{path}:{self.line}" if self.line else path


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=rank)


def rank(finding: Finding) -> tuple[int, bool, int, float, str, int]:
    """By severity; then rules before models; then by agreement, confidence and place."""
    severity = SEVERITIES.index(finding.severity)
    backing = (finding.source != "rule", -finding.votes, -finding.confidence)
    return severity, *backing, finding.path, finding.line or 0
