"""A digest: code gathers and counts, and a model may add a few lines on top."""

from dataclasses import replace

from nodbot import Call, Context, Flow, Repo, Say, workflow
from nodbot.tools import spent, t
from nodbot.tools.digests.window import Period, move_marks, plan_digest

from .charting import with_chart
from .gathering import Digest, gather
from .remarks import with_remarks
from .showing import card


@workflow(open=True)
def digest(ctx: Context, period: Period, *repo: Repo) -> Flow[Digest | None]:
    """Sum up what needs attention, and what has happened.

    PERIOD is a length of time such as 7d, or else 24h. With no REPO it covers this channel's
    repository, or all of them.
    """
    while True:  # once more if another digest of the same schedule goes out meanwhile
        plan = yield from Call(plan_digest, ctx, period, list(repo))
        if plan.start >= plan.end:
            yield from Say(t("digest.covered"))
            return None
        found, heads = yield from gather(ctx, plan)
        found = yield from with_remarks(ctx, found)
        shown = yield from with_chart(ctx, found, card(found))
        if cost := spent(ctx):
            shown = replace(shown, footer=f"{shown.footer}\n{t('digest.cost', cost=cost)}")
        told = [finding.id for finding in found.findings]
        if not plan.schedule or (yield from Call(move_marks, ctx, plan, heads, told)):
            yield from Say(shown)
            return found
