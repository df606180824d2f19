"""What people make of a review's findings: useful, or wrong. `tallies` keeps the count."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nodbot.cards import Button
from nodbot.context import Context
from nodbot.errors import Refused
from nodbot.i18n import aside, t
from nodbot.people import Person
from nodbot.replay import values
from nodbot.replay.history import History
from nodbot.tools import tallies
from nodbot.tools.findings import Finding

if TYPE_CHECKING:
    from nodbot.runtime.looking import Looking

DAYS, MOST = 90, 500  # for how long, and how many of one review's findings, can be marked
HANDLE = 4


@dataclass(frozen=True)
class Shown:
    """A finding as a run showed it. One that is not `current` is only on an earlier card."""

    id: str
    subject: str
    words: str
    sources: list[str]
    current: bool = True


def handle(finding: Finding) -> str:
    """What people type to name it."""
    return finding.id[:HANDLE]


def buttons(ctx: Context, findings: Sequence[Finding]) -> list[Button]:
    if not findings:
        return []
    # Named, since the run may go on to show the findings of a newer head.
    only = f" {handle(findings[0])}" if len(findings) == 1 else ""
    return [
        Button(t("mark.useful"), f"mark {ctx.run.id} useful{only}"),
        Button(t("mark.wrong"), f"mark {ctx.run.id} wrong{only}"),
    ]


def remember(ctx: Context, findings: Sequence[Finding], subject: str = "") -> None:
    """Let these be marked. An id means the same finding in all reviews of one `subject`."""
    history = ctx._session.history
    now = {f.id: Shown(f.id, subject, _words(f), _sources(ctx, f)) for f in findings}
    before = _load(ctx._session.engine, history)
    earlier = [replace(one, current=False) for one in before if one.id not in now]
    if kept := [*now.values(), *earlier][:MOST]:
        ctx.memory.set(_key(history), values.encode(kept, list[Shown]), expires=f"{DAYS}d")


def find_findings(ctx: Context, run: str) -> list[Shown]:
    return markable(ctx._session.engine, ctx.starter, run)


def markable(engine: Looking, person: Person, run: str) -> list[Shown]:
    history = engine.open(run, person).history
    _admit(engine, person)
    if found := _load(engine, history):
        return found
    raise Refused(t("mark.nothing", run=history.id, days=DAYS))


def record_marks(ctx: Context, findings: list[Shown], useful: bool) -> None:
    _admit(ctx._session.engine, ctx.starter)
    access = ctx._session.setup.access
    key = access.key(ctx.starter.id)
    # When they said so, and not now: a step that is taken again must not undo a later mark.
    at = (ctx.answers[-1].at if ctx.answers else ctx.run.started).timestamp()
    marks = {f"{one.subject} {one.id}": one.sources for one in findings}
    tallies.record(ctx._session.store, [key, *access.ids(key)], marks, useful, at)


def _admit(engine: Looking, person: Person) -> None:
    setup = engine.setup()
    setup.access.require_start(person, setup.workflows.for_run("review"))


def _sources(ctx: Context, finding: Finding) -> list[str]:
    """A name from the settings, such as "default", stands for different models over time."""
    real = {name: model.model for name, model in ctx._session.setup.settings.models.items()}
    return tallies.sources(replace(finding, models=tuple(real.get(n) or n for n in finding.models)))


def _words(finding: Finding) -> str:
    return aside(" ".join(finding.title.split())[:100], finding.place[-100:])


def _key(history: History) -> str:
    return f"review shown {history.id} {history.started}"


def _load(engine: Looking, history: History) -> list[Shown]:
    found: list[Shown] = values.decode(engine.store.memory.get(_key(history), []), list[Shown])
    return found
