"""The bot's own figures, from the runs that the digest's starter may see."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial

from nodbot.context import Context
from nodbot.errors import StoreError
from nodbot.people import unrestricted
from nodbot.replay.history import History
from nodbot.tools.digests.findings import Serious, reviews_since, serious
from nodbot.tools.digests.items import line
from nodbot.tools.digests.window import Plan

_FOLDERS = re.compile(r"^(?:[A-Za-z]:)?[/\\](?:\S*[/\\])?")


@dataclass(frozen=True)
class Waiting:
    """An open question, and the names of those whom it waits for."""

    id: str
    run: str
    command: str
    text: str
    people: list[str]
    asked: datetime


@dataclass(frozen=True)
class Failed:
    """The runs of one workflow that are failed or blocked, newest first, and the newest's error.

    A schedule's first failure in a row stands for the later ones that were deleted, but in `count`.
    """

    workflow: str
    count: int
    runs: list[str]
    error: str


@dataclass(frozen=True)
class Changed:
    """What a contract changed. Its values stay on the run's receipt."""

    run: str
    workflow: str
    target: str
    approvers: list[str]


@dataclass(frozen=True)
class Tokens:
    input: int
    output: int
    workflows: dict[str, int]


@dataclass(frozen=True)
class Own:
    findings: list[Serious]
    questions: list[Waiting]
    failed: list[Failed]
    changed: list[Changed]
    tokens: Tokens


def read_runs(ctx: Context, plan: Plan) -> Own:
    ctx._session.survey()
    ctx._session.store.catch_up()
    reviews = reviews_since(ctx, plan.start)
    return Own(
        serious(plan, reviews),
        sorted(_questions(ctx), key=lambda question: question.asked),
        _failed(ctx, plan, {review.name: review.at for review in reviews}),
        list(_changed(ctx, plan)),
        _tokens(ctx, plan),
    )


def _questions(ctx: Context) -> Iterator[Waiting]:
    engine, masker = ctx._session.engine, ctx.tools.masker
    for history in engine.runs(ctx.starter, status="waiting"):
        if (asked := history.question) and (asked.expires or float("inf")) > engine.clock():
            yield Waiting(
                asked.id,
                history.id,
                line(masker, history.start["command"]),
                line(masker, asked.shown["text"].strip().partition("\n")[0]),
                [line(masker, name) for name in engine.awaited(history, asked)],
                datetime.fromtimestamp(asked.asked, UTC),
            )


def _failed(ctx: Context, plan: Plan, reviewed: dict[str, float]) -> list[Failed]:
    """A run counts where it last ended. A review is also made good by a later run of its own."""
    index, start, end = ctx._session.store.index, plan.start.timestamp(), plan.end.timestamp()
    endings = index.figures("failed", start, end) + index.figures("blocked", start, end)
    groups: dict[str, list[History]] = {}
    visible = cache(partial(_visible, ctx))
    for run, at, _ in sorted(dict.fromkeys(endings), key=lambda ending: -ending[1]):
        if not (history := visible(run)):
            continue
        inherited = all(figure.at != at for figure in history.figures)
        if not (inherited or (history.status in ("failed", "blocked") and history.end["at"] == at)):
            continue
        target = history.start["args"].get("target") if history.workflow == "review" else None
        if isinstance(target, dict) and reviewed.get(target.get("name", ""), 0) >= at:
            continue
        groups.setdefault(history.workflow, []).append(history)
    return [_group(ctx, runs) for runs in sorted(groups.values(), key=len, reverse=True)]


def _group(ctx: Context, runs: list[History]) -> Failed:
    error = line(ctx.tools.masker, (runs[0].end.get("error") or "").strip().partition("\n")[0])
    return Failed(runs[0].workflow, len(runs), list(dict.fromkeys(run.id for run in runs)), error)


def _changed(ctx: Context, plan: Plan) -> Iterator[Changed]:
    """Newest first. Only contracts' runs are opened, since there may be very many others."""
    from nodbot.tools.contracts.commands import Command

    index, start, end = ctx._session.store.index, plan.start.timestamp(), plan.end.timestamp()
    library, masker = ctx._session.setup.workflows, ctx.tools.masker
    contracts = {
        row.id
        for name in index.totals("done", start, end)
        if name in ("contract", "revert") or isinstance(library.get(name), Command)
        for row in index.rows(workflow=name)
    }
    for run, _, _ in reversed(index.figures("done", start, end) if contracts else []):
        if run not in contracts or not (history := _visible(ctx, run)):
            continue
        result = history.end.get("result")
        if isinstance(result, dict) and result.get("outcome") == "changed" and "template" in result:
            target = _FOLDERS.sub("", result["target"])
            name = result["template"] if history.workflow == "contract" else history.workflow
            people = [line(masker, person) for person in result["approvers"]]
            yield Changed(run, name, line(masker, target), people)


def _tokens(ctx: Context, plan: Plan) -> Tokens:
    index, start, end = ctx._session.store.index, plan.start.timestamp(), plan.end.timestamp()

    @cache
    def workflow(run: str) -> str | None:
        return history.workflow if (history := _visible(ctx, run)) else None

    def spent(kind: str) -> Counter[str]:
        if unrestricted(ctx.starter):
            return Counter({w: int(n) for w, (_, n) in index.totals(kind, start, end).items()})
        found: Counter[str] = Counter()
        for run, _, amount in index.figures(kind, start, end):
            if name := workflow(run):
                found[name] += int(amount)
        return found

    read, written = spent("input"), spent("output")
    return Tokens(read.total(), written.total(), dict((read + written).most_common()))


def _visible(ctx: Context, run: str) -> History | None:
    with suppress(StoreError):
        history = ctx._session.store.open(run).history
        if ctx._session.engine.visible(history, ctx.starter):
            return history
    return None
