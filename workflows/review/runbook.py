"""Review a change: rules and a model read it, and a person decides whether that is posted."""

from typing import Any

from nodbot import Call, Context, Flow, Say, workflow
from nodbot.tools import RunId, Scope, UsageError, t, vetted
from nodbot.tools.approvals import by_agent, guarded
from nodbot.tools.reviews.fetching import fetch_mr, find_offer, vet_offer
from nodbot.tools.reviews.ledger import mark_reviewed, record_review
from nodbot.tools.targets import Target, read_change

from . import showing
from .drafting import Draft
from .examining import examine
from .publishing import ask, open_to_marks, publish
from .results import Result, result, updated


def _can_be_posted(args: dict[str, Any], scope: Scope) -> None:
    if args["target"]["kind"] != "mr" and (args.get("post") or args.get("choose")):
        raise UsageError(t("review.needs_mr"))
    if post := args.get("post"):
        vet_offer(scope, Target(**args["target"]), post["id"])


@vetted(_can_be_posted)
@workflow(open=True)
def review(
    ctx: Context,
    target: Target,
    *,
    fresh: bool = False,
    post: RunId | None = None,
    choose: bool = False,
) -> Flow[Result | None]:
    """Review a merge request, and post the findings to it once you approve.

    TARGET is MR-123, PR-123, shop!123 or an address. In a terminal it can also be
    main..feature, a .diff or .patch file, or nothing, for the uncommitted changes.
    After a push the model reads only what changed, and with --fresh all of it again.
    --post RUN posts what that run's card showed, and --choose lets you pick from the findings.
    """
    if target.kind != "mr":
        return (yield from _local(ctx, target, fresh))
    if post:
        return (yield from _post_what_was_shown(ctx, target, post.id, choose))
    return (yield from _merge_request(ctx, target, fresh, choose))


def _local(ctx: Context, target: Target, fresh: bool) -> Flow[Result]:
    change = yield from Call(read_change, ctx.tools, target)
    examined = yield from examine(ctx, change, fresh=fresh)
    findings = [one.stated for one in examined.tracked()]
    yield from open_to_marks(ctx, findings, str(target.path))
    if change.files:
        yield from Say(showing.card(ctx, examined, findings, target.name, target.head))
    elif target.kind == "uncommitted":
        yield from Say(t("review.all_committed"))
    else:
        yield from Say(t("review.no_changes", target=target.name))
    return result(examined, findings, target.name, target.head or None)


def _merge_request(ctx: Context, target: Target, fresh: bool, choose: bool) -> Flow[Result | None]:
    unattended = ctx.starter.unattended
    while True:  # once more for each push that overtakes the review
        fetched = yield from Call(fetch_mr, ctx, target)
        if fetched is None:
            return None
        read = {} if fresh else fetched.read
        examined = yield from examine(
            ctx, fetched.change, read, must_answer=unattended, fresh=fresh
        )
        draft = Draft(target.name, fetched, examined)

        recorded = yield from Call(record_review, ctx, draft.review, draft.read, draft.content)
        if recorded.latest != fetched.mr.head:
            if unattended:  # the newer head has a run of its own
                return None
            yield from Say(showing.moved(draft.review, recorded.latest, again=True))
            continue
        yield from open_to_marks(ctx, draft.findings, fetched.key)

        if draft.due and fetched.terms.post == "auto" and not (choose or by_agent(ctx)):
            done = yield from _post_automatically(ctx, draft, recorded.news)
        else:
            done = yield from _leave_to_people(ctx, draft, recorded.news, choose)
        if done:
            return done


def _post_automatically(ctx: Context, draft: Draft, news: bool) -> Flow[Result | None]:
    """None if a push came first."""
    found, unattended = draft.review, ctx.starter.unattended
    # An empty message, or the result would be shown in its place.
    yield from Say(showing.report(ctx, draft) if news or not unattended else "")
    posted = yield from publish(ctx, found, [])
    if not unattended:
        yield from Say(showing.outcome(found, posted, again=True))
    if not posted.url:
        return None
    if not draft.examined.worth_retrying:  # only now, so that `watch` retries a failure
        yield from Call(mark_reviewed, ctx, found.key, found.mr.head)
    return updated(draft.result, found, posted)


def _leave_to_people(ctx: Context, draft: Draft, news: bool, choose: bool) -> Flow[Result | None]:
    """None if a push came before the answer."""
    found, terms, unattended = draft.review, draft.fetched.terms, ctx.starter.unattended
    if not draft.examined.worth_retrying:
        yield from Call(mark_reviewed, ctx, found.key, found.mr.head)

    if unattended and (draft.empty or not news):
        yield from Say("")
        return draft.result
    if not draft.due or terms.post == "never":
        yield from Say(showing.report(ctx, draft))
        return draft.result
    if unattended and terms.post is None:
        yield from Say(showing.report(ctx, draft, offer=True))
        return draft.result

    found, approvers = yield from ask(ctx, found, showing.question(ctx, draft), choose)
    if not approvers:
        yield from Say(showing.not_posted(found, terms))
        return updated(draft.result, found)
    posted = yield from publish(ctx, found, approvers)
    yield from Say(showing.outcome(found, posted, terms, again=True))
    return updated(draft.result, found, posted) if posted.url else None


def _post_what_was_shown(
    ctx: Context, target: Target, run: str, choose: bool
) -> Flow[Result | None]:
    """What the Post button runs. A person's click is the approval, unless it is `guarded`."""
    offer = yield from Call(find_offer, ctx, target, run)
    found, approvers, posted = offer.review, [ctx.starter], offer.settled
    if posted is None:
        if choose or guarded(ctx):
            found, approvers = yield from ask(ctx, found, showing.selection(found), choose)
        if not approvers:
            yield from Say(showing.not_posted(found))
            return updated(offer.result, found)
        posted = yield from publish(ctx, found, approvers)
    yield from Say(showing.outcome(found, posted))
    return updated(offer.result, found, posted) if posted.url else None
