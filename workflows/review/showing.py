"""A review as people see it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from nodbot import Button, Card, Section
from nodbot.tools import Tone, aside, t
from nodbot.tools.merges import Terms
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.notes import headline, source
from nodbot.tools.reviews.posting import Posted
from nodbot.tools.rules import Finding, Severity

from . import verdicts
from .drafting import Draft
from .examining import Examined
from .verdicts import listed

__all__ = ["card", "listed", "sections"]

IN_FULL = 15  # findings; the rest get a line each
_TONES: dict[Severity, Tone] = {"high": "bad", "medium": "warning", "low": "plain"}


def card(review: Examined, target: str, head: str | None = None) -> Card:
    change = review.change
    fields = {
        t("review.field_commit"): (head or "")[:8],
        t("review.field_change"): t(
            "review.size",
            count=len(change.files),
            added=sum(file.added for file in change.files),
            removed=sum(file.removed for file in change.files),
        ),
        t("review.field_staged"): listed(change.only_staged, t("common.comma")),
        t("review.field_model"): review.model,
    }
    return Card(
        title=t("review.title", target=target),
        text=change.title,
        fields={name: value for name, value in fields.items() if value},
        sections=sections(review),
        tone=verdicts.verdict(review, review.findings).tone,
    )


def sections(review: Examined) -> list[Section]:
    """What was not reviewed, then the verdict, then the findings."""
    verdict = verdicts.verdict(review, review.findings)
    return [*_gaps(verdicts.gaps(review)), verdict, *_findings(review.findings)]


# A merge request's cards


def question(draft: Draft, unattended: bool) -> Card:
    return _card(draft, unattended, told=())


def report(draft: Draft, unattended: bool, offered_by: str = "") -> Card | str:
    """The card of a run that asks nothing. With `offered_by`, a run's id, it has a Post button."""
    review, fetched = draft.review, draft.fetched
    if draft.empty:
        return t("review.no_changes", target=review.name)
    footer, buttons = "", []
    if draft.failed:
        footer = t("review.nothing_to_post", target=review.name)
    elif not draft.due:
        footer = t("review.up_to_date", target=review.name)
    if offered_by:
        command = f"review {_word(review.name)} --post {offered_by}"
        buttons.append(Button(t("review.post"), command))
        if sum(one.state == "new" for one in review.findings) > 1:
            buttons.append(Button(t("review.choose"), f"{command} --choose"))
    # A channel has had the earlier findings in full.
    told = {one.id for one in fetched.earlier if unattended and not one.gone}
    made = _card(draft, unattended, told)
    return replace(made, footer=footer, buttons=buttons + _actions(review, fetched.terms))


def selection(review: Review) -> Card:
    """What would be posted, for a question that follows the review's own card."""
    new = [one.finding for one in review.findings if one.state == "new"]
    left_out = [one.finding for one in review.findings if one.state == "dismissed"]
    return Card(
        t("review.title", target=review.name),
        fields={t("review.field_commit"): review.mr.head[:8]},
        sections=[
            *_gaps(review.gaps),
            *(_findings(new, numbered=True) if new else [Section(text=t("review.none_new"))]),
            *_brief(t("review.dismissed"), left_out),
        ],
        url=review.mr.url,
    )


def outcome(
    review: Review, posted: Posted, terms: Terms | None = None, again: bool = False
) -> Card:
    if not posted.url:
        return moved(review, posted.head, again=again)
    title = t("review.posted", target=review.name)
    if posted.already:
        title = t("review.posted_already", target=review.name)
    return Card(title, url=posted.url, tone="good", buttons=_actions(review, terms))


def not_posted(review: Review, terms: Terms | None = None) -> Card:
    return Card(text=t("review.not_posted", target=review.name), buttons=_actions(review, terms))


def moved(review: Review, head: str, *, again: bool) -> Card:
    """With `again`, this run goes on to review the new head."""
    about = {"target": review.name, "old": review.mr.head[:8], "new": head[:8]}
    if again:
        return Card(text=t("review.moved", **about))
    button = Button(t("review.review_again"), f"review {_word(review.name)}")
    return Card(text=t("review.moved_on", **about), buttons=[button])


def _card(draft: Draft, unattended: bool, told: Collection[str]) -> Card:
    review, fetched, examined = draft.review, draft.fetched, draft.examined
    still = [one.finding for one in review.findings if one.open]
    verdict = verdicts.verdict(examined, still, follows=bool(review.findings))
    were_open = {one.id for one in fetched.earlier if not one.gone}
    findings = [one.stated for one in review.findings]
    new = [f for f in findings if f.state == "new"]
    fixed = [f for f in findings if f.state == "fixed" and f.id in were_open]
    dismissed = sum(f.state == "dismissed" for f in findings)

    plain = card(examined, review.name, review.mr.head)
    fields = {t("review.field_author"): fetched.author, **plain.fields}
    fields[t("review.dismissed")] = str(dismissed or "")
    if examined.earlier:
        fields[t("review.field_model")] = aside(str(examined.model), t("review.only_changed"))
    parts = [
        *_gaps(review.gaps),
        verdict,
        *_findings([f for f in new if f.id not in told], numbered=len(new) > 1 and not unattended),
        *_brief(t("review.still_unposted"), [f for f in new if f.id in told]),
        *_brief(t("review.still_open"), [f for f in findings if f.state == "posted"]),
        *_brief(t("review.fixed"), fixed, "good"),
    ]
    return replace(
        plain,
        fields={name: value for name, value in fields.items() if value},
        sections=parts,
        url=review.mr.url,
        tone=verdict.tone,
        mention=fetched.mention if unattended else (),
    )


def _actions(review: Review, terms: Terms | None) -> list[Button]:
    labels = {"approve-mr": t("review.approve"), "merge": t("review.merge")}
    return [
        Button(labels[name], f"{name} {_word(review.name)} {review.mr.head}")
        for name in (terms.actions if terms else ())
    ]


def _word(name: str) -> str:
    return f'"{name}"' if " " in name else name


def _gaps(gaps: list[str]) -> list[Section]:
    return [Section(t("review.not_reviewed"), "\n".join(gaps), tone="warning")] if gaps else []


def _findings(findings: Sequence[Finding], *, numbered: bool = False) -> Iterator[Section]:
    titles = [f"{n}. " * numbered + headline(f) for n, f in enumerate(findings, 1)]
    for title, finding in zip(titles, findings[:IN_FULL], strict=False):
        where = t("review.where", place=finding.place, source=source(finding))
        text = f"{where}\n{finding.detail}".strip()
        yield Section(title, text, _code(finding), _TONES[finding.severity])
    rows = [aside(title, finding.place) for title, finding in zip(titles, findings, strict=True)]
    if rest := rows[IN_FULL:]:
        yield Section(t("review.more_findings"), listed(rest, "\n"))


def _code(finding: Finding) -> str:
    """The line, or the line and what is suggested in its place."""
    if finding.suggestion is None:
        return finding.quote
    rows = finding.suggestion.split("\n")
    indent = rows[0][: len(rows[0]) - len(rows[0].lstrip())]
    return "\n".join([f"- {finding.quote}", *(f"+ {row.removeprefix(indent)}" for row in rows)])


def _brief(title: str, findings: Sequence[Finding], tone: Tone = "plain") -> list[Section]:
    rows = [aside(headline(finding), finding.place) for finding in findings]
    return [Section(title, listed(rows, "\n"), tone=tone)] if rows else []
