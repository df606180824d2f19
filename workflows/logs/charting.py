"""The timeline: errors and other records, over time."""

from dataclasses import replace
from datetime import timedelta

from nodbot import Call, Card, Context, File, Flow, StepFailed
from nodbot.tools import speaking, t
from nodbot.tools.charts import Chart, draw
from nodbot.tools.logs.summary import Timeline

from .results import Report

FEWEST_RECORDS, FEWEST_BARS = 50, 5  # with less, the card says all that a chart could
DAY = 86400


def with_chart(ctx: Context, report: Report, shown: Card) -> Flow[Card]:
    timeline = report.timeline
    if (
        not timeline
        or len(timeline.records) < FEWEST_BARS
        or sum(timeline.records) < FEWEST_RECORDS
    ):
        return shown
    chart = _chart(timeline)
    with speaking("en"):
        spare = _chart(timeline)
    try:
        return replace(shown, files=[(yield from Call(draw_timeline, ctx, chart, spare))])
    except StepFailed as error:
        return replace(shown, footer=f"{shown.footer}\n{error}".strip())


def draw_timeline(ctx: Context, chart: Chart, spare: Chart) -> File:
    return ctx.save("timeline.png", draw(chart, spare).png)


def _chart(timeline: Timeline) -> Chart:
    step = timeline.seconds
    times = [timeline.start + timedelta(seconds=n * step) for n in range(len(timeline.records))]
    shape = "%H:%M:%S" if step < 60 else "%H:%M" if step < DAY else "%m-%d"
    if times[0].date() != times[-1].date():
        shape += "\n%m-%d" if step < DAY else "\n%Y"
    others = [float(n - bad) for n, bad in zip(timeline.records, timeline.errors, strict=True)]
    series = {t("logs.chart_others"): others}
    if any(timeline.errors):
        series[t("logs.chart_errors")] = [*map(float, timeline.errors)]
    return Chart(t("logs.chart", span=_span(step)), [f"{time:{shape}}" for time in times], series)


def _span(seconds: int) -> str:
    if seconds % DAY == 0:
        return t("common.days", number=seconds // DAY)
    if seconds % 3600 == 0:
        return t("common.hours", number=seconds // 3600)
    if seconds % 60 == 0:
        return t("common.minutes", number=seconds // 60)
    return t("common.seconds", number=seconds)
