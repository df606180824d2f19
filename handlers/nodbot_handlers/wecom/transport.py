"""What a mode (the robot or the app) gives the sender and the inbox, which do all the rest.

A mode's package has `transport(app) -> Transport` and `checks(app)`. To listen, it has
`connect(app, inbox) -> stop` or `routes(app, inbox)`, and hands each event to `Inbox.take`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from nodbot.replay.history import Json
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.router import Upload
from nodbot_handlers.wecom.markdown import Dialect


class Unfit(Undelivered):
    """WeCom will never take this card or file, so the sender goes on without it."""


def is_unfit(code: int) -> bool:
    """Whether an `errcode` blames what was sent, and not who sent it, where or when."""
    return code in (40008, 40016, 40058, 42014, 45002) or 42027 <= code <= 42051


class Transport(Protocol):
    dialect: Dialect
    limit: int  # the bytes in one markdown message

    def push(self, chat: str, message: Json) -> None:
        """Send `{"msgtype": T, T: {...}}`: markdown, a file, an image or a template_card.

        Raises `Undelivered`, and never sleeps. The sender keeps to each chat's rate limits.
        """

    def upload(self, kind: str, name: str, content: bytes) -> str:
        """Gives the `media_id` of a "file" or an "image".

        Raises `Undelivered`, or `Unfit` if trying again cannot help.
        """


@runtime_checkable
class Editing(Protocol):
    """A transport that can change a card with no click on it."""

    def close(self, chat: str, question: str, card: Callable[[str], Json]) -> bool:
        """Replace each open card of the question by `card(task_id)`. Whether that has shown it."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """`key` is the same for each delivery of one event. In a direct chat, `chat` is `user`."""

    mode: str
    key: str
    user: str
    chat: str


@dataclass(frozen=True, kw_only=True)
class Typed(Event):
    """`respond` takes a message as `push` does, for a mode that has a better way to reply."""

    text: str = ""
    files: Sequence[Callable[[], Upload]] = field(default=(), repr=False)  # each downloads one
    respond: Callable[[Json], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Click(Event):
    """`update` replaces the clicked card for everyone, or raises `Undelivered`.

    `button` is the event's key, and `selected` are the ids of the options that were ticked.
    """

    task_id: str
    button: str
    selected: Sequence[str] = ()
    update: Callable[[Json], None]
