"""What a model back end has to do. Validation, corrections, masking and budgets are shared.

A new one is a module, and a line in `asking.py`. An HTTP API subclasses `exchange.Api`, and an
agent's command line is only an entry in `agents.py`.
"""

import math
import time
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from nodbot.errors import ServiceError
from nodbot.i18n import t

# When the step's own time limit will have passed, by `time.monotonic`.
deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant"]
    text: str


GREETING = [Turn("user", "Reply with one word: ok")]


@dataclass(frozen=True)
class Reply:
    """`usage` counts tokens: `input`, `output`, and where known `cached` and `reasoning`.

    `input` includes `cached`, and `output` includes `reasoning`. `problem` says why the text must
    not be read: it was cut off, filtered or refused. With `overflow`, a shorter prompt may help.
    """

    text: str
    usage: Mapping[str, int] = field(default_factory=dict)
    problem: str | None = None
    overflow: bool = False


class Backend(Protocol):
    def complete(self, turns: list[Turn], schema: dict[str, Any] | None) -> Reply:
        """One exchange. `schema`, if any, has an object at its root.

        Raises `ServiceError`, `TooSlow`, or `Overflow` for a prompt that is too long.
        """

    def check(self) -> str:
        """Send one tiny request, and say what answered. Raises `ServiceError`, with the fix."""


def time_left(limit: float) -> float:
    """How long the next request may take. None is begun for a step that no longer waits for it."""
    if (left := deadline.get() - time.monotonic()) <= 0:
        raise ServiceError(t("model.abandoned"))
    return min(limit, left + 1)  # a moment longer, so that it is the step's limit that is reported


def text_of(content: object) -> str:
    """Reasoning has fields or parts of its own, and is never taken for the answer."""
    if isinstance(content, list):
        return "".join(
            text_of(part.get("text"))
            for part in content
            if isinstance(part, dict) and part.get("type") == "text"
        )
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""


def count(given: object, *path: str) -> int:
    for key in path:
        given = given.get(key) if isinstance(given, dict) else None
    return max(given, 0) if isinstance(given, int) else 0


def counted(**tokens: int) -> dict[str, int]:
    return {name: number for name, number in tokens.items() if number}


def anthropic_usage(given: object) -> dict[str, int]:
    """Its `input_tokens` leaves out what was read from its cache, and what was written there."""
    cached = count(given, "cache_read_input_tokens")
    return counted(
        input=count(given, "input_tokens") + cached + count(given, "cache_creation_input_tokens"),
        output=count(given, "output_tokens"),
        cached=cached,
    )
