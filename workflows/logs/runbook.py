"""Logs: code boils them down, and a model may explain the little that is left."""

from dataclasses import replace

from nodbot import Call, Context, Flow, Say, workflow
from nodbot.tools import Refused, spent, t
from nodbot.tools.logs.looking import read_logs, remember_look
from nodbot.tools.logs.sources import Labels, Source
from nodbot.tools.logs.window import Moment

from .charting import with_chart
from .explaining import explained
from .results import Report, has_news, report
from .showing import card

LONGEST_QUESTION = 1000


@workflow(open=True)
def logs(
    ctx: Context,
    file: list[Source],
    *,
    question: str = "",
    since: Moment | None = None,
    until: Moment | None = None,
    labels: Labels | None = None,
) -> Flow[Report | None]:
    """Boil logs down to their errors, stack traces and bursts, and say what is new.

    FILE is an upload, or a file, folder or pattern, such as app/*.log for the folder configured
    as app. --since and --until take 2h, 14:30 or 2026-03-05. Put quotes around a --question.
    On a schedule it reads only what was added, and speaks only of news.
    """
    sources, scheduled = file, ctx.starter.unattended
    if not sources:
        raise Refused(t("logs.which"))
    question = " ".join(question.split())[:LONGEST_QUESTION]

    look = yield from Call(read_logs, ctx, sources, (since, until), question, labels)
    found = None
    if not scheduled or has_news(look):
        found = yield from explained(ctx, report(look), question)
        shown = yield from with_chart(ctx, found, card(found, sources, question, scheduled))
        if cost := spent(ctx):
            shown = replace(shown, footer=f"{shown.footer}\n{cost}".strip())
        yield from Say(shown)
    yield from Call(remember_look, ctx, sources, look.learnt)
    return found
