"""Findings as sections of a card."""

from collections.abc import Iterator, Sequence

from nodbot import Section
from nodbot.tools import Tone, aside, labelled, marks, series, t
from nodbot.tools.findings import Finding, Severity
from nodbot.tools.reviews.notes import headline, source

from .verdicts import listed

IN_FULL = 15  # findings; the rest get a line each
MOST_FOLDED = 10
_TONES: dict[Severity, Tone] = {"high": "bad", "medium": "warning", "low": "plain"}


def in_full(findings: Sequence[Finding], *, numbered: bool = False) -> Iterator[Section]:
    numbers = [f"{n}. " * numbered for n in range(1, len(findings) + 1)]
    for number, finding in zip(numbers, findings[:IN_FULL], strict=False):
        also = [t("review.also", titles=" / ".join(finding.also))] if finding.also else []
        text = "\n".join(filter(None, [_origin(finding), finding.detail, *also]))
        yield Section(
            number + headline(finding), text, code=_code(finding), tone=_TONES[finding.severity]
        )
    rows = [number + _row(finding) for number, finding in zip(numbers, findings, strict=True)]
    if rest := rows[IN_FULL:]:
        yield Section(t("review.more_findings"), listed(rest, "\n"))


def brief(title: str, findings: Sequence[Finding], tone: Tone = "plain") -> list[Section]:
    rows = [_row(finding) for finding in findings]
    return [Section(title, listed(rows, "\n"), tone=tone)] if rows else []


def folded(findings: Sequence[Finding]) -> list[Section]:
    rows = [_row(finding, _doubt(finding)) for finding in findings]
    return [Section(t("review.folded"), listed(rows, "\n", MOST_FOLDED))] if rows else []


def _row(finding: Finding, note: str = "") -> str:
    return _joined(aside(headline(finding), finding.place), note, _handle(finding))


def _origin(finding: Finding) -> str:
    by = source(finding)
    if finding.readers > 1:
        names = series(finding.models)
        by = t("review.by_named", names=names, votes=finding.votes, count=finding.readers)
    return _joined(
        t("review.where", place=finding.place, source=by),
        t("review.upheld") if finding.second_pass == "upheld" else "",
        _confidence(finding) if finding.source == "model" else "",
        _handle(finding),
    )


def _doubt(finding: Finding) -> str:
    if finding.second_pass == "refuted":
        why = finding.rebuttal[:200]
        return labelled(t("review.refuted"), why) if why else t("review.refuted")
    doubts = {"not_found": t("review.not_found"), "unquoted": t("review.unquoted")}
    return doubts.get(finding.evidence or "") or _confidence(finding)


def _confidence(finding: Finding) -> str:
    return t("review.confidence", percent=round(finding.confidence * 100))


def _handle(finding: Finding) -> str:
    return f"[{marks.handle(finding)}]" if finding.state in ("new", "posted", "folded") else ""


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _code(finding: Finding) -> str:
    """The line, or the line and what is suggested in its place."""
    if finding.suggestion is None:
        return finding.quote
    rows = finding.suggestion.split("\n")
    indent = rows[0][: len(rows[0]) - len(rows[0].lstrip())]
    return "\n".join([f"- {finding.quote}", *(f"+ {row.removeprefix(indent)}" for row in rows)])
