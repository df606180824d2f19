"""Keep every open merge request reviewed: by polling, and at once when a forge's hook calls."""

from dataclasses import dataclass
from typing import Any

from nodbot import (
    Button,
    Call,
    Card,
    Context,
    Flow,
    Parallel,
    Repo,
    Say,
    Section,
    StepFailed,
    workflow,
)
from nodbot.tools import Refused, Scope, UsageError, labelled, sentences, series, t, vetted
from nodbot.tools.watching import (
    QUICK_TRIES,
    Found,
    Stuck,
    failing_too,
    find_due,
    forge_repos,
    list_due,
    start_review,
)

AT_ONCE = 10  # reviews that one poll starts in a repository; the next poll takes the rest
LISTED = 5


@dataclass(frozen=True)
class Result:
    """`started` has the new runs' ids. `waiting` counts the reviews left for the next poll."""

    open: int
    started: list[str]
    waiting: int


def _on_a_forge(args: dict[str, Any], scope: Scope) -> None:
    named = [repo["forge"] for repo in args.get("repos", ())]
    if not (all(named) if named else any(repo.forge for repo in scope.settings.repos.values())):
        raise UsageError(t("watch.needs_forge"))


@vetted(_on_a_forge)
@workflow
def watch(ctx: Context, *repos: Repo) -> Flow[Result | None]:
    """Start a review of each open merge request that has none at its latest commit.

    With no REPOS, it looks at every repository that is on a forge. Put it on a schedule.
    """
    watched = list(repos) or (yield from Call(forge_repos, ctx))
    lists = yield from Parallel(Call(list_due, ctx, repo) for repo in watched).outcomes()

    troubles: dict[str, str] = {}
    started, count, waiting = [], 0, 0
    for repo, found in zip(watched, lists, strict=True):
        if isinstance(found, StepFailed):
            troubles[repo.name] = labelled(repo.name, found)
            continue
        if found.left:
            yield from Say(t("watch.backlog", repo=repo.name, count=found.left))
        started += yield from _start_reviews(ctx, found, troubles)
        count, waiting = count + found.open, waiting + len(found.due[AT_ONCE:])

    # A schedule tells only of its first failure in a row.
    if ctx.starter.unattended and (untold := (yield from Call(failing_too, ctx, list(troubles)))):
        causes = "\n".join(troubles[name] for name in untold)
        yield from Say(Card(t("watch.failing_too"), causes, tone="bad"))
    if troubles:
        raise Refused("\n".join(troubles.values()))
    if ctx.starter.unattended:
        return None  # the reviews speak for themselves
    summary = t("watch.summary", open=count, count=len(started))
    yield from Say(sentences([summary, t("watch.waiting", count=waiting)]) if waiting else summary)
    return Result(count, started, waiting)


@workflow
def _watch_hook(ctx: Context, repo: Repo, number: int, head: str) -> Flow[None]:
    """What `watch` does, for the one merge request that a hook told of."""
    try:
        found = yield from Call(find_due, ctx, repo, number, head).retry(4, delay=2)
    except StepFailed:  # it may have been pushed to again, or closed
        found = yield from Call(find_due, ctx, repo, number, "")
    troubles: dict[str, str] = {}
    yield from _start_reviews(ctx, found, troubles)
    if troubles:
        raise Refused("\n".join(troubles.values()))


def _start_reviews(ctx: Context, found: Found, troubles: dict[str, str]) -> Flow[list[str]]:
    if found.stuck:
        yield from Say(_stuck_card(found.stuck))
    started = []
    for due in found.due[:AT_ONCE]:
        try:
            started.append((yield from start_review(ctx, due)))
        except StepFailed as error:
            troubles[due.target] = labelled(due.target, error)
    return started


def _stuck_card(stuck: list[Stuck]) -> Card:
    by_cause: dict[str, list[str]] = {}
    for one in stuck:
        by_cause.setdefault(one.error, []).append(one.target)
    return Card(
        t("watch.stuck", count=len(stuck), tries=QUICK_TRIES),
        sections=[Section(series(names), cause) for cause, names in by_cause.items()][:LISTED],
        footer=t("watch.stuck_footer"),
        buttons=[
            Button(t("watch.review_now", target=one.target), f"review {one.target}")
            for one in stuck[:3]
        ],
        tone="bad",
    )
