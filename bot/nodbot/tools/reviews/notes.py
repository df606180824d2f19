"""A review in a forge's Markdown: a comment for a line, and the summary."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from nodbot.i18n import aside, labelled, sentences, series, t
from nodbot.tools.findings import SEVERITIES, Finding, Severity
from nodbot.tools.forges.markdown import code, text
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.tracking import Tracked

IN_FULL = 20  # findings without a comment; the rest get a line each
_ADDRESS = re.compile(r"https?://[\w.:/#%~+=?&@-]+", re.A)


def headline(finding: Finding) -> str:
    return labelled(_severity(finding.severity), finding.title)


def source(finding: Finding) -> str:
    if finding.rule:
        return t("review.by_rule", rule=finding.rule)
    if finding.readers > 1:
        return t("review.by_some", votes=finding.votes, count=finding.readers)
    return t("review.by_model")


def tally(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    return series(
        t("review.tally", count=counts[s], severity=_severity(s).lower())
        for s in SEVERITIES
        if counts[s]
    )


def _severity(severity: Severity) -> str:
    words = {"high": t("review.high"), "medium": t("review.medium"), "low": t("review.low")}
    return words[severity]


def comment(one: Tracked, head: str) -> str:
    finding = one.finding
    title = text(headline(finding))
    first = (
        f"**{t('review.fixed_in', commit=head[:8])}** ~~{title}~~" if one.gone else f"**{title}**"
    )
    by = f"<sub>{text(t('review.found_by', source=source(finding)))}</sub>"
    return "\n\n".join(filter(None, [first, text(finding.detail), by]))


def summary(
    review: Review, findings: Sequence[Tracked], links: Mapping[str, str], room: int
) -> str:
    """`links` has the address of each finding's comment. Lists are cut to fit `room` characters."""
    still = [one.finding for one in findings if one.open]
    verdict = (
        t("review.open", count=len(still), tally=tally(still)) if still else t("review.none_open")
    )
    blocks = [f"### {text(t('review.title', target=review.name))}"]
    if review.gaps:
        gaps = [f"- {text(gap[:500])}" for gap in review.gaps]
        blocks += [f"**{t('review.not_reviewed')}**", _cut(gaps, room // 8)]
    blocks.append(text(sentences([verdict, *review.caveats])))
    in_full = [finding.id for finding in still if finding.id not in links][:IN_FULL]
    rows = [_row(finding, links, in_full=finding.id in in_full) for finding in still]
    blocks.append(_cut(rows, room * 5 // 8))
    for state, title in (("fixed", t("review.fixed")), ("dismissed", t("review.resolved"))):
        if rows := [_row(one.finding, links, "~~") for one in findings if one.state == state]:
            blocks += [f"**{title}**", _cut(rows, room // 10)]
    return "\n\n".join(filter(None, blocks))


def _row(
    finding: Finding, links: Mapping[str, str], sign: str = "**", *, in_full: bool = False
) -> str:
    title = f"{sign}{text(headline(finding))}{sign}"
    if _ADDRESS.fullmatch(url := links.get(finding.id, "")):
        title = f"[{title}]({url})"
    more = [text(finding.detail), code(finding.quote)] if in_full else []
    return "  \n  ".join(filter(None, [f"- {aside(title, code(finding.place))}", *more]))


def _cut(rows: list[str], room: int) -> str:
    for at, row in enumerate(rows):
        if (room := room - len(row) - 1) < 0:
            return "\n".join([*rows[:at], f"- {t('review.and_more', count=len(rows) - at)}"])
    return "\n".join(rows)
