"""A digest as people see it: what needs attention, then what happened. Nothing empty is shown."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from nodbot import Card, Section
from nodbot.tools import Tone, aside, labelled, series, t
from nodbot.tools.digests.items import Item, Listing, brief

from .dates import age, day, moment
from .gathering import Activity, Digest

LISTED, NAMED = 5, 3  # lines in a section; names in a line
TITLE, CAUSE = 72, 300  # characters


class _Row(NamedTuple):
    """It begins with `name`, which links to `url`."""

    name: str
    text: str = ""
    notes: Sequence[str] = ()
    url: str = ""

    def __str__(self) -> str:
        notes = t("digest.comma").join(filter(None, self.notes))
        return "• " + aside(f"{self.name} {self.text}".strip(), notes)


def card(digest: Digest) -> Card:
    body = sections(digest)
    said = Section(t("digest.remarks"), "\n".join(digest.remarks))
    lines = [*([] if body else [t("digest.quiet")]), *_caught_up(digest)]
    return Card(
        title=_title(digest),
        text="\n".join(lines),
        sections=[said, *body] if digest.remarks else body,
        footer=_footer(digest),
    )


def sections(digest: Digest) -> list[Section]:
    to_do = (_pipelines, _findings, _unread, _questions, _failed, _waiting)
    parts = (*to_do, _merged, _commits, _changed)
    return [section for part in parts if (section := part(digest)).text]


def _title(digest: Digest) -> str:
    when = day(digest.end)
    if digest.end - digest.start > timedelta(hours=36):
        when = t("digest.span", start=day(digest.start), end=when)
    names = [repo.name for repo in digest.repos]
    if len(names) > NAMED:
        return t("digest.title_many", count=len(names), when=when)
    if names:
        return t("digest.title", repos=series(names), when=when)
    return t("digest.title_plain", when=when)


def _caught_up(digest: Digest) -> Iterator[str]:
    behind: dict[str, list[str]] = {}
    for repo in digest.repos:
        if repo.start.timestamp() < digest.start.timestamp() and (repo.merged or repo.commits):
            behind.setdefault(moment(repo.start), []).append(repo.name)
    for since, names in behind.items():
        yield t("digest.caught_up", repos=_some(names), since=since)


def _footer(digest: Digest) -> str:
    window = t("digest.span", start=moment(digest.start), end=moment(digest.end))
    parts = [f"{window} {digest.end:%Z}"]
    if (tokens := digest.tokens).workflows:
        parts.append(t("digest.tokens", input=f"{tokens.input:,}", output=f"{tokens.output:,}"))
    if digest.model_error:
        parts.append(t("digest.model_failed"))
    elif not digest.model:
        parts.append(t("digest.no_model"))
    return " · ".join(parts)


def _unread(digest: Digest) -> Section:
    by_cause: dict[str, list[str]] = {}
    for repo in digest.repos:
        for cause in dict.fromkeys(repo.errors.values()):
            text = brief(" ".join(cause.split()), CAUSE)
            by_cause.setdefault(text, []).append(_what_failed(repo, cause))
    rows = [_Row(labelled(series(names), cause)) for cause, names in by_cause.items()]
    owed = any(part in repo.errors for repo in digest.repos for part in ("merged", "commits"))
    last = t("digest.owed") if owed and digest.schedule else ""
    # Every source that is down is named, however many there are.
    text = "\n".join(filter(None, [*map(str, rows), last]))
    return Section(t("digest.unread"), text, tone="warning")


def _what_failed(repo: Activity, cause: str) -> str:
    words = {
        "merged": t("digest.part_merged"),
        "waiting": t("digest.part_waiting"),
        "pipelines": t("digest.part_pipelines"),
    }
    parts = [word for part, word in words.items() if repo.errors.get(part) == cause]
    return aside(repo.name, series(parts) if len(parts) < len(words) else "")


def _pipelines(digest: Digest) -> Section:
    count, items = _together(repo.pipelines for repo in digest.repos)
    rows = [
        _row(item, t("digest.ago", age=age(item.at, digest.made)))
        for item in sorted(items, key=lambda item: bool(item.title))  # a default branch first
    ]
    return _section(t("digest.pipelines", count=count), rows, count, "bad")


def _findings(digest: Digest) -> Section:
    rows = [
        _Row(f.target, brief(f.title, TITLE), [f"{f.path}:{f.line}" if f.line else f.path], f.url)
        for f in digest.findings
    ]
    return _section(t("digest.findings", count=len(rows)), rows, len(rows), "bad")


def _questions(digest: Digest) -> Section:
    rows = []
    for asked in digest.questions:
        since, people = age(asked.asked, digest.made), _some(asked.people)
        text = labelled(brief(asked.command, TITLE // 2), brief(asked.text, TITLE))
        rows.append(_Row(text, notes=[t("digest.for", id=asked.id, age=since, people=people)]))
    return _section(t("digest.questions", count=len(rows)), rows, len(rows), "warning")


def _failed(digest: Digest) -> Section:
    rows = []
    for group in digest.failed[:LISTED]:
        runs = t("digest.run", run=group.runs[0])
        if group.count > 1:
            runs = t("digest.runs", run=group.runs[0], count=group.count)
        rows.append(_Row(labelled(aside(group.workflow, runs), brief(group.error, 2 * TITLE))))
    count = sum(group.count for group in digest.failed)
    more = sum(group.count for group in digest.failed[LISTED:])
    return _section(t("digest.failed", count=count), rows, len(rows) + more, "warning")


def _waiting(digest: Digest) -> Section:
    count, items = _together(repo.waiting for repo in digest.repos)
    drafts, _ = _together(repo.drafts for repo in digest.repos)
    rows = [_row(item, age(item.at, digest.made)) for item in sorted(items, key=lambda i: i.at)]
    title = t("digest.waiting", count=count)
    return _section(aside(title, t("digest.drafts", count=drafts) if drafts else ""), rows, count)


def _merged(digest: Digest) -> Section:
    count, items = _together(repo.merged for repo in digest.repos)
    rows = [_row(item) for item in sorted(items, key=lambda item: item.at, reverse=True)]
    return _section(t("digest.merged", count=count), rows, count, "good")


def _commits(digest: Digest) -> Section:
    count, _ = _together(repo.commits for repo in digest.repos)
    found = [(repo, item) for repo in digest.repos if repo.commits for item in repo.commits.items]
    rows = [
        _row(item)._replace(name=f"{repo.name} {item.name}" if digest.repos[1:] else item.name)
        for repo, item in sorted(found, key=lambda pair: pair[1].at, reverse=True)
    ]
    return _section(t("digest.commits", count=count), rows, count, "good")


def _changed(digest: Digest) -> Section:
    rows = [
        _Row(
            labelled(one.workflow, brief(one.target, TITLE)),
            notes=[t("digest.approved", run=one.run, people=_some(one.approvers))],
        )
        for one in digest.changed
    ]
    return _section(t("digest.changed", count=len(rows)), rows, len(rows), "good")


def _together(lists: Iterable[Listing | None]) -> tuple[int, list[Item]]:
    read = [found for found in lists if found]
    return sum(found.count for found in read), [item for found in read for item in found.items]


def _row(item: Item, *notes: str) -> _Row:
    return _Row(item.name, brief(item.title, TITLE), [item.author, *notes], item.url)


def _section(title: str, rows: list[_Row], count: int, tone: Tone = "plain") -> Section:
    rows = rows if count == len(rows) == LISTED + 1 else rows[:LISTED]  # never "and 1 more"
    more = [t("digest.more", count=count - len(rows))] if count > len(rows) else []
    links = {row.name: row.url for row in rows if row.url}
    return Section(title, "\n".join([*map(str, rows), *more]), tone=tone, links=links)


def _some(names: list[str]) -> str:
    if len(names) <= NAMED + 1:
        return series(names)
    return t("digest.others", names=series(names[:NAMED]), count=len(names) - NAMED)
