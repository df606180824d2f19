"""The app's side of sending: messages, files, and changing a card that has gone out.

WeCom gives a code for each card, good for one update. Whoever has it and a token can rewrite the
card, so it stays out of the journal, which is shown and archived. It is kept in the store's memory
until it is used or too old.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from nodbot.app import App
from nodbot.replay.history import Json
from nodbot_handlers.outgoing import digest
from nodbot_handlers.wecom import cards
from nodbot_handlers.wecom.app import ledger
from nodbot_handlers.wecom.app.api import Api, Rejected
from nodbot_handlers.wecom.markdown import Dialect
from nodbot_handlers.wecom.transport import Unfit, is_unfit

CODES_LAST = 72 * 3600.0
_BAD_FILE = (40004, 40005, 40006, 44001, 45001)


class AppTransport:
    dialect: Dialect = "basic"
    limit = 2048

    def __init__(self, app: App, api: Api) -> None:
        self._app, self.api = app, api

    def push(self, chat: str, message: Json) -> None:
        try:
            found = ledger.deliver(self._app, self.api, chat, message)
        except Rejected as error:
            # With no callback address there are no cards, and the words before one must do.
            if is_unfit(error.code) or error.code == 43012:
                raise Unfit(str(error)) from None
            raise
        card = message.get("template_card")
        if card and (question := _asked(card, closed=False)):
            with self._standing(chat, question) as codes:
                codes[card["task_id"]] = found.get("response_code", "")

    def upload(self, kind: str, name: str, content: bytes) -> str:
        try:
            return self.api.upload(kind, name, content)
        except Rejected as error:
            if is_unfit(error.code) or error.code in _BAD_FILE:
                raise Unfit(str(error)) from None
            raise

    def update(self, chat: str, code: str, card: Json) -> None:
        """With the code that a click brought. The card's own is saved for closing it."""
        self._update(code, card)
        if question := _asked(card, closed=True):
            with self._standing(chat, question) as codes:
                codes.pop(card["task_id"], None)

    def close(self, chat: str, question: str, card: Callable[[str], Json]) -> bool:
        with self._standing(chat, question) as codes:
            standing = list(codes.items())
            for task_id, code in standing:
                with suppress(Rejected):  # the code is spent or too old
                    self._update(code, card(task_id))
                    del codes[task_id]
            return bool(standing) and not codes

    def _update(self, code: str, card: Json) -> None:
        if _asked(card, closed=True):
            card = card | {"replace_text": _first_button(card)["text"]}  # it greys the button out
        body = {"response_code": code, "atall": 1, "template_card": card}
        self.api.post("message/update_template_card", body)

    @contextmanager
    def _standing(self, chat: str, question: str) -> Iterator[dict[str, str]]:
        """The codes of this question's open cards in this chat, by task id. Changes are saved."""
        store, name = self._app.store, f"nodbot:wecom:cards:{question}:{chat.lower()}"
        with store.lock("bot", f"wecom-cards-{digest(name)}"):
            codes = store.memory.get(name, {})
            try:
                yield codes
            finally:
                if codes:
                    store.memory.set(name, codes, CODES_LAST)
                else:
                    store.memory.delete(name)


def _first_button(card: Json) -> Json:
    return card.get("submit_button") or card["button_list"][0]


def _asked(card: Json, *, closed: bool) -> str:
    """The question that this is an open card of, or a closed one. Empty if it is not."""
    kind, _, rest = _first_button(card)["key"].partition(":")
    wanted = (cards.CLOSED,) if closed else (cards.ANSWER, cards.SUBMIT, cards.BEGIN)
    return str(rest.partition(":")[0]) if kind in wanted else ""
