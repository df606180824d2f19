"""Review a change: rules and a model read it, and a person decides whether that is posted."""

from nodbot import AskUser, Call, Card, Context, Effect, Flow, Say, workflow
from nodbot.tools import t
from nodbot.tools.approvals import approvers
from nodbot.tools.forges import Busy
from nodbot.tools.merges import fetch_mr, find_review, post_review
from nodbot.tools.targets import Target, read_change

from .examining import examine
from .showing import Result, card, result


@workflow(open=True)
def review(ctx: Context, target: Target) -> Flow[Result]:
    """Review a merge request, and post the findings to it once you approve.

    TARGET is MR-123, shop!123 or a merge request's address. In a terminal it can also be
    main..feature, a .diff or .patch file, or nothing, for the uncommitted changes.
    """
    if target.kind == "mr":
        return (yield from _merge_request(ctx, target))
    return (yield from _local(ctx, target))


def _local(ctx: Context, target: Target) -> Flow[Result]:
    change = yield from Call(read_change, ctx.tools, target)
    examined = yield from examine(ctx, change)
    if change.files:
        yield from Say(card(examined, target.name, target.head))
    elif target.kind == "uncommitted":
        yield from Say(t("review.all_committed"))
    else:
        yield from Say(t("review.no_changes", target=target.name))
    return result(examined, target.name, target.head or None)


def _merge_request(ctx: Context, target: Target) -> Flow[Result]:
    while True:  # once more for each push that comes before the answer
        fetched = yield from Call(fetch_mr, ctx.tools, target)
        mr, change = fetched.mr, fetched.change
        examined = yield from examine(ctx, change)
        shown = card(examined, target.name, mr.head, mr.url)
        unposted = result(examined, target.name, mr.head)

        if change.complete and not change.files:
            yield from Say(t("review.no_changes", target=target.name))
            return unposted
        if examined.model_failed and not examined.findings:
            yield from Say(shown)
            yield from Say(t("review.nothing_to_post", target=target.name))
            return unposted

        labels = {True: t("review.post"), False: t("review.do_not_post")}
        if not (yield from AskUser(t("review.question"), details=shown, labels=labels)):
            yield from Say(t("review.not_posted", target=target.name))
            return unposted

        posted = yield from (
            Effect(post_review, ctx, mr, shown, approvers(ctx))
            .check(find_review)
            .retry(8, delay=2, on=Busy)
        )
        if posted.url:
            yield from Say(
                Card(t("review.posted", target=target.name), url=posted.url, tone="good")
            )
            return result(examined, target.name, mr.head, posted.url)
        yield from Say(t("review.moved", target=target.name, old=mr.head[:8], new=posted.head[:8]))
