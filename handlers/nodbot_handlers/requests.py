"""What a surface gives the router, and what it gets back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nodbot.cards import Card
from nodbot.errors import NodbotError, StoreError
from nodbot.i18n import sentences, t
from nodbot.people import Conversation, Person

LARGEST_UPLOAD_MB = 50


@dataclass(frozen=True)
class Upload:
    """A file that came with a message. `fetch` is called only if it may be wanted."""

    name: str
    fetch: Callable[[], Iterable[bytes]]


def in_memory(name: str, content: bytes) -> Upload:
    return Upload(name, lambda: [content])


@dataclass(frozen=True)
class Request:
    """`key` is the platform's id for this delivery: a second one with the same key does nothing.

    `in_thread` is set when it was typed inside `conversation.thread`, not as that thread's root.
    `direct` is set in a chat platform's direct message, where nobody else sees the reply.
    `how` is recorded with an answer: see `Answer`.
    `beside` is the thread of the card whose button was clicked, if that is not `conversation`.
    `at` is when it was sent, if that may be long ago. It cannot mean a question asked since.
    `piped` is what `-` means, where a parameter takes a file.
    `prefix` is how a command begins there, such as "nodbot ".
    """

    person: Person
    conversation: Conversation
    key: str | None = None
    in_thread: bool = False
    cwd: Path | None = None
    uploads: Sequence[Upload] = ()
    direct: bool = False
    how: str = ""
    beside: Conversation | None = None
    at: float | None = None
    piped: Upload | None = None
    prefix: str = ""


@dataclass(frozen=True)
class Reply:
    """For the person who asked. With no `card`, the run's own messages are reply enough.

    `run` is the run that may now have work to do. `problems` is by field, for a form.
    A `private` card has what others may not be allowed to see.
    """

    card: Card | None = None
    outcome: Literal["ok", "refused", "usage"] = "ok"
    run: str | None = None
    problems: dict[str, str] = field(default_factory=dict)
    private: bool = False


def why_not(error: NodbotError) -> str:
    """When the store is away, the request is not kept, and nothing will try it again."""
    return sentences([str(error), t("store.repeat")]) if type(error) is StoreError else str(error)
