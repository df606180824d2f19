"""Reads every source side by side. One that fails is recorded, and stops no other."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from nodbot import Call, Context, Flow, Parallel, StepFailed
from nodbot.tools.digests.commits import read_commits
from nodbot.tools.digests.findings import Serious
from nodbot.tools.digests.items import Listing, local
from nodbot.tools.digests.requests import read_merged, read_open, read_pipelines
from nodbot.tools.digests.runs import Changed, Failed, Tokens, Waiting, read_runs
from nodbot.tools.digests.window import Plan, Source
from nodbot.tools.forges import Busy


@dataclass(frozen=True)
class Activity:
    """One repository, from its own `start`. A list is None if it has none, or could not be read.

    `errors` then has the cause, under "merged", "commits", "waiting" or "pipelines".
    """

    name: str
    start: datetime
    merged: Listing | None
    commits: Listing | None
    waiting: Listing | None
    drafts: Listing | None
    pipelines: Listing | None
    errors: dict[str, str]


@dataclass(frozen=True)
class Digest:
    """What happened from `start` to just before `end`, and how things stood at the time `made`."""

    start: datetime
    end: datetime
    made: datetime
    timezone: str | None
    schedule: str | None
    repos: list[Activity]
    findings: list[Serious]
    questions: list[Waiting]
    failed: list[Failed]
    changed: list[Changed]
    tokens: Tokens
    model: str | None = None
    model_error: str | None = None
    remarks: list[str] = field(default_factory=list)

    def local(self, moment: datetime) -> datetime:
        return local(moment, self.timezone)


def gather(ctx: Context, plan: Plan) -> Flow[tuple[Digest, dict[str, str]]]:
    """Also gives the repositories whose past was read, each with its `Landed.head`."""
    steps = {source.repo.name: _steps(ctx, plan, source) for source in plan.sources}
    every = [step for parts in steps.values() for step in parts.values()]
    outcomes = iter((yield from Parallel(every).outcomes()) if every else [])
    read = {name: {part: next(outcomes) for part in parts} for name, parts in steps.items()}
    own = yield from Call(read_runs, ctx, plan)
    digest = Digest(
        start=local(plan.start, plan.zone),
        end=local(plan.end, plan.zone),
        made=local(ctx.now, plan.zone),
        timezone=plan.zone,
        schedule=plan.schedule,
        repos=[_activity(plan, source, read[source.repo.name]) for source in plan.sources],
        findings=own.findings,
        questions=own.questions,
        failed=own.failed,
        changed=own.changed,
        tokens=own.tokens,
    )
    past = {name: parts.get("merged") or parts["commits"] for name, parts in read.items()}
    return digest, {n: got.head for n, got in past.items() if not isinstance(got, StepFailed)}


def _steps(ctx: Context, plan: Plan, source: Source) -> dict[str, Call[Any]]:
    if not source.repo.forge:
        return {"commits": Call(read_commits, ctx.tools, source, plan.end, plan.zone).timeout("2m")}
    steps: dict[str, Call[Any]] = {
        "merged": Call(read_merged, ctx.tools, source, plan.end, plan.zone),
        "waiting": Call(read_open, ctx.tools, source.repo),
        "pipelines": Call(read_pipelines, ctx.tools, source.repo),
    }
    attempts, delay = (3, 20) if plan.schedule else (2, 2)  # someone who asked is waiting
    return {
        part: step.retry(attempts, delay=delay, on=Busy).timeout("5m")
        for part, step in steps.items()
    }


def _activity(plan: Plan, source: Source, outcomes: dict[str, Any]) -> Activity:
    errors = {part: str(got) for part, got in outcomes.items() if isinstance(got, StepFailed)}
    got = {part: outcome for part, outcome in outcomes.items() if part not in errors}
    return Activity(
        name=source.repo.name,
        start=local(source.start, plan.zone),
        merged=got["merged"].listing if "merged" in got else None,
        commits=got["commits"].listing if "commits" in got else None,
        waiting=got["waiting"].ready if "waiting" in got else None,
        drafts=got["waiting"].drafts if "waiting" in got else None,
        pipelines=got.get("pipelines"),
        errors=errors,
    )
