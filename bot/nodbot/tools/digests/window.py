"""Which time and which repositories a digest covers.

A schedule keeps marks: where its last digest ended, and how far each repository has been reported.
They move in one step, just before the digest is said, and only if no other digest has moved them
since this one was planned. So no time is told twice, and time that was not told stays owed.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar

from nodbot.context import Context
from nodbot.durations import seconds
from nodbot.errors import StoreError, UsageError
from nodbot.i18n import sentences, t
from nodbot.inputs import Repo, Scope

DAY = 86400
SHORTEST, LONGEST = 60, 90 * DAY
_WINNERS = 20  # a run that was killed as it moved the marks finds itself among so many
_FINDINGS = 500  # the latest that were told, which are not told again


@dataclass(frozen=True)
class Period:
    """`repo` was named in its place, as in `digest shop`. `checkout` is the operator's folder."""

    seconds: float = DAY
    repo: Repo | None = None
    checkout: Repo | None = None

    has_default: ClassVar[bool] = True

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Period:
        text = text.strip()
        checkout = None if scope.settings.repos else scope.checkout()
        if not text:
            return cls(checkout=checkout)
        with suppress(ValueError):
            if SHORTEST <= (length := seconds(text[:100])) <= LONGEST and not text.isdecimal():
                return cls(length, checkout=checkout)
        try:
            return cls(repo=scope.repo(text))
        except UsageError as error:
            no_repo = [str(error)] if text[0].isalpha() or text[0] in "./~" else []
        raise UsageError(sentences([*no_repo, t("digest.bad_period", text=repr(text[:40]))]))


@dataclass(frozen=True)
class Source:
    """A repository, and where its part begins: a time, and the `head` of what was last told."""

    repo: Repo
    start: datetime
    head: str = ""


@dataclass(frozen=True)
class Plan:
    """From `start` to just before `end`. `version` is that of the schedule's marks.

    `told` has the ids of the findings that its earlier digests have had.
    """

    start: datetime
    end: datetime
    zone: str | None
    sources: list[Source]
    schedule: str | None = None
    version: int = 0
    told: list[str] = field(default_factory=list)


def plan_digest(ctx: Context, period: Period, named: list[Repo]) -> Plan:
    session = ctx._session
    entry, repos = session.history.start, _repos(ctx, period, named)
    if not (schedule := entry.get("schedule")):
        end = session.history.started
        start = _time(end - period.seconds)
        return Plan(start, _time(end), entry["timezone"], [Source(repo, start) for repo in repos])

    tick = _time(schedule["tick"])
    first = {"end": tick.timestamp() - period.seconds, "repos": {}, "told": []}
    kept = session.store.memory.update(  # even a first digest that fails leaves its time owed
        _key(schedule["name"]), lambda kept: kept or {"version": 0, "marks": first, "runs": []}
    )
    marks = kept["before"] if kept["runs"] and _unsaid(ctx, kept["runs"][-1]) else kept["marks"]
    sources = [
        Source(repo, _time(at), head)
        for repo in repos
        for at, head in [marks["repos"].get(repo.name, (marks["end"], ""))]
    ]
    start, zone = _time(marks["end"]), entry["timezone"]
    return Plan(start, tick, zone, sources, schedule["name"], kept["version"], marks["told"])


def move_marks(ctx: Context, plan: Plan, heads: dict[str, str], findings: list[str]) -> bool:
    """`heads` has the repositories that were read. False if another digest came in between."""
    assert plan.schedule
    run, end = ctx.run.id, plan.end.timestamp()
    before = {source.repo.name: [source.start.timestamp(), source.head] for source in plan.sources}
    after = before | {name: [end, head] for name, head in heads.items()}

    def move(kept: Any) -> Any:
        if kept and (kept["version"] != plan.version or run in kept["runs"]):
            return kept
        return {
            "version": plan.version + 1,
            "before": {"end": plan.start.timestamp(), "repos": before, "told": plan.told},
            "marks": {"end": end, "repos": after, "told": [*plan.told, *findings][-_FINDINGS:]},
            "runs": [*(kept["runs"] if kept else ()), run][-_WINNERS:],
        }

    return run in ctx._session.store.memory.update(_key(plan.schedule), move)["runs"]


def _unsaid(ctx: Context, run: str) -> bool:
    """Whether it was killed as it moved the marks, and then cancelled."""
    with suppress(StoreError):
        history = ctx._session.store.open(run).history
        return history.status == "cancelled" and not history.said
    return False


def _repos(ctx: Context, period: Period, named: list[Repo]) -> list[Repo]:
    """Those named; else those of its channels, if they have any; else all."""
    if named := [period.repo, *named] if period.repo else named:
        return _distinct(named)
    theirs = _channels_repos(ctx)
    repos = [
        Repo(name, repo.path, repo.forge, repo.project)
        for name, repo in ctx.tools.settings.repos.items()
        if name in theirs or not theirs
    ]
    return repos or ([period.checkout] if period.checkout and ctx.starter.operator else [])


def _channels_repos(ctx: Context) -> set[str]:
    """A schedule's own channels decide, wherever it was fired from."""
    history, settings = ctx._session.history, ctx.tools.settings
    if schedule := settings.schedules.get(history.start.get("schedule", {}).get("name")):
        found = [getattr(settings.channels.get(name), "repo", None) for name in schedule.to]
    else:
        found = [*map(ctx._session.setup.access.channel_repo, history.audience)]
    return set(filter(None, found))


def _distinct(repos: list[Repo]) -> list[Repo]:
    """Each once, and each with a name of its own: two folders may be called the same."""
    found: dict[str, Repo] = {}
    for repo in dict.fromkeys(repos):
        name = str(repo.path) if repo.name in found else repo.name
        found[name] = Repo(name, repo.path, repo.forge, repo.project)
    return list(found.values())


def _key(schedule: str) -> str:
    return f"nodbot:digest:{schedule}"


def _time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
