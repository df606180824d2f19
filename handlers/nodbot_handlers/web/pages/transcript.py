"""A person's chat, and the channel that delivers to it.

An item is what they `typed`, with its `reply`, or names a `message` of a `run`. Such a message is
read from the journal whenever it is shown, so it is never copied and never out of date.
"""

import json
import re
from collections.abc import Callable

from nodbot.app import App
from nodbot.errors import StoreError
from nodbot.masking import MASK, map_texts
from nodbot.people import WEB, Conversation, Person
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Progress, Undelivered
from nodbot.runtime.posts import Post
from nodbot_handlers.outgoing import digest

MOST_ITEMS, LARGEST = 300, 300_000
_SIGN_IN = re.compile(r"(?<=/login\?code=)\w+")


def conversation(app: App, person: Person) -> Conversation:
    return Conversation(WEB, app.setup().access.key(person.id))


def without_links(data: Json) -> Json:
    return map_texts(data, lambda text: _SIGN_IN.sub(MASK, text))


class Transcript:
    changes = 0  # to any chat, by this process

    def __init__(self, app: App, where: Conversation) -> None:
        self._app, self._key = app, f"nodbot:web:chat:{where.id}"

    def read(self) -> Json:
        """Its `items`, and a `version` that grows with every change."""
        return self._app.store.memory.get(self._key) or {"version": 0, "items": []}

    def add(self, id: str, **fields: Json) -> None:
        """Nothing is added twice, whoever repeats themselves."""

        def change(items: list[Json]) -> None:
            if all(item["id"] != id for item in items):
                items.append({"id": id, "at": self._app.engine.clock(), **fields})

        self._update(change)

    def amend(self, id: str, **fields: Json) -> None:
        def change(items: list[Json]) -> None:
            for item in items:
                item.update(fields if item["id"] == id else {})

        self._update(change)

    def _update(self, change: Callable[[list[Json]], None]) -> None:
        def changed(stored: Json) -> Json:
            items = stored["items"] if stored else []
            change(items)
            del items[:-MOST_ITEMS]
            excess = len(json.dumps(items)) - LARGEST
            while excess > 0 and len(items) > 1:
                excess -= len(json.dumps(items.pop(0)))
            return {"version": stored["version"] + 1 if stored else 1, "items": items}

        self._app.store.memory.update(self._key, changed, self._app.settings.retention)
        Transcript.changes += 1


def channel(app: App, kind: str) -> "WebChannel":
    return WebChannel(app)


class WebChannel:
    def __init__(self, app: App) -> None:
        self._app = app

    def send(self, post: Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        transcript, id = Transcript(self._app, to), digest(post.id)
        try:
            if receipt:
                transcript.amend(id)  # open pages see the new version, and read the journal again
            else:
                transcript.add(id, run=post.run, message=post.id.split(":", 2)[2])
        except StoreError as error:
            raise Undelivered(str(error)) from None
        return Progress({"id": to.id}, True)
