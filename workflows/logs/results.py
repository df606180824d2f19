"""What `logs` returns, and what counts as news."""

from dataclasses import dataclass, field
from datetime import datetime

from nodbot.tools.logs.apart import Stream
from nodbot.tools.logs.looking import Look, Surge
from nodbot.tools.logs.summary import Burst, Example, Summary, Template


@dataclass(frozen=True)
class Point:
    """The model's words, and the lines that it cited for them, as the log has them."""

    text: str
    evidence: list[Example]


@dataclass(frozen=True)
class Analysis:
    """`dropped` counts the points that cited no line that exists."""

    answer: str
    points: list[Point]
    dropped: int = 0


@dataclass(frozen=True)
class Report(Summary):
    bursts: list[Burst] = field(default_factory=list)
    surge: Surge | None = None
    files: list[Stream] = field(default_factory=list)
    file_count: int = 0
    since: datetime | None = None
    until: datetime | None = None
    last_look: datetime | None = None
    matches: list[Example] = field(default_factory=list)
    model: str | None = None
    model_error: str | None = None
    analysis: Analysis | None = None


def report(look: Look) -> Report:
    timeline = look.summary.timeline
    own = {name: value for name, value in vars(look).items() if name in Report.__annotations__}
    return Report(**vars(look.summary), **own, bursts=timeline.bursts if timeline else [])


def serious(template: Template) -> bool:
    return template.is_error or template.level in ("warning", "error", "fatal")


def has_news(look: Look) -> bool:
    """A new warning, error or stack trace; or a burst, unless it is one that was told of."""
    summary = look.summary
    if any(t.new and serious(t) for t in (*summary.new, *summary.errors)):
        return True
    bursts = look.surge or (summary.timeline and any(b.errors for b in summary.timeline.bursts))
    return any(trace.new for trace in summary.traces) or bool(bursts and not look.bursting)
