"""The serious findings that still stand, from `review` runs."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from nodbot.context import Context
from nodbot.inputs import Repo
from nodbot.replay.history import History
from nodbot.tools.digests.items import line
from nodbot.tools.digests.window import Plan
from nodbot.tools.reviews import ledger


@dataclass(frozen=True)
class Serious:
    """A finding of high severity. It has no quote, since that may be the secret that was found."""

    id: str
    target: str
    url: str
    title: str
    path: str
    line: int | None


class Review(NamedTuple):
    name: str
    at: float
    target: dict[str, Any]
    serious: list[Serious]


def reviews_since(ctx: Context, start: datetime) -> list[Review]:
    """Those since then that the starter may see, oldest first. Some still wait to be posted."""
    engine, since = ctx._session.engine, start.timestamp()
    ended = {run for run, _, _ in engine.store.index.figures("done", since, 2**53)}
    rows = chain(
        engine.store.rows(workflow="review", status="waiting"),
        (row for row in engine.store.rows(workflow="review", status="done") if row.id in ended),
    )
    seen = [run for run in engine.store.opened(rows) if engine.visible(run, ctx.starter)]
    found = [review for run in reversed(seen) if (review := _review(ctx, run))]
    return sorted((review for review in found if review.at >= since), key=lambda r: r.at)


def serious(plan: Plan, reviews: list[Review]) -> list[Serious]:
    """What the window's reviews found and the latest review still has. A schedule tells it once."""
    repos, end = [source.repo for source in plan.sources], plan.end.timestamp()
    reviews = [review for review in reviews if _concerns(review.target, repos)]
    due = {f.id for review in reviews if review.at < end for f in review.serious} - set(plan.told)
    latest = {review.name: review for review in reviews}
    found = {f.id: f for review in reversed(latest.values()) for f in review.serious}
    return [finding for id, finding in found.items() if id in due]


def _review(ctx: Context, run: History) -> Review | None:
    target, result = run.start["args"].get("target"), run.end.get("result")
    # A team's own workflow may have taken the name, and --post only repeats an earlier result.
    if not isinstance(target, dict) or "kind" not in target or run.start["args"].get("post"):
        return None
    state = ledger.State()
    if target["kind"] == "mr":
        key = ledger.key_of(target["forge"], target["project"], target["number"])
        state = ledger.load(ctx, key)
    if isinstance(result, dict):
        at, url, findings = run.end["at"], result.get("url"), result.get("findings", [])
    elif question := run.question:
        at, url = question.asked, question.shown["details"].get("url")
        findings = [vars(one.stated) for one in state.findings]
    else:
        return None
    over = {*state.dismissed, *(one.id for one in state.findings if not one.open)}  # since then
    found = [
        _serious(ctx, target["name"], url or "", one)
        for one in findings
        if one["severity"] == "high" and one["state"] in ("new", "posted") and one["id"] not in over
    ]
    return Review(target["name"], at, target, found)


def _serious(ctx: Context, name: str, url: str, finding: dict[str, Any]) -> Serious:
    id = sha256(ascii([name, finding["id"]]).encode()).hexdigest()[:12]
    name, title, path = (
        line(ctx.tools.masker, x) for x in (name, finding["title"], finding["path"])
    )
    return Serious(id, name, url, title, path, finding["line"])


def _concerns(target: dict[str, Any], repos: list[Repo]) -> bool:
    if target["kind"] == "mr":
        where = (target["forge"], target["project"].casefold())
        return any((repo.forge, (repo.project or "").casefold()) == where for repo in repos)
    return target["kind"] == "file" or any(str(repo.path) == target["path"] for repo in repos)
