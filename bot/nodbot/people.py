"""Who speaks, where, and what they answered."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

TERMINAL, WEB = "terminal", "web"
SERVER = "server"  # on a laptop: the team's bot, which is sent questions and nothing else
# Runs begin at these too, but nobody is there to read their messages.
API, SCHEDULE, HOOK = "api", "schedule", "hook"
MCP = "mcp"  # nothing is delivered there either: a reply to the host has what was said
# How an answer came, where that bears on whether it was a person who gave it.
DIALOGUE, RELAYED, NO_TERMINAL = "dialogue", "relayed", "no-terminal"
MOST_NAMED = 10  # the members of a larger group are not called on one by one


@dataclass(frozen=True)
class Person:
    """`id` is how they reached the bot, such as "slack:U0123" or "login:mei"."""

    id: str
    name: str

    @property
    def operator(self) -> bool:
        """Whether they are at the terminal of the bot's own machine."""
        return self.id.startswith("login:")

    @property
    def unattended(self) -> bool:
        """Whether this is a schedule or a forge's hook, which act for the operator."""
        return self.id.partition(":")[0] in (SCHEDULE, HOOK)

    def __str__(self) -> str:
        return self.name


def unrestricted(person: Person) -> bool:
    """Whether they have the operator's rights over workflows and runs."""
    return person.operator or person.unattended


@dataclass(frozen=True)
class Conversation:
    """`kind` names the channel that delivers there. `id` and `thread` mean something only to it."""

    kind: str
    id: str = ""
    thread: str = ""


def distinct(conversations: Iterable[Conversation]) -> list[Conversation]:
    """Each once, in the thread that it was first given with."""
    found: dict[tuple[str, str], Conversation] = {}
    for conversation in conversations:
        found.setdefault((conversation.kind, conversation.id), conversation)
    return list(found.values())


@dataclass(frozen=True)
class Answer:
    """One person's answer to one question. `where` is the kind of conversation it came from.

    `how` is "dialogue" (an MCP host's own), "relayed" (by its agent), "no-terminal", or empty.
    """

    question: str
    value: Any
    person: Person
    at: datetime
    where: str
    comment: str = ""
    how: str = ""
