"""Letting people mark findings, asking whether to post, and posting."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import GenericAlias
from typing import Any, Literal

from nodbot import AskUser, Call, Card, Context, Effect, Flow, Person
from nodbot.tools import aside, marks, t
from nodbot.tools.approvals import approvers, guarded, last_answerer
from nodbot.tools.findings import Finding
from nodbot.tools.forges import Busy
from nodbot.tools.reviews.ledger import Review, dismiss
from nodbot.tools.reviews.notes import headline
from nodbot.tools.reviews.posting import Posted, find_review, post_review

from . import showing, verdicts

MOST_OPTIONS = 100  # a question's limit


def open_to_marks(ctx: Context, findings: Sequence[Finding], subject: str) -> Flow[None]:
    """Before they are shown. An id means the same in all reviews of one `subject`."""
    if markable := verdicts.markable(findings):
        yield from Call(marks.remember, ctx, markable, subject).named("remember_findings")


def ask(
    ctx: Context, review: Review, shown: Card, choose: bool
) -> Flow[tuple[Review, list[Person]]]:
    """The review as it is to be posted, and who approved that. Nobody did, if it is not to be."""
    new = [one.id for one in review.findings if one.state == "new"]
    if not (choose and new):
        answer = yield from _question(shown, choice=len(new) > 1)
        if answer != "choose":
            return review, approvers(ctx) if answer else []
        shown = showing.selection(review)
        who, where = last_answerer(ctx)
    else:
        who, where = [], []

    left_out = yield from _choose(review, shown, who, where)
    findings = [replace(f, dismissed=f.dismissed or f.id in left_out) for f in review.findings]
    chosen = replace(review, findings=findings)
    # A choice is no approval, so a policy does not cover it.
    if guarded(ctx) and not (yield from _question(showing.selection(chosen), choice=False)):
        return review, []
    if left_out:
        yield from Call(dismiss, ctx, review.key, left_out)
    return chosen, approvers(ctx) if guarded(ctx) or len(left_out) < len(new) else []


def publish(ctx: Context, review: Review, approved_by: list[Person]) -> Flow[Posted]:
    # An hour outlasts GitHub's rate limit. With nobody waiting for the outcome, it is over a day.
    tries = 200 if ctx.starter.unattended else 16
    effect = Effect(post_review, ctx, review, approved_by).check(find_review)
    return (yield from effect.retry(tries, delay=2, on=Busy))


def some_of(options: Iterable[object]) -> Any:
    """The schema of a question whose answer is any number of these."""
    literal: Any = Literal
    return GenericAlias(list, literal[tuple(options)])


def _question(shown: Card, *, choice: bool) -> Flow[bool | Literal["choose"]]:
    question = t("review.question")
    labels: dict[object, str] = {True: t("review.post"), False: t("review.do_not_post")}
    if not choice:
        return (yield from AskUser(question, details=shown, labels=labels))
    labels["choose"] = t("review.choose")
    schema: Any = Literal[True, False, "choose"]
    answer: bool | Literal["choose"] = yield from AskUser(
        question, schema, details=shown, labels=labels, yes=True, no=False
    )
    return answer


def _choose(review: Review, shown: Card, who: list[str], where: list[str]) -> Flow[list[str]]:
    """The ids of those that were left out. An option is a finding's number on the card."""
    new = [one.finding for one in review.findings if one.state == "new"]
    labels = {n: aside(headline(f), f.place) for n, f in enumerate(new[:MOST_OPTIONS], 1)}
    if len(new) > MOST_OPTIONS:  # the last then stands for all the rest
        labels[MOST_OPTIONS] = t("review.the_rest", count=len(new) - MOST_OPTIONS + 1)
    numbers: list[int] = yield from AskUser(
        t("review.which"), some_of(labels), details=shown, labels=labels, approvers=who, to=where
    )
    return [f.id for n, f in enumerate(new, 1) if min(n, MOST_OPTIONS) not in numbers]
