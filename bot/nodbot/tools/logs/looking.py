"""The steps of `logs`: one look at some sources, and remembering it.

A look changes nothing. What it has learnt is remembered by a later step, once the report is in the
journal, so a kill at any point neither loses news nor tells it twice.
"""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path
from statistics import median_low
from typing import Any
from zoneinfo import ZoneInfo

from nodbot.context import Context
from nodbot.errors import Futile, Refused
from nodbot.i18n import t
from nodbot.inputs import File
from nodbot.tools.logs import apart, sources
from nodbot.tools.logs.apart import Stream
from nodbot.tools.logs.sources import Found, Labels, Source
from nodbot.tools.logs.summary import Example, Summary
from nodbot.tools.logs.window import Moment

REMEMBERED, MOST_LISTED = 400 * 86400.0, 100
LOOKS, FEWEST, TIMES = 50, 20, 5  # of a surge


@dataclass(frozen=True)
class Surge:
    """The errors that were added between two looks of a schedule, and how many are usual."""

    count: int
    usual: int


@dataclass(frozen=True)
class Pace:
    """Errors a second at the latest looks. A burst that fills a whole look shows only here."""

    at: float = 0
    rates: list[float] = field(default_factory=list)
    bursting: bool = False

    def after(self, summary: Summary, now: float) -> "tuple[Pace, Surge | None]":
        first, last, errors = summary.first, summary.last, summary.error_records
        span = (last - first).total_seconds() if first and last else 0
        seconds = max(now - self.at if self.rates else 0, span, 1)
        usual = median_low(self.rates or [0]) * seconds
        bursting = bool(self.rates) and errors >= max(FEWEST, TIMES * usual)
        pace = Pace(now, [*self.rates, errors / seconds][-LOOKS:], bursting)
        return pace, Surge(errors, round(usual)) if bursting else None


@dataclass(frozen=True)
class Look:
    """`bursting` is set if a schedule has told of a burst that has not ended since."""

    summary: Summary
    learnt: File
    files: list[Stream] = field(default_factory=list)
    file_count: int = 0
    matches: list[Example] = field(default_factory=list)
    since: datetime | None = None
    until: datetime | None = None
    last_look: datetime | None = None
    surge: Surge | None = None
    bursting: bool = False


def read_logs(
    ctx: Context,
    named: list[Source],
    window: tuple[Moment | None, Moment | None],
    question: str,
    labels: Labels | None,
) -> Look:
    zone, now = _zone(ctx), ctx._session.clock()
    since = window[0].at(ctx.run.started, zone) if window[0] else None
    until = window[1].at(ctx.run.started, zone, end=True) if window[1] else None
    if since and until and since >= until:
        raise Futile(t("logs.backwards"))
    kept, scheduled = ctx.memory.get(_key(ctx, named), {}), ctx.starter.unattended
    notes: list[str] = []
    files = sources.find(named, notes.append, rotated=scheduled)
    if labels:
        _check_labels(labels.path, files)
    job = apart.Job(
        files=files,
        notes=notes,
        folder=_shared_folder(named),
        since=since,
        until=until,
        now=datetime.fromtimestamp(now, zone),
        question=question,
        labels=labels.path if labels else None,
        known=kept.get("known", []),
        cursors=kept.get("cursors", []) if scheduled else None,
        masker=ctx.tools.masker,
        language=ctx.language,
    )
    summary, streams, matches, known, cursors = apart.scan(job)
    absent = not files and not all(source.path.exists() for source in named)
    if not streams and (absent or not scheduled):  # a schedule may find nothing new
        name = job.masker.text(named[0].name)
        refusal = Futile if all(source.uploaded for source in named) else Refused
        raise refusal("\n".join(summary.cuts) or t("logs.empty", name=name))

    learnt: dict[str, object] = {"at": now, "known": known}
    before, surge = Pace(**kept.get("pace", {})), None
    if scheduled:
        pace, surge = before.after(summary, now)
        learnt |= {"cursors": cursors, "pace": asdict(pace)}
    return Look(
        summary,
        ctx.save("learnt.json", json.dumps(learnt)),
        streams[:MOST_LISTED],
        len(streams),
        matches,
        since,
        until,
        datetime.fromtimestamp(kept["at"], zone) if kept else None,
        surge,
        before.bursting,
    )


def remember_look(ctx: Context, named: list[Source], learnt: File) -> None:
    """Unless a later look has been remembered: this one may be a retry of last week's."""
    new: Any = json.loads(learnt.read_bytes())
    ctx._session.store.memory.update(
        _key(ctx, named), lambda kept: kept if kept and kept["at"] > new["at"] else new, REMEMBERED
    )


def _key(ctx: Context, named: list[Source]) -> str:
    """A schedule has its own memory, and so has each person of their uploads."""
    starter = ctx._session.setup.access.key(ctx.starter.id)
    if ctx.starter.unattended:
        return f"nodbot:logs:{starter}:{sorted(source.name for source in named)}"
    places = ([starter, s.name] if s.uploaded else [s.location, s.pattern] for s in named)
    return f"nodbot:logs:{sorted(places)}"


def _shared_folder(named: list[Source]) -> str:
    """What an absolute path would repeat beside every line of evidence."""
    folders = {re.sub(r"[^/\\]*$", "", source.name.rstrip("/")) for source in named}
    return folder if len(folders) == 1 and Path(folder := min(folders)).is_absolute() else ""


def _zone(ctx: Context) -> tzinfo:
    """Where a time that names no zone is taken to be."""
    name = ctx._session.history.start["timezone"]
    return ZoneInfo(name) if name else datetime.now().astimezone().tzinfo or ctx._session.zone


def _check_labels(path: Path, files: list[Found]) -> None:
    """`--labels a.log b.log` is a slip too, though a.log is then no input."""
    from nodbot.tools.recognising import workflow_for

    if path.exists():
        status = path.stat()
        if any(os.path.samestat(status, file.status) for file in files) or workflow_for(path):
            raise Refused(t("logs.labels_input", name=path))
