"""What a model back end has to do. A new one is a module, and a line in `asking.py`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant"]
    text: str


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

        Raises `ServiceError`, or `Overflow` for a prompt that is too long.
        """

    def check(self) -> str:
        """Send one tiny request, and say what answered. Raises `ServiceError`, with the fix."""
