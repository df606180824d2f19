"""One person's look at one page."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode

from nodbot.app import App
from nodbot.errors import Refused
from nodbot.replay.history import History
from nodbot.store.journal import Missing, Unreadable
from nodbot_handlers.requests import Reply
from nodbot_handlers.web.guard import Rejection, Visit
from nodbot_handlers.web.pages import text, transcript


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


@dataclass
class Look:
    """`reply` is to what they have just sent, if anything."""

    app: App
    visit: Visit
    reply: Reply = field(default_factory=Reply)

    def __post_init__(self) -> None:
        self.engine, self.setup, self.person = self.app.engine, self.app.setup(), self.visit.person
        self.masker = self.setup.masker
        self.conversation = transcript.conversation(self.app, self.person)
        self._histories: dict[str, History | None] = {}

    def history(self, run: str) -> History | None:
        """Whether or not they may see it."""
        if run not in self._histories:
            self._histories[run] = None
            with suppress(Missing, Unreadable):
                self._histories[run] = self.app.store.open(run).history
        return self._histories[run]

    def visible(self, run: str | None) -> History | None:
        history = self.history(run) if run else None
        return history if history and self.engine.visible(history, self.person) else None

    def run(self) -> History:
        """The one in the address, which may name it by one of its questions."""
        try:
            return self.engine.open(self.visit.params["run"].strip().lower(), self.person).history
        except Refused as refusal:
            raise Rejection(404, str(refusal)) from None

    def brief(self, words: str, most: int = 300) -> str:
        shown = text.excerpt(words, most, self.masker)
        return shown.text[:most] + "…" * (shown.cut or len(shown.text) > most)

    def number(self, name: str) -> int | None:
        given = self.visit.query.get(name, "")
        return int(given) if given.isdecimal() and len(given) < 10 else None

    @property
    def before(self) -> tuple[float, str] | None:
        """Where a list goes on. A cursor that is none means its top."""
        started, _, id = self.visit.query.get("before", "").partition("_")
        with suppress(ValueError):
            return (float(started), id) if math.isfinite(float(started)) else None
        return None

    def address(self, **changes: object) -> str:
        """This page's, with other values in its query."""
        query = {name: value for name, value in {**self.visit.query, **changes}.items() if value}
        return f"{self.visit.path}?{urlencode(query)}".removesuffix("?")


def cursor(history: History) -> str:
    return f"{history.started!r}_{history.id}"
