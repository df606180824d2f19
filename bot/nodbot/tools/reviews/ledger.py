"""What the bot remembers of a merge request between runs. Call these inside steps.

What was posted is not here: that is read from the forge. Each change is one atomic update.
Nor is a review by an MCP host's agent, which must neither spare nor add to the bot's own.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from nodbot.context import Context
from nodbot.errors import NodbotError, Refused, UsageError
from nodbot.i18n import t
from nodbot.people import HOOK, Person
from nodbot.replay import values
from nodbot.tools.approvals import by_agent
from nodbot.tools.forges.base import MergeRequest
from nodbot.tools.reviews.tracking import Tracked

if TYPE_CHECKING:
    from nodbot.replay.history import History

_DAY = 86400.0
LIFETIME, HEAD_LIFETIME, CLAIM_LIFETIME = 180 * _DAY, 730 * _DAY, 30 * _DAY
MOST_FINDINGS, ROOM = 1000, 400_000
_SYSTEM = Person(f"{HOOK}:review", "nodbot")


@dataclass(frozen=True)
class Review:
    """A review of one head, as it would be posted. `key` names its merge request in memory.

    `caveats` qualify the verdict, and `gaps` say what was not reviewed.
    """

    key: str
    name: str
    mr: MergeRequest
    findings: list[Tracked]
    caveats: list[str]
    gaps: list[str]


@dataclass(frozen=True)
class State:
    """`findings` and `read` are as of the head `head`, and `latest` is the last that any run saw.

    `shown` stands for what people were last told. `runs` gives the head of each that may be asking.
    `target` is the branch that `head` was compared with.
    """

    head: str = ""
    latest: str = ""
    shown: str = ""
    findings: list[Tracked] = field(default_factory=list)
    read: dict[str, str] = field(default_factory=dict)
    dismissed: list[str] = field(default_factory=list)
    runs: dict[str, str] = field(default_factory=dict)
    target: str = ""


@dataclass(frozen=True)
class Recorded:
    """`latest` is another head if the review came too late. It is `news` unless it was told."""

    review: Review
    latest: str
    news: bool


def key_of(forge: str, project: str, number: int) -> str:
    return f"{forge.casefold()} {project.casefold()} {number}"


def reviewed(ctx: Context, key: str, now: str) -> str | None:
    """The head last reviewed. It differs from `now` if the question about that was withdrawn."""
    said: str | None = ctx.memory.get(f"review head {key}")
    return said if not said or said.startswith(now) else said.partition(" ")[0]


def load(ctx: Context, key: str) -> State:
    return _decode(ctx.memory.get(f"review state {key}"))


def begin(ctx: Context, key: str, name: str, head: str) -> State | None:
    """Note the head, and take it. None if nobody asked, and it is reviewed or being reviewed."""
    state = _update(ctx, key, lambda state: replace(state, latest=head))
    _withdraw_older(ctx, key, name, state)
    mine = by_agent(ctx) or _claim(ctx, f"review claim {key} {head}")
    # In this order, since a run marks its head before it lets go of it.
    if ctx.starter.unattended and (not mine or reviewed(ctx, key, head) == head):
        return None
    return load(ctx, key)


def record_review(ctx: Context, review: Review, read: dict[str, str], shown: str) -> Recorded:
    """Keep it for the next review, unless a newer head has been seen meanwhile."""
    head, run = review.mr.head, ctx.run.id
    _withdraw_older(ctx, review.key, review.name, load(ctx, review.key))

    def keep(state: State) -> State:
        if state.latest not in ("", head):
            return state
        if by_agent(ctx):
            return _with_run(run, head, state)
        findings = {one.id: one for one in review.findings}
        if state.head == head:  # another run has read the same head
            findings |= {one.id: one for one in state.findings if one.id not in findings}
        return replace(
            _with_run(run, head, state),
            head=head,
            target=review.mr.target,
            # With the run that told it, so that this step may be taken again.
            shown=state.shown if state.shown.startswith(f"{shown} ") else f"{shown} {run}",
            findings=_fitted(list(findings.values())),
            read=read,
        )

    state = _update(ctx, review.key, keep)
    return Recorded(review, state.latest or head, state.shown == f"{shown} {run}")


def mark_reviewed(ctx: Context, key: str, head: str) -> None:
    """Unless a newer head's review has overtaken this one."""
    if load(ctx, key).head == head and not by_agent(ctx):
        ctx.memory.set(f"review head {key}", head, expires=HEAD_LIFETIME)


