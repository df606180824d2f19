"""The steps of `logs`: one look at some sources, and remembering it.

A look changes nothing. What it has learnt is remembered by a later step, once the report is in the
journal, so a kill at any point neither loses news nor tells it twice.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, tzinfo
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from nodbot.context import Context
from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.inputs import File
from nodbot.masking import MASK, looks_encoded
from nodbot.tools.logs import sources
from nodbot.tools.logs.cursors import Cursor, Follower, Pace
from nodbot.tools.logs.decoding import Text
from nodbot.tools.logs.opening import Opener
from nodbot.tools.logs.searching import Finder
from nodbot.tools.logs.sources import Found, Labels, Source
from nodbot.tools.logs.summary import Example, Summary
from nodbot.tools.logs.times import Calendar
from nodbot.tools.logs.window import Moment

REMEMBERED = 400 * 86400.0
MOST_LISTED, MOST_NOTES, KNOWN = 100, 20, 700_000
# In code a telling name is seldom given a secret, so `masking` is cautious. In a log it often is.
_TOLD = re.compile(
    r"""((?:pass(?:word|wd|phrase)|\bpwd|secret|token|(?:api|access|private)[_-]?key|session_?id
        |密码)\\?["']?[ ]?(?:=>|[=：]|:(?=[\\"'\S]|[ ]["']|[ ]\S*[\d!@#$%]))[ ]?
      |(?:authorization|cookie)\\?["']?[ ]?[=:][ ]?|--password[ ])
    (?!\\?["']?(?:\[(?:masked|secret)|<\*>|(?:null|none|true|false|yes|no)\b))
    (?:\\?"[^"\n]{1,2000}"|'[^'\n]{1,2000}'
      |(?:(?:bearer|basic|token)[ ])?[^\s"'&,;]+(?:;[ ]?[\w.-]{1,50}=[^\s"'&,;]+)*)""",
    re.I | re.X,
)
_KEY_LINE = re.compile(r"(?<!\S)[\w+/]{64}(?:[\w+/]{6})?(?!\S)", re.A)  # apart from its BEGIN line


@dataclass(frozen=True)
class Stream:
    """`first_line` is above 1 where a schedule had read the rest before."""

    name: str
    lines: int
    first_line: int = 1


@dataclass(frozen=True)
class Surge:
    """The errors that were added between two looks of a schedule, and how many are usual."""

    count: int
    usual: int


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
    from nodbot.tools.logs.mining import Miner  # which needs NumPy

    zone, now = _zone(ctx), ctx._session.clock()
    since = window[0].at(ctx.run.started, zone) if window[0] else None
    until = window[1].at(ctx.run.started, zone, end=True) if window[1] else None
    if since and until and since >= until:
        raise Refused(t("logs.backwards"))
    kept, mask = ctx.memory.get(_key(ctx, named), {}), partial(_masked, ctx.tools.masker.text)
    follower = None
    if ctx.starter.unattended:
        follower = Follower([Cursor(**cursor) for cursor in kept.get("cursors", ())], now)
    opener = Opener()
    files = sources.find(named, opener.note, rotated=bool(follower))
    if labels:
        _check_labels(labels.path, files)
    today = datetime.fromtimestamp(now, zone)
    known = kept.get("known", ())
    miner = Miner(
        since=since, until=until, zone=zone, now=today, known=known, mask=mask, labels=bool(labels)
    )
    finder = Finder(question, since, until, Calendar(zone, today))

    streams, shared = [], _shared_folder(named)
    for name, line, blocks in _streams(files, opener, follower):
        name = mask(_printable(name.removeprefix(shared)))[-200:]
        if count := miner.feed(name, finder.watch(name, blocks, line), first_line=line):
            streams.append(Stream(name, count, line))
    notes = [mask(_printable(note)) for note in opener.notes]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [t("logs.more_notes", count=len(notes) - MOST_NOTES)]
    absent = not files and not all(source.path.exists() for source in named)
    if not streams and (absent or not follower):  # a schedule may find nothing new
        raise Refused("\n".join(notes) or t("logs.empty", name=mask(named[0].name)))
    if labels:
        _write(labels.path, miner.labels())

    summary = miner.summary()
    learnt = {"at": now, "known": _fitted(miner.known())}
    before, surge = Pace(**kept.get("pace", {})), None
    if follower:
        pace, surge = _paced(summary, before, now)
        learnt |= {"cursors": [*map(asdict, follower.cursors)], "pace": asdict(pace)}
    return Look(
        replace(summary, cuts=[*notes, *summary.cuts]),
        ctx.save("learnt.json", json.dumps(learnt)),
        streams[:MOST_LISTED],
        len(streams),
        finder.best(mask),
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


def _streams(
    files: list[Found], opener: Opener, follower: Follower | None
) -> Iterator[tuple[str, int, Iterator[bytes]]]:
    """Each stream of text, with the number of the first line that is to be read."""
    closed = 0
    for file in files:
        if follower and follower.unchanged(file):
            continue
        try:
            content = file.open()
        except OSError as error:
            opener.note(why := sources.unreadable(file.name, error))
            closed += not isinstance(error, FileNotFoundError)  # else it was rotated just now
            if closed == len(files):  # a schedule's silence would pass for good news
                raise Refused(why) from None
            continue
        with content:
            noted, found = len(opener.notes), False
            for reader in opener.streams(file.name, content, file.status.st_size):
                if (text := Text(reader)).binary:
                    opener.note(t("logs.binary", name=reader.name))
                elif follower:
                    lines, blocks = follower.added(file, reader, text)
                    yield reader.name, lines + 1, blocks
                else:
                    yield reader.name, 1, text.blocks()
                found |= bool(text.offset)
            if not (found or follower or len(opener.notes) > noted):
                opener.note(t("logs.empty", name=file.name))


def _fitted(known: list[str]) -> list[str]:
    """A value in memory may have 1 MB of JSON, where a Chinese character takes six bytes."""
    sizes = accumulate(len(json.dumps(text)) + 2 for text in known)
    return [text for text, size in zip(known, sizes, strict=True) if size <= KNOWN]


def _paced(summary: Summary, before: Pace, now: float) -> tuple[Pace, Surge | None]:
    span = (summary.last - summary.first).total_seconds() if summary.first and summary.last else 0
    seconds = max(now - before.at if before.rates else 0, span, 1)
    pace = before.after(now, summary.error_records, seconds)
    surge = Surge(summary.error_records, round(before.usual(seconds))) if pace.bursting else None
    return pace, surge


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


def _masked(usual: Callable[[str], str], text: str) -> str:
    text = _KEY_LINE.sub(lambda line: MASK if looks_encoded(line[0]) else line[0], usual(text))
    return _TOLD.sub(rf"\1{MASK}", text)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def _check_labels(path: Path, files: list[Found]) -> None:
    """`--labels a.log b.log` is a slip too, though a.log is then no input."""
    from nodbot.tools.recognising import workflow_for

    if path.exists():
        status = path.stat()
        if any(os.path.samestat(status, file.status) for file in files) or workflow_for(path):
            raise Refused(t("logs.labels_input", name=path))


def _write(path: Path, labels: Iterable[str]) -> None:
    try:
        with path.open("w", encoding="ascii", newline="\n") as file:
            file.writelines(f"{label}\n" for label in labels)
    except OSError as error:
        raise Refused(sources.unreadable(str(path), error)) from None
