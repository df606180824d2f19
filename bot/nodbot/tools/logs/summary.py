"""What a log boils down to. Every list and text is bounded, and every text is masked."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

Level = Literal["", "debug", "info", "warning", "error", "fatal"]
LEVELS: tuple[Level, ...] = get_args(Level)
Language = Literal["python", "java", "dotnet", "go", "node"]


@dataclass(frozen=True)
class Example:
    """`line` is where the record begins. Only a trace's `text` has more than one line."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Template:
    """`text` has `<*>` for what varies. `level` is the worst that it was logged at, if any.

    `is_error` also holds for a message with no level that has a trace or speaks of a failure.
    `new` means that nothing known from an earlier look covers it.
    """

    id: str
    text: str
    count: int
    level: Level
    first: datetime | None
    last: datetime | None
    example: Example
    is_error: bool = False
    new: bool = True


@dataclass(frozen=True)
class Trace:
    """`frames` begin where it was thrown. `cause` is the root of a chain, as "Type: message"."""

    id: str
    language: Language
    exception: str
    message: str
    cause: str
    frames: list[str]
    count: int
    first: datetime | None
    last: datetime | None
    example: Example
    new: bool = True


@dataclass(frozen=True)
class Burst:
    """Far more records, or `errors`, than the `usual` for so long. `template` had the most."""

    start: datetime
    end: datetime
    count: int
    usual: int
    errors: bool
    template: str  # an id in the summary's `templates`, or "other"


@dataclass(frozen=True)
class Timeline:
    """Bar `i` begins `i * seconds` after `start`. `records` includes `errors`."""

    start: datetime
    seconds: int
    records: list[int]
    errors: list[int]
    bursts: list[Burst]


@dataclass(frozen=True)
class Summary:
    """`lines` counts all that was read, and the rest only what is within the time window.

    `templates` has the commonest first, and `errors`, `new` and `traces` the worst first. Each
    `…_count` is of all, listed or not. `cuts` are sentences for people, on what was left out.
    """

    lines: int = 0
    records: int = 0
    outside: int = 0  # records that are not within the window
    undated: int = 0  # records with no time, of their own or from an earlier line; they are kept
    levels: dict[Level, int] = field(default_factory=dict)
    error_records: int = 0
    first: datetime | None = None
    last: datetime | None = None
    templates: list[Template] = field(default_factory=list)
    template_count: int = 0
    errors: list[Template] = field(default_factory=list)
    error_count: int = 0
    new: list[Template] = field(default_factory=list)
    new_count: int = 0
    traces: list[Trace] = field(default_factory=list)
    trace_count: int = 0
    timeline: Timeline | None = None
    cuts: list[str] = field(default_factory=list)
