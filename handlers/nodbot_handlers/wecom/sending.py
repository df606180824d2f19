"""WeCom as a channel for the outbox, in either mode. Each `send` sends at most one message.

Nothing that is sent can be edited, so a receipt only says what has gone out:

    id, thread   the chat, and the mode
    sent         digests of the pages and cards of the version that went out last
    files        for each attachment, by digest: "" once sent, or why it cannot be
    at           when the post was last whole
    closed       the chat has been told that the question is closed
"""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from nodbot.app import App
from nodbot.cards import Card
from nodbot.i18n import phrase, t
from nodbot.people import Conversation, Person
from nodbot.replay.history import History, Json
from nodbot.runtime.outbox import Later, Progress
from nodbot.runtime.posts import Post, plain
from nodbot_handlers import replies
from nodbot_handlers.outgoing import MB, Source, digest, is_long, sources
from nodbot_handlers.turns import Step, Turns
from nodbot_handlers.wecom import cards, markdown
from nodbot_handlers.wecom.pace import Pace
from nodbot_handlers.wecom.transport import Editing, Transport, Unfit

if TYPE_CHECKING:
    from nodbot_handlers.wecom.inbox import Inbox

INLINE_BYTES = 4000
SMALLEST, LARGEST_MB, LARGEST_IMAGE = 6, 20, 10 * MB
_IMAGE_NAMES, _IMAGE_STARTS = (".png", ".jpg", ".jpeg"), (b"\x89PNG", b"\xff\xd8\xff")
BETWEEN_UPDATES = 30.0
FEW = 4  # messages that are still no chatter
REMEMBERED = 1000


