"""Delivers what the journal owes, in order, until it has arrived."""

import os
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import NamedTuple, Protocol, runtime_checkable

from nodbot import log
from nodbot.errors import ServiceError
from nodbot.i18n import speaking, t
from nodbot.people import TERMINAL, Conversation, Person
from nodbot.replay.history import History, Json, Message
from nodbot.runtime.engine import Engine
from nodbot.runtime.posts import Post, post_for
from nodbot.store import Journal


class Undelivered(ServiceError):
    """The platform is down, busy or refusing."""


class Later(Undelivered):
    """Nothing is wrong, or it has been said already: a running server sends this in good time."""


class Progress(NamedTuple):
    receipt: Json
    whole: bool


class Channel(Protocol):
    def send(self, post: Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        """Make at most one change on the platform, towards showing `post`. Raises `Undelivered`.

        `receipt` is what the last call for this message gave, or None: with one, update in place.
        The outbox records each receipt and calls again until the post is `whole`, so a kill repeats
        at most one message. `anchor` is the receipt of the message to thread under, or None.

        A receipt is a JSON object of the channel's own, except that its `id` and `thread` say where
        the message landed, as a `Conversation` typed there would have them.
        """


@runtime_checkable
class HasGroups(Protocol):
    def members(self, group: str) -> Set[str]:
        """The ids of one of the platform's own user groups, such as {"slack:U0123"}.

        Raises `WorkflowError` if there is no such group, and `ServiceError` if it cannot tell.
        """


class Outbox:
    def __init__(self, engine: Engine, channel: Callable[[str], Channel | None]) -> None:
        self._engine, self._channel, self._name = engine, channel, os.urandom(4).hex()
        # Receipts that a full disk refused. Without them, each retry would post the message again.
        self._unrecorded: dict[tuple[str, str, Conversation], Json] = {}

    def flush(self, journal: Journal, kinds: Callable[[str], bool]) -> list[Undelivered]:
        """Deliver to conversations of these kinds. One that fails holds up no other."""
        history = journal.history
        failed: dict[Conversation, Undelivered] = {}

        def owed() -> list[tuple[Message, Conversation]]:
            return [
                (m, to) for m, to in history.undelivered() if kinds(to.kind) and to not in failed
            ]

        if not owed():
            return []
        with (
            self._engine.files_of(history).active(),
            self._engine.store.lock(history.id, "send"),
            speaking(history.language),
            log.about(history.id),
        ):
            journal.refresh()
            while batch := owed():
                for message, to in sorted(batch, key=lambda pair: _order(*pair)):
                    try:
                        while to not in failed and message.owed(to):
                            with self._in_step_with_others(to):
                                self._send(journal, message, to)
                    except Undelivered as error:
                        failed[to] = error
        return list(failed.values())

    @contextmanager
    def _in_step_with_others(self, to: Conversation) -> Iterator[None]:
        """A pause that one server is asked for holds for all. Each channel knows only its own."""
        store, clock = self._engine.store, self._engine.clock
        if not store.spans_machines or to.kind == TERMINAL:
            yield
            return
        pause = store.memory.get(key := f"nodbot:pause:{to.kind}:{to.id}")
        if pause and pause["by"] != self._name:
            raise Later(t("cluster.held_back"), pause["until"] - clock())
        try:
            yield
        except Undelivered as error:
            if error.wait and not isinstance(error, Later):
                store.memory.set(key, {"by": self._name, "until": clock() + error.wait}, error.wait)
            raise

    def _send(self, journal: Journal, message: Message, to: Conversation) -> None:
        history, version = journal.history, message.version
        channel = self._channel(to.kind)
        if channel is None:
            raise Undelivered(t("run.no_channel", kind=to.kind))
        post = post_for(history, message, self._engine.setup())
        copy = (history.id, message.key, to)
        earlier = self._unrecorded.get(copy) or message.receipts.get(to, {}).get("receipt")
        progress = Progress(earlier, True)
        if post is not None:
            access, way = self._engine.setup().access, to.kind.partition("-")[0]
            lines = [
                tuple(access.at(part, way) if isinstance(part, Person) else part for part in line)
                for line in post.lines
            ]
            # An ending that has arrived changes only by losing its Retry button.
            arrived = message.receipts.get(to, {}).get("whole", False)
            post = replace(
                post,
                passing=post.passing or (post.kind == "end" and arrived),
                lines=lines,
                fallback=_asker(history, message, to),
                workflow=history.workflow,
                id=f"{history.id}:{history.started}:{message.key}",
                at=history.entries[version - 1]["at"],
            )
            progress = channel.send(post, to, earlier, _anchor(history, message, to))
        self._unrecorded[copy] = progress.receipt
        journal.append(
            {
                "type": "sent",
                "at": self._engine.clock(),
                "message": message.key,
                "version": version,
                "to": asdict(to),
                **progress._asdict(),
            }
        )
        del self._unrecorded[copy]


def _order(message: Message, to: Conversation) -> int:
    sent = message.receipts.get(to)
    return message.version if sent and sent["whole"] else message.created


def _asker(history: History, message: Message, to: Conversation) -> Person | None:
    """Who chose this conversation by typing there. Nobody, if a workflow or the settings did."""
    if message.entry.get("why") == "resume":
        return Person(**message.entry["by"])
    return history.starter if to == history.conversation else None


def _anchor(history: History, message: Message, to: Conversation) -> Json:
    """In the run's own conversation, its header. Elsewhere, a reminder goes under its question."""
    keys = ["run"]
    if message.entry.get("why") == "remind":
        keys.append(f"question:{message.entry['question']}")
    elif message.entry.get("why") == "resume":
        return None  # it was asked for here, so it must not hide in an old thread
    for key in keys:
        if key != message.key and (sent := history.messages[key].receipts.get(to)):
            return sent["receipt"]
    return None
