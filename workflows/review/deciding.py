"""What the Approve and Merge buttons run. Both are closed until `[access]` lists them."""

from nodbot import AskUser, Call, Card, Context, Effect, Flow, Say, workflow
from nodbot.tools import t
from nodbot.tools.approvals import guarded
from nodbot.tools.forges import Busy
from nodbot.tools.reviews import deciding
from nodbot.tools.reviews.deciding import CommitId, Standing
from nodbot.tools.targets import MrTarget


@workflow
def approve_mr(ctx: Context, target: MrTarget, commit: CommitId) -> Flow[None]:
    """Approve a merge request as the bot, if it is still at COMMIT."""
    mr = yield from Call(deciding.look_at_mr, ctx, target, commit)
    if mr.merged:
        return (yield from Say(_card(mr, t("review.merged_already", target=mr.name))))
    question = t("review.approve_question", target=mr.name)
    if guarded(ctx) and not (yield from _confirm(mr, question, t("review.approve"))):
        return (yield from Say(t("review.left_alone", target=mr.name)))
    yield from (
        Effect(deciding.approve_head, ctx, mr)
        .check(deciding.head_approved)
        .retry(6, delay=2, on=Busy)
    )
    return (yield from Say(_card(mr, t("review.approved", target=mr.name, name=ctx.starter.name))))


@workflow
def merge(ctx: Context, target: MrTarget, commit: CommitId) -> Flow[None]:
    """Merge a merge request once you confirm, if it is still at COMMIT."""
    mr = yield from Call(deciding.look_at_mr, ctx, target, commit)
    if mr.merged:
        return (yield from Say(_card(mr, t("review.merged_already", target=mr.name))))
    question = t("review.merge_question", target=mr.name, branch=mr.mr.target)
    if not (yield from _confirm(mr, question, t("review.merge"))):
        return (yield from Say(t("review.left_alone", target=mr.name)))
    yield from (
        Effect(deciding.merge_head, ctx, mr).check(deciding.head_merged).retry(6, delay=2, on=Busy)
    )
    return (yield from Say(_card(mr, t("review.merged", target=mr.name, branch=mr.mr.target))))


def _confirm(mr: Standing, question: str, yes: str) -> AskUser[bool]:
    details = Card(mr.name, mr.title, fields={t("review.field_commit"): mr.mr.head}, url=mr.mr.url)
    return AskUser(question, details=details, labels={True: yes}, expires="1d")


def _card(mr: Standing, title: str) -> Card:
    return Card(
        title, fields={t("review.field_commit"): mr.mr.head[:12]}, url=mr.mr.url, tone="good"
    )