def may_ask(ctx: Context, review: Review) -> None:
    """So that a newer head withdraws this run's question, though it did not make the review."""
    _update(ctx, review.key, partial(_with_run, ctx.run.id, review.mr.head))


def dismiss(ctx: Context, key: str, ids: list[str]) -> None:
    def add(state: State) -> State:
        return replace(state, dismissed=list(dict.fromkeys(state.dismissed + ids))[-5000:])

    _update(ctx, key, add)


def recorded_by(ctx: Context, run: str, key: str) -> tuple[Review, object]:
    """The review that a run has shown, from its own journal, with that run's result."""
    return shown_by(_history(ctx, run), run, key)


def shown_by(history: History | None, run: str, key: str) -> tuple[Review, object]:
    if history and history.workflow == "review" and history.status == "done":
        for slot in reversed(list(history.steps())):
            if slot.name == "record_review" and slot.status == "done" and history.end["result"]:
                review: Review = values.decode(slot.value, Recorded).review
                if review.key == key:
                    return review, history.end["result"]
    if history and history.workflow == "review" and not (history.ended or history.question):
        raise UsageError(t("review.not_over", run=run))  # its card can arrive before its end
    raise UsageError(t("review.no_such_review", run=run))


def _claim(ctx: Context, key: str) -> bool:
    """A claim lasts as long as the run that holds it."""
    run, holder = ctx.run.id, ctx.memory.get(key)
    if holder not in (None, run) and (other := _history(ctx, holder)) and not other.ended:
        return False
    memory = ctx._session.store.memory
    return bool(
        memory.update(key, lambda now: run if now == holder else now, CLAIM_LIFETIME) == run
    )


def _withdraw_older(ctx: Context, key: str, name: str, state: State) -> None:
    for run, head in state.runs.items():
        if head == state.latest or run == ctx.run.id:
            continue
        history = _history(ctx, run)
        if history and history.workflow == "review" and not history.ended:
            # A run that is posting, or asks whether it did, is left to finish.
            if not (history.question and history.question.slot.kind == "ask"):
                continue
            # What that question showed has to be shown again, after a mere rebase or a revert too.
            _update(ctx, key, lambda now: replace(now, shown=""))
            if reviewed(ctx, key, head) == head:
                ctx.memory.set(f"review head {key}", f"{head} withdrawn {run}", expires=LIFETIME)
            why = t("review.superseded", target=name, old=head[:8], new=state.latest[:8])
            with suppress(Refused):
                ctx._session.engine.cancel(run, _SYSTEM, why)
        _update(ctx, key, partial(_without_run, run, head))


def _with_run(run: str, head: str, state: State) -> State:
    return replace(state, runs=dict([*state.runs.items(), (run, head)][-100:]))


def _without_run(run: str, head: str, state: State) -> State:
    return replace(state, runs={r: h for r, h in state.runs.items() if (r, h) != (run, head)})


def _history(ctx: Context, run: str) -> History | None:
    try:
        return ctx._session.engine.open(run, _SYSTEM).history
    except NodbotError:
        return None


def _fitted(findings: list[Tracked]) -> list[Tracked]:
    """If there is no room for all, the folded go first, and then what a rule can find again."""
    kept = sorted(findings, key=lambda one: one.finding.source == "rule" and one.state == "new")
    kept.sort(key=lambda one: one.state == "folded")
    kept = [replace(one, anchor=None) for one in kept[:MOST_FINDINGS]]
    while len(json.dumps(values.encode(kept, list[Tracked]))) > ROOM:
        kept = kept[: len(kept) * 3 // 4]
    return kept


def _decode(stored: object) -> State:
    state: State = values.decode(stored or {}, State)
    return state


def _update(ctx: Context, key: str, change: Callable[[State], State]) -> State:
    session = ctx._session

    def changed(stored: object) -> object:
        return session.setup.masker.known(values.encode(change(_decode(stored)), State))

    return _decode(session.store.memory.update(f"review state {key}", changed, LIFETIME))
