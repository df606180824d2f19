"""What the Useful and Wrong buttons on a review's card run."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from nodbot import AskUser, Call, Context, Expired, Flow, Say, workflow
from nodbot.tools import Refused, RunId, Scope, personal, series, t, vetted
from nodbot.tools.approvals import by_agent
from nodbot.tools.marks import HANDLE, Shown, find_findings, markable, record_marks

from .review.publishing import MOST_OPTIONS, some_of


@dataclass(frozen=True)
class Marked:
    useful: bool
    findings: list[str]


def _can_be_marked(args: dict[str, Any], scope: Scope) -> None:
    assert scope.engine
    shown = markable(scope.engine, scope.person, args["run"]["id"])
    for word in _handles(args.get("findings", ())):
        _named(shown, word)


@personal
@vetted(_can_be_marked)
@workflow(open=True)
def mark(
    ctx: Context, run: RunId, verdict: Literal["useful", "wrong", "有用", "误报"], *findings: str
) -> Flow[Marked | None]:
    """Mark a review's findings as useful or wrong, for the Quality page.

    RUN is the review's run, VERDICT is useful or wrong, and FINDINGS are the handles on its card,
    such as a3f9. Without them, you are asked which. A later mark replaces your earlier one.
    """
    useful = verdict in ("useful", "有用")
    shown = yield from Call(find_findings, ctx, run.id)
    named = [_named(shown, word) for word in _handles(findings)]
    offered = [one for one in shown if any(one in found for found in named)]
    offered = offered or [one for one in shown if one.current] or shown
    # A handle is short, so now and then two findings have the same.
    asks = by_agent(ctx) or any(len(found) > 1 for found in named or [offered])
    chosen = (yield from _choose(offered[:MOST_OPTIONS], useful)) if asks else offered
    if not chosen:
        return None
    yield from Call(record_marks, ctx, chosen, useful)
    # The question's card has said it. An empty message, or the result would be shown in its place.
    yield from Say("" if asks else _confirmation(ctx.starter.name, chosen, useful))
    return Marked(useful, [one.id for one in chosen])


def _handles(words: Sequence[str]) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", " ".join(words)).casefold())


def _named(shown: list[Shown], handle: str) -> list[Shown]:
    if len(handle) >= HANDLE and (found := [one for one in shown if one.id.startswith(handle)]):
        return found
    known = series(one.id[:HANDLE] for one in shown[:20])
    raise Refused(t("mark.unknown", handle=handle[:20], known=known))


def _choose(offered: list[Shown], useful: bool) -> Flow[list[Shown]]:
    alike = Counter(one.id[:HANDLE] for one in offered)
    options = {one.id if alike[one.id[:HANDLE]] > 1 else one.id[:HANDLE]: one for one in offered}
    labels = {handle: f"{handle} {one.words}" for handle, one in options.items()}
    question = t("mark.which_useful") if useful else t("mark.which_wrong")
    try:
        handles: list[str] = yield from AskUser(
            question, some_of(options), labels=labels, expires="1h"
        )
    except Expired:
        return []
    return [options[handle] for handle in handles]


def _confirmation(name: str, chosen: list[Shown], useful: bool) -> str:
    listed = series(one.id[:HANDLE] for one in chosen)
    about = {"name": name, "findings": f"{listed} {chosen[0].words}" if not chosen[1:] else listed}
    return t("mark.marked_useful", **about) if useful else t("mark.marked_wrong", **about)