class WeComChannel:
    def __init__(self, app: App, transports: Mapping[str, Transport]) -> None:
        """`transports` are by mode. The first delivers where no mode is named."""
        self._app, self.transports = app, transports
        self.inbox: Inbox | None = None  # only in `serve`
        self._paces = {mode: Pace() for mode in transports}
        self.turns, self._lock = Turns(app, "wecom", Unfit), threading.Lock()
        self._told: dict[tuple[str, str, str], None] = {}

    def send(self, post: Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        if post.passing:
            return Progress(receipt, True)
        mode = (receipt or {}).get("thread") or to.thread
        mode = mode if mode in self.transports else next(iter(self.transports))
        receipt = copy.deepcopy(receipt) or {"id": to.id, "sent": [], "files": {}}
        receipt["thread"] = mode
        if step := next(self._steps(post, receipt), None):
            history = self._app.store.open(post.run).history
            if post.kind == "say" and "at" in receipt:
                self._hold_back(history, to, receipt["at"])
            awaited = _is_awaited(post, history, to)
            with self.turns.take((mode, to.id), post.run, awaited=awaited):
                if not awaited:
                    self._paces[mode].require_spare_room(to.id)
                step()
            receipt.pop("at", None)
        if whole := next(self._steps(post, receipt), None) is None:
            receipt.setdefault("at", self._app.engine.clock())
        return Progress(receipt, whole)

    # For the inbox

    def told(self, mode: str, chat: str, question: str) -> None:
        """This chat has seen how the question was closed, and needs no message about it."""
        with self._lock:
            self._told[mode, chat, question] = None
            if len(self._told) > REMEMBERED:
                del self._told[next(iter(self._told))]

    def reply(
        self, mode: str, chat: str, card: Card, respond: Callable[[Json], None] | None
    ) -> list[Step]:
        """The steps that send a reply."""
        transport = self.transports[mode]
        buttons, notes = cards.for_buttons(card)
        pages = markdown.pages(card, transport.limit, transport.dialect, notes=notes)

        def step(part: Json) -> None:
            with self._paces[mode].turn(chat):
                (respond or partial(transport.push, chat))(_message(part))

        return [partial(step, part) for part in (*pages, *buttons)]

    # A post, step by step

    def _steps(self, post: Post, receipt: Json) -> Iterator[Step]:
        """What is still to send, in order. Each step notes itself in the receipt."""
        if post.question and not post.question.open:
            here = (receipt["thread"], receipt["id"], post.question.id)
            edits = isinstance(self.transports[receipt["thread"]], Editing)
            if not receipt.get("closed") and (edits or here not in self._told):
                yield partial(self._close, post, receipt)
            return
        if post.kind != "say" and "at" in receipt:
            return
        card, notes = post.card, []
        long = is_long(card.diff, INLINE_BYTES)
        altered = not markdown.is_exact(card.diff, self.transports[receipt["thread"]].dialect)
        for file in sources(card, diff=long or altered):
            if file.digest not in receipt["files"]:
                yield partial(self._attach, file, receipt)
            if why := receipt["files"].get(file.digest):
                notes.append(t("platform.not_attached", name=file.name, why=why))
            elif not file.name.lower().endswith(_IMAGE_NAMES):  # a picture is there to see
                notes.append(t("wecom.attached", name=file.name))
                card = replace(card, diff="") if long and isinstance(file.content, str) else card
        if altered and card.diff:
            notes.insert(0, t("wecom.altered"))
        parts = self._parts(replace(post, card=card), notes, receipt)
        marks = [digest([number, part]) for number, part in enumerate(parts)]
        for part, mark in zip(parts, marks, strict=True):
            if mark not in receipt["sent"]:
                yield partial(self._show, part, mark, marks, receipt)

    def _parts(self, post: Post, notes: list[str], receipt: Json) -> list[Json]:
        """Pages of markdown, then template cards."""
        transport, asked, hints = self.transports[receipt["thread"]], post.question, []
        if post.kind == "header":
            line = (f"▶ {cards.shorten(post.card.title, 60)} · ", *post.lines[0][:-1])
            post = replace(post, card=Card(), lines=[line])
        controls, spelled_out = cards.for_buttons(post.card, t("wecom.also") if asked else "")
        if asked:  # its own card comes straight after its words
            controls[:0] = filter(None, [cards.for_question(asked, "")])
            post = replace(
                post,
                lines=[*((line,) for line in cards.options_in_full(asked.control)), *post.lines],
            )
            hints.append(replies.how_to_answer(asked.id, asked.control))
            if receipt["thread"] == "robot" and not self._is_person(receipt["id"], post):
                hints.append(t("wecom.mention_me"))
        pages = markdown.pages(
            post, transport.limit, transport.dialect, notes=notes + spelled_out, hints=hints
        )
        return [*pages, *controls]

    def _is_person(self, chat: str, post: Post) -> bool:
        id = f"wecom:{chat}"
        named = [post.starter, *(p for line in post.lines for p in line if isinstance(p, Person))]
        return self._app.setup().access.key(id) != id or any(p.id == id for p in named)

    def _hold_back(self, history: History, to: Conversation, last: float) -> None:
        """A message that keeps changing is sent now and then, and always before a new one."""
        wait = min(last + BETWEEN_UPDATES - self._app.engine.clock(), BETWEEN_UPDATES)
        owed = history.undelivered()
        if wait > 0 and all(to in message.receipts for message, where in owed if where == to):
            raise Later(t("wecom.held_back"), wait)

    def _show(self, part: Json, mark: str, current: list[str], receipt: Json) -> None:
        try:
            self._push(receipt, _message(part))
        except Unfit as error:
            if isinstance(part, str):
                raise
            self._app.report(t("wecom.no_card", error=error))
        receipt["sent"] = [*(sent for sent in receipt["sent"] if sent in current), mark]

    def _close(self, post: Post, receipt: Json) -> None:
        assert post.question is not None
        transport, id = self.transports[receipt["thread"]], post.question.id
        card = Card(
            f"{cards.shorten(post.question.text, 80)} ({id})",
            "\n".join(cards.shorten(plain(line), 160) for line in post.lines[-5:]),
        )
        question = self._app.store.open(post.run).history.questions[id]
        edited = isinstance(transport, Editing) and transport.close(
            receipt["id"], id, partial(cards.updated, post, question)
        )
        if not edited and (receipt["thread"], receipt["id"], id) not in self._told:
            for page in markdown.pages(card, transport.limit, transport.dialect):
                self._push(receipt, _message(page))
        receipt["closed"] = True
        self.told(receipt["thread"], receipt["id"], id)  # another copy may stand in this chat

    def _attach(self, file: Source, receipt: Json) -> None:
        """A file that cannot be attached must not hold up the question after it."""
        transport, trouble = self.transports[receipt["thread"]], ""
        try:
            _, data = file.read(LARGEST_MB * MB, self._app.masker.text)
            if len(data) < SMALLEST:
                raise Unfit(t("wecom.bad_size", least=SMALLEST, most=LARGEST_MB))
            image = data.startswith(_IMAGE_STARTS) and len(data) <= LARGEST_IMAGE
            kind = "image" if image else "file"
            with self._paces[receipt["thread"]].turn(receipt["id"]):
                media = transport.upload(kind, file.name, data)
                transport.push(receipt["id"], {"msgtype": kind, kind: {"media_id": media}})
        except Unfit as error:
            trouble = str(error)
        except OSError as error:
            trouble = t("common.sentence", text=phrase(error.strerror))
        receipt["files"][file.digest] = trouble

    def _push(self, receipt: Json, message: Json) -> None:
        with self._paces[receipt["thread"]].turn(receipt["id"]):
            self.transports[receipt["thread"]].push(receipt["id"], message)


def _is_awaited(post: Post, history: History, to: Conversation) -> bool:
    """Anything else is chatter: a run that is still at work, has much to say, or was not typed."""
    if post.kind in ("header", "question"):
        return True
    resting = history.question or (history.ended and post.fallback)
    return bool(resting) and sum(where == to for _, where in history.undelivered()) <= FEW


def _message(part: Json) -> Json:
    if isinstance(part, str):
        return {"msgtype": "markdown", "markdown": {"content": part}}
    return {"msgtype": "template_card", "template_card": part | {"task_id": cards.new_task_id()}}
