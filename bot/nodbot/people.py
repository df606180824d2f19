"""Who speaks, where, and what they answered."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

TERMINAL = "terminal"


@dataclass(frozen=True)
class Person:
    """`id` is how they reached the bot, such as "slack:U0123" or "login:mei"."""

    id: str
    name: str

    @property
    def operator(self) -> bool:
        """Whether they are at the terminal of the bot's own machine."""
        return self.id.startswith("login:")

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Conversation:
    """`kind` names the channel that delivers there. `id` and `thread` mean something only to it."""

    kind: str
    id: str = ""
    thread: str = ""


@dataclass(frozen=True)
class Answer:
    """One person's answer to one question. `where` is the kind of conversation it came from."""

    question: str
    value: Any
    person: Person
    at: datetime
    where: str
    comment: str = ""
