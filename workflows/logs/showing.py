"""The card: the answer, then what is new, then what is wrong. Nothing is shown twice."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from nodbot import Card, Section
from nodbot.tools import Tone, aside, series, shortened, t
from nodbot.tools.logs.sources import Source
from nodbot.tools.logs.summary import Example, Template, Trace

from .results import Report, serious

LISTED, TRACES, FRAMES, WIDEST = 5, 3, 4, 200


def card(report: Report, sources: Sequence[Source], question: str, scheduled: bool) -> Card:
    """A schedule's has only the news."""
    names = series(_ending(source.name) for source in sources[:3]) + "…" * (len(sources) > 3)
    parts = [*_analysis(report, question), *_matches(report, question)]
    parts += _findings(report, scheduled)
    if report.cuts:
        parts.append(Section(t("logs.left_out"), "\n".join(report.cuts), tone="warning"))
    warnings = report.levels.get("warning") or report.cuts or not report.records
    return Card(
        title=t("logs.title", names=names, verdict=_verdict(report, scheduled)),
        text="\n".join(_overview(report, scheduled)),
        sections=parts,
        footer=_footer(report, question),
        tone="bad" if report.error_records else "warning" if warnings else "good",
    )


def _verdict(report: Report, scheduled: bool) -> str:
    if not report.records:
        return t("logs.all_outside") if report.outside else t("logs.nothing")
    new = sum(map(serious, report.new)) if report.last_look else 0
    parts = [t("logs.new_problems", count=new)] if new else []
    if report.error_records and not (scheduled and new):
        parts.append(t("logs.error_count", count=report.error_records))
    if bursts := len(report.bursts) or int(bool(report.surge)):
        parts.append(t("logs.burst_count", count=bursts))
    if warnings := 0 if parts else report.levels.get("warning"):
        parts.append(t("logs.warning_count", count=warnings))
    return series(parts) or t("logs.no_errors")


def _overview(report: Report, scheduled: bool) -> Iterator[str]:
    added = scheduled and report.last_look
    parts = [t("logs.added", count=report.lines) if added else t("logs.lines", count=report.lines)]
    if report.file_count > 1:
        parts.append(t("logs.file_count", count=report.file_count))
    if report.records:
        parts.append(t("logs.template_count", count=report.template_count))
    if report.first and report.last:
        zone = f"{report.first:%z}"
        span = _span(report.first, report.last, dated=True)
        parts.append(f"{span} UTC{zone[:3]}:{zone[3:5]}".removesuffix("+00:00"))
    yield " · ".join(parts)
    if report.since or report.until:
        since, until = (end and f"{end:%Y-%m-%d %H:%M:%S}" for end in (report.since, report.until))
        if since and until:
            yield t("logs.window", since=since, until=until, count=report.outside)
        elif since:
            yield t("logs.window_from", since=since, count=report.outside)
        else:
            yield t("logs.window_to", until=until, count=report.outside)
        if report.undated:
            yield t("logs.undated", count=report.undated)
    if not report.last_look:
        yield from [t("logs.first_look")] if scheduled else []
    elif report.records and not report.new_count and not any(x.new for x in report.traces):
        yield t("logs.nothing_new", time=f"{report.last_look:%Y-%m-%d %H:%M}")


def _analysis(report: Report, question: str) -> Iterator[Section]:
    if analysis := report.analysis:
        if analysis.answer:
            yield Section(_brief(question, 100) or t("logs.reading"), analysis.answer)
        for point in analysis.points:
            yield Section(text=point.text, code="\n".join(map(_quoted, point.evidence)))


def _matches(report: Report, question: str) -> Iterator[Section]:
    if question and not (report.analysis and report.analysis.points):
        lines = "\n".join(map(_quoted, report.matches[:LISTED]))
        yield Section(t("logs.matches"), "" if lines else t("logs.no_matches"), code=lines)


