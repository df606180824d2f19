"""The serious findings that still stand, from the results of `review` runs."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from nodbot.context import Context
from nodbot.inputs import Repo
from nodbot.tools.digests.items import line
from nodbot.tools.digests.window import Plan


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
    result: dict[str, Any]


def reviews_since(ctx: Context, start: datetime) -> list[Review]:
    """Those that have ended since, and that the starter may see. Oldest first."""
    engine = ctx._session.engine
    done = {run for run, _, _ in engine.store.index.figures("done", start.timestamp(), 2**53)}
    rows = (row for row in engine.store.rows(workflow="review", status="done") if row.id in done)
    found = [
        Review(target["name"], history.end["at"], target, result)
        for history in engine.store.opened(rows, "done")
        for target, result in [(history.start["args"].get("target"), history.end.get("result"))]
        # A team's own workflow may have taken the name.
        if isinstance(target, dict) and isinstance(result, dict)
        if {"name", "kind"} <= set(target) and "findings" in result
        if engine.visible(history, ctx.starter)
    ]
    return sorted(found[::-1], key=lambda review: review.at)


def serious(ctx: Context, plan: Plan, reviews: list[Review]) -> list[Serious]:
    """What the window's reviews found and the latest review still has. A schedule tells it once."""
    repos, end = [source.repo for source in plan.sources], plan.end.timestamp()
    reviews = [review for review in reviews if _concerns(review.target, repos)]
    due = {f.id for review in reviews if review.at < end for f in _standing(ctx, review)}
    latest = {review.name: review for review in reviews}
    due -= set(plan.told)
    found = {f.id: f for review in reversed(latest.values()) for f in _standing(ctx, review)}
    return [finding for id, finding in found.items() if id in due]


def _concerns(target: dict[str, Any], repos: list[Repo]) -> bool:
    if target["kind"] == "mr":
        where = (target["forge"], target["project"].casefold())
        return any((repo.forge, (repo.project or "").casefold()) == where for repo in repos)
    return target["kind"] == "file" or any(str(repo.path) == target["path"] for repo in repos)


def _standing(ctx: Context, review: Review) -> list[Serious]:
    masker, url = ctx.tools.masker, review.result.get("url") or ""
    return [
        Serious(
            sha256(repr([review.name, same]).encode()).hexdigest()[:12],
            line(masker, review.name),
            url,
            line(masker, finding["title"]),
            line(masker, finding["path"]),
            finding["line"],
        )
        for finding in review.result["findings"]
        for same in [finding.get("id") or [finding[part] for part in ("path", "line", "title")]]
        if finding["severity"] == "high" and finding.get("state") not in ("dismissed", "fixed")
    ]
