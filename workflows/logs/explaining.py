"""The model's reading. It cites lines by number, and what is shown of them is the log's own."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

from pydantic import BaseModel

from nodbot import Context, Flow, Prompt, StepFailed
from nodbot.tools import prompt_text, shortened
from nodbot.tools.logs.summary import Example, Template, Trace

from .results import Analysis, Point, Report, serious

# Sizes are in bytes of UTF-8. A log's numbers and ids make a token about two.
BYTES_PER_TOKEN, INSTRUCTIONS, LEAST, MOST = 2, 700, 600, 24_000
LINE, FRAMES = 300, 8
MOST_POINTS, MOST_CITED, LONGEST = 4, 2, 600
Entry = tuple[str, Example]


class Finding(BaseModel):
    text: str
    lines: list[int]


class Reading(BaseModel):
    answer: str
    findings: list[Finding]


def explained(ctx: Context, report: Report, question: str) -> Flow[Report]:
    if not (model := ctx.model):
        return report
    report = replace(report, model=model.name)
    if not report.records:
        return report
    tokens = model.context - min(model.context // 4, 2048) - INSTRUCTIONS
    room = min(tokens * BYTES_PER_TOKEN - len(question.encode()), MOST)
    while True:  # once more with half as much, if the window is smaller than the settings say
        data, lines = digest(report, max(room, LEAST))
        text = prompt_text("logs", question=question)
        try:
            said = yield from Prompt(text, Reading, data=data, name="logs").timeout("5m")
        except StepFailed as error:
            if error.type != "Overflow" or (room := len(data.encode()) // 2) < LEAST:
                return replace(report, model_error=str(error))
        else:
            return replace(report, analysis=_checked(said, lines))


def digest(report: Report, room: int) -> tuple[str, dict[int, Example]]:
    """The kinds of entry take turns, so that a small window still has the first of each."""
    data = _overview(report).encode()[: room // 3].decode(errors="ignore")
    lines: dict[int, Example] = {}
    kinds = _entries(report)
    turns = filter(None, chain.from_iterable(zip_longest(*kinds[:-1])))
    seen, left = set(), room - len(data.encode())
    for about, example in chain(turns, kinds[-1]):
        first = example.text.partition("\n")[0][:LINE]
        entry = f"\n\n[{len(lines) + 1}] {about}\n{example.file[-60:]}: {first}"
        if (example.file, example.line) not in seen and len(entry.encode()) <= left:
            seen.add((example.file, example.line))
            lines[len(lines) + 1] = example
            data, left = data + entry, left - len(entry.encode())
    return data, lines


def _overview(report: Report) -> str:
    parts = [f"{report.records} records, {report.error_records} of them errors."]
    if report.first:
        parts.append(f"From {report.first} to {report.last}.")
    if surge := report.surge:
        parts.append(f"Since the last look: {surge.count} errors, usually {surge.usual}.")
    texts = {t.id: t.text for t in (*report.templates, *report.errors, *report.new)}
    for burst in report.bursts[:3]:
        what = "errors" if burst.errors else "records"
        parts.append(
            f"Burst from {burst.start} to {burst.end}: {burst.count} {what}, usually {burst.usual}."
            f" Mostly: {texts.get(burst.template, '')[:100]}"
        )
    return "\n".join([*parts, *(f"Not read: {cut}" for cut in report.cuts[:3])])


def _entries(report: Report) -> list[list[Entry]]:
    """The last kind only fills what room is left."""

    def about(item: Template | Trace, kind: str) -> str:
        new = "NEW " * bool(item.new and report.last_look)
        when = f", first {item.first}, last {item.last}" if item.first else ""
        return f"{new}{kind}, {item.count} like it{when}"

    def templates(found: list[Template]) -> list[Entry]:
        return [(about(t, t.level or "message"), t.example) for t in found]

    def traces() -> Iterator[Entry]:
        for trace in sorted(report.traces, key=lambda trace: not trace.new):
            parts = [about(trace, "stack trace"), f"{trace.exception}: {trace.message}"[:LINE]]
            parts += [f"  at {frame[:120]}" for frame in trace.frames[:FRAMES]]
            parts += [f"Root cause: {trace.cause[:LINE]}"] if trace.cause else []
            yield "\n".join(parts), trace.example

    return [
        [("matches the question", line) for line in report.matches],
        list(traces()),
        templates([t for t in report.new if report.last_look and serious(t)]),
        templates(report.errors),
        templates(sorted(report.templates, key=lambda t: not serious(t))),
    ]


def _checked(said: Reading, lines: dict[int, Example]) -> Analysis:
    points = [
        Point(_brief(finding.text), cited[:MOST_CITED])
        for finding in said.findings
        if (cited := [lines[n] for n in dict.fromkeys(finding.lines) if n in lines])
    ]
    return Analysis(_brief(said.answer), points[:MOST_POINTS], len(said.findings) - len(points))


def _brief(text: str) -> str:
    return shortened(" ".join(text.split()), LONGEST)