def _findings(report: Report, scheduled: bool) -> Iterator[Section]:
    again, shown = bool(report.last_look), set[str]()

    def listed(title: str, found: list[Template], tone: Tone, more: int = 0) -> Iterator[Section]:
        if found := [template for template in found if template.id not in shown]:
            shown.update(template.id for template in found[:LISTED])
            rows = [_row(report, template) for template in found[:LISTED]]
            rest = len(found[LISTED:]) + more
            rows += [t("logs.more", count=rest)] if rest else []
            yield Section(title, code="\n".join(rows), tone=tone)

    if report.last_look:
        new = [*filter(serious, report.new)] if scheduled else report.new
        title = t("logs.new", time=f"{report.last_look:%Y-%m-%d %H:%M}")
        tone: Tone = "warning" if any(map(serious, new)) else "plain"
        yield from listed(title, new, tone, 0 if scheduled else report.new_count - len(new))
    only_news = scheduled and again
    if not only_news or report.surge or report.bursts:
        unlisted = report.error_count - len(report.errors)
        yield from listed(t("logs.errors"), report.errors, "bad", unlisted)
    traces = sorted(report.traces, key=lambda trace: not trace.new)
    for trace in [trace for trace in traces if trace.new or not only_news][:TRACES]:
        yield _trace(report, trace)
    if not only_news and report.trace_count > TRACES:
        yield Section(text=t("logs.more_traces", count=report.trace_count - TRACES))
    if bursts := "\n".join(_bursts(report)):
        yield Section(t("logs.bursts"), bursts, tone="warning")
    if not only_news:
        warnings = [x for x in report.templates if x.level == "warning" and not x.is_error]
        yield from listed(t("logs.warnings"), warnings, "warning")
    if not scheduled:
        usual = [x for x in report.templates if not serious(x) and x.id not in shown]
        yield from listed(t("logs.commonest"), usual[: 3 if shown else LISTED], "plain")


def _row(report: Report, template: Template) -> str:
    text = f"{template.count:,}× {_brief(template.text)}"
    return f"{text}\n   {_where(report, template, template.level)}"


def _trace(report: Report, trace: Trace) -> Section:
    lines = [_brief(trace.message)] if trace.message else []
    lines += [f"  at {_brief(frame, 120)}" for frame in trace.frames[:FRAMES]]
    lines += [t("logs.cause", cause=_brief(trace.cause))] if trace.cause else []
    title = f"{trace.count:,}× {_brief(trace.exception, 100)}"
    title = aside(title, t("logs.is_new") if trace.new and report.last_look else "")
    return Section(title, _where(report, trace), code="\n".join(lines), tone="bad")


def _bursts(report: Report) -> Iterator[str]:
    texts = {x.id: x.text for x in (*report.templates, *report.errors, *report.new)}
    for burst in report.bursts[:LISTED]:
        values = {"time": _span(burst.start, burst.end, _days(report)), "usual": burst.usual}
        values |= {"count": burst.count, "text": _brief(texts.get(burst.template, ""), 100)}
        yield t("logs.error_burst", **values) if burst.errors else t("logs.burst", **values)
    if report.surge and not report.bursts:
        yield t("logs.surge", count=report.surge.count, usual=report.surge.usual)


def _footer(report: Report, question: str) -> str:
    if not report.model:
        return t("logs.no_model_question") if question else t("logs.no_model")
    if report.model_error:
        return t("logs.model_failed", error=_brief(report.model_error, 300))
    dropped = report.analysis.dropped if report.analysis else 0
    return t("logs.dropped", count=dropped) if dropped else ""


def _where(report: Report, item: Template | Trace, level: str = "") -> str:
    when = _span(item.first, item.last, _days(report)) if item.first and item.last else ""
    return " · ".join(filter(None, [level.upper(), when, _place(item.example)]))


def _days(report: Report) -> bool:
    return bool(report.first and report.last and report.first.date() != report.last.date())


def _span(first: datetime, last: datetime, dated: bool) -> str:
    whole = "%Y-%m-%d %H:%M:%S"
    start = f"{first:{whole if dated else '%H:%M:%S'}}"
    end = f"{last:{'%H:%M:%S' if first.date() == last.date() else whole}}"
    return start if start.endswith(end) else f"{start} – {end}"


def _ending(name: str) -> str:
    return name if len(name) <= 60 else "…" + name[-59:]


def _place(line: Example) -> str:
    return f"{_ending(line.file)}:{line.line}"


def _quoted(line: Example) -> str:
    first = line.text.partition("\n")[0]
    return f"{_place(line)}  {_brief(first, 300)}"


def _brief(text: str, widest: int = WIDEST) -> str:
    return shortened(" ".join(text.split()), widest)
