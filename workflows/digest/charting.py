"""The chart of a long digest: what was merged or committed on each day."""

from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

from nodbot import Call, Card, Context, File, Flow, StepFailed
from nodbot.tools import series, speaking, t
from nodbot.tools.charts import Chart, draw

from .dates import weekday
from .gathering import Digest

SHORTEST = timedelta(days=6, hours=12)  # a week that lost an hour to the clocks is still a week
MOST_REPOS = 5


def with_chart(ctx: Context, digest: Digest, shown: Card) -> Flow[Card]:
    if digest.end - digest.start < SHORTEST or not _counts(digest):
        return shown
    chart = _chart(digest)
    with speaking("en"):
        spare = _chart(digest)
    try:
        file, key = yield from Call(draw_chart, ctx, chart, spare)
    except StepFailed as error:
        return replace(shown, footer=f"{shown.footer}\n{error}")
    named = [f"{mark} {text}" for mark, text in key.items()]
    note = "\n" + t("digest.chart_key", key=series(named)) if key else ""
    return replace(shown, files=[file], footer=shown.footer + note)


def draw_chart(ctx: Context, chart: Chart, spare: Chart) -> tuple[File, dict[str, str]]:
    picture = draw(chart, spare)
    return ctx.save("digest.png", picture.png), picture.key


def _counts(digest: Digest) -> dict[str, Counter[date]]:
    """The busiest repositories first."""
    landed = {repo.name: repo.merged or repo.commits for repo in digest.repos}
    counts = {name: Counter(found.days) for name, found in landed.items() if found and found.count}
    return dict(sorted(counts.items(), key=lambda pair: -pair[1].total()))


def _chart(digest: Digest) -> Chart:
    counts = _counts(digest)
    if len(counts) > MOST_REPOS + 1:
        rest = [counts.pop(name) for name in list(counts)[MOST_REPOS:]]
        counts[t("digest.chart_others", count=len(rest))] = sum(rest, Counter())
    busy = [day for found in counts.values() for day in found]
    first = min(digest.start.date(), *busy)
    last = max(digest.local(digest.end - timedelta(microseconds=1)).date(), *busy)
    days = [first + timedelta(number) for number in range((last - first).days + 1)]
    labels = [f"{weekday(day)}\n{day:%m-%d}" for day in days]
    values = {name: [float(found[day]) for day in days] for name, found in counts.items()}
    return Chart(_title(digest, counts), labels, values)


def _title(digest: Digest, counts: dict[str, Counter[date]]) -> str:
    if not any(repo.commits and repo.commits.count for repo in digest.repos):
        title = t("digest.chart_merged")
    elif not any(repo.merged and repo.merged.count for repo in digest.repos):
        title = t("digest.chart_commits")
    else:
        title = t("digest.chart_both")
    # A lone series has no legend, and must not pass for all of them.
    return f"{title} · {next(iter(counts))}" if len(counts) == 1 < len(digest.repos) else title
