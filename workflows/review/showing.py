"""A review as people see it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from nodbot import Button, Card, Context, Section
from nodbot.tools import marks, spent, t
from nodbot.tools.findings import Finding
from nodbot.tools.reviews.fetching import Terms
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.posting import Posted

from . import listing, risk, verdicts
from .drafting import Draft
from .examining import Examined
from .verdicts import listed


def card(
    ctx: Context, review: Examined, findings: Sequence[Finding], target: str, head: str | None
) -> Card:
    """`findings` have their ids and states."""
    change = review.change
    fields = {
        t("review.field_commit"): (head or "")[:12],  # as many as `merge` asks for
        t("review.field_change"): t(
            "review.size",
            count=len(change.files),
            added=sum(file.added for file in change.files),
            removed=sum(file.removed for file in change.files),
        ),
        t("review.field_staged"): listed(change.only_staged, t("common.comma")),
        t("review.field_read"): t("review.only_changed") if review.earlier else "",
        **risk_field(review, findings),
    }
    return Card(
        title=t("review.title", target=target),
        text=change.title,
        fields={name: value for name, value in fields.items() if value},
        sections=sections(review, findings),
        footer=spent(ctx),
        buttons=marks.buttons(ctx, verdicts.markable(findings)),
        tone=verdicts.verdict(review, findings).tone,
    )


def risk_field(review: Examined, findings: Sequence[Finding]) -> dict[str, str]:
    return {t("risk.field"): risk.in_words(risk.assess(review, verdicts.still_open(findings)))}


def sections(
    review: Examined, findings: Sequence[Finding], shown: Sequence[Section] | None = None
) -> list[Section]:
    """What was not reviewed, the verdict, the findings or else `shown`, and what was folded."""
    return [
        *_warning(t("review.not_reviewed"), verdicts.gaps(review)),
        *_warning(t("review.troubles"), verdicts.troubles(review)),
        verdicts.verdict(review, findings),
        *(listing.in_full(verdicts.still_open(findings)) if shown is None else shown),
        *listing.folded(verdicts.folded(findings)),
    ]


# A merge request's cards


def question(ctx: Context, draft: Draft) -> Card:
    made = _card(ctx, draft, told=())
    if any(finding.state == "new" for finding in draft.findings):
        return made
    return replace(made, sections=[*made.sections, Section(text=t("review.none_new"))])


def report(ctx: Context, draft: Draft, *, offer: bool = False) -> Card | str:
    """The card of a run that asks nothing. With `offer`, it has a Post button."""
    review, fetched = draft.review, draft.fetched
    if draft.empty:
        return t("review.no_changes", target=review.name)
    note, buttons = "", []
    if draft.failed and draft.examined.over_budget:
        note = t("review.no_budget", target=review.name)
    elif draft.failed:
        note = t("review.nothing_to_post", target=review.name)
    elif not draft.due:
        note = t("review.up_to_date", target=review.name)
    if offer:
        command = f"review {_word(review.name)} --post {ctx.run.id}"
        buttons.append(Button(t("review.post"), command))
        if sum(one.state == "new" for one in review.findings) > 1:
            buttons.append(Button(t("review.choose"), f"{command} --choose"))
    # A channel has had the earlier findings in full, unless their words have changed since.
    said = {_words(one.finding) for one in fetched.earlier if ctx.starter.unattended and one.open}
    told = {finding.id for finding in draft.findings if _words(finding) in said}
    made = _card(ctx, draft, told)
    return replace(
        made,
        footer="\n".join(filter(None, [note, made.footer])),
        buttons=[*buttons, *_actions(review, fetched.terms), *made.buttons],
    )


def selection(review: Review) -> Card:
    """What would be posted, for a question that follows the review's own card."""
    new = [one.stated for one in review.findings if one.state == "new"]
    left_out = [one.stated for one in review.findings if one.state == "dismissed"]
    return Card(
        t("review.title", target=review.name),
        fields={t("review.field_commit"): review.mr.head[:12]},
        sections=[
            *_warning(t("review.not_reviewed"), review.gaps),
            *(listing.in_full(new, numbered=True) if new else [Section(text=t("review.none_new"))]),
            *listing.brief(t("review.dismissed"), left_out),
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


def _card(ctx: Context, draft: Draft, told: Collection[str]) -> Card:
    review, fetched, findings = draft.review, draft.fetched, draft.findings
    unattended = ctx.starter.unattended
    were_there = {one.id for one in fetched.earlier if not one.gone}
    new = [f for f in findings if f.state == "new"]
    fixed = [f for f in findings if f.state == "fixed" and f.id in were_there]
    shown = [
        *listing.in_full(
            [f for f in new if f.id not in told], numbered=len(new) > 1 and not unattended
        ),
        *listing.brief(t("review.still_unposted"), [f for f in new if f.id in told]),
        *listing.brief(t("review.still_open"), [f for f in findings if f.state == "posted"]),
        *listing.brief(t("review.fixed"), fixed, "good"),
    ]
    plain = card(ctx, draft.examined, findings, review.name, review.mr.head)
    fields = {t("review.field_author"): fetched.author, **plain.fields}
    fields[t("review.dismissed")] = str(sum(f.state == "dismissed" for f in findings) or "")
    return replace(
        plain,
        fields={name: value for name, value in fields.items() if value},
        sections=sections(draft.examined, findings, shown),
        url=review.mr.url,
        mention=fetched.mention if unattended else (),
    )


def _words(finding: Finding) -> tuple[str | None, ...]:
    return finding.id, finding.severity, finding.title, finding.detail, finding.suggestion


def _actions(review: Review, terms: Terms | None) -> list[Button]:
    labels = {"approve-mr": t("review.approve"), "merge": t("review.merge")}
    return [
        Button(labels[name], f"{name} {_word(review.name)} {review.mr.head}")
        for name in (terms.actions if terms else ())
    ]


def _word(name: str) -> str:
    return f'"{name}"' if " " in name else name


def _warning(title: str, rows: list[str]) -> list[Section]:
    return [Section(title, "\n".join(rows), tone="warning")] if rows else []
