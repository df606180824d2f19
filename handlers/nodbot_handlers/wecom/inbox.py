"""Takes messages and clicks from either mode to the router, and replies.

`take` returns at once. One person's messages are handled in order, since a file comes before its
command and a form's fields one after another. A click waits for nothing: the robot has five
seconds to update its card.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from nodbot import arguments, log
from nodbot.app import App
from nodbot.cards import Card
from nodbot.definition import AnyWorkflow, command_name
from nodbot.errors import NodbotError, Refused
from nodbot.i18n import labelled, speaking, t
from nodbot.people import Conversation, Person
from nodbot.replay.history import History, Json, Question
from nodbot.runtime import judge, posts
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers import words
from nodbot_handlers.requests import why_not
from nodbot_handlers.router import Reply, Request, Router, Upload
from nodbot_handlers.turns import Answer, Queues, Step
from nodbot_handlers.wecom import cards, mentions
from nodbot_handlers.wecom.sending import REMEMBERED, WeComChannel
from nodbot_handlers.wecom.transport import Click, Event, Typed

WORKERS = 64  # most of them would be waiting for WeCom
_NAME, _NAME_LASTS = "nodbot:wecom:name", 30 * 86400.0


class Inbox:
    def __init__(self, app: App, router: Router, channel: WeComChannel) -> None:
        self._app, self._router, self.channel = app, router, channel
        self._lock, self._workers = threading.Lock(), Queues(WORKERS)
        self._seen: dict[tuple[str, str], threading.Event] = {}
        channel.turns.open()

    def take(self, event: Typed | Click) -> threading.Event:
        """What it gives is set once the event's outcome is on disk, which is before the reply."""
        with self._lock:
            if done := self._seen.get((event.mode, event.key)):
                return done  # the router knows of earlier ones too, but sees no files
            done = self._seen[event.mode, event.key] = threading.Event()
            if len(self._seen) > REMEMBERED:
                del self._seen[next(iter(self._seen))]
        after = event.user if isinstance(event, Typed) else event.key
        self._workers.submit(after, partial(self._handle, event, done))
        return done

    def finish(self) -> None:
        """Put on disk what has been taken, and reply while that is still possible."""
        self._workers.join(30)
        self.channel.turns.close()

    def _handle(self, event: Typed | Click, done: threading.Event) -> None:
        answer, place = Future[Answer](), (event.mode, event.chat)
        queue = cache(partial(self.channel.turns.answer, place, event.user, answer.result))
        try:
            with speaking(self._app.settings.language):
                reply = self._attempt(event, queue)
                done.set()
                respond = event.respond if isinstance(event, Typed) else None
                steps = self.channel.reply(*place, reply.card, respond) if reply.card else ()
            queue()
            answer.set_result(Answer(steps, reply.run))
        finally:
            if not answer.done():
                answer.set_result(Answer())

    def _attempt(self, event: Typed | Click, queue: Step) -> Reply:
        """`queue` takes the reply's turn. That comes after downloads, so they hold up nobody."""
        person = self._app.setup().access.person(f"wecom:{event.user}")
        here, direct = Conversation("wecom", event.chat, event.mode), event.chat == event.user
        request = Request(person, here, f"wecom:{event.mode}:{event.key}", direct=direct)
        try:
            if isinstance(event, Typed):
                text = self._command(event)
                request = replace(request, uploads=self._uploads(event, text))
                queue()
                return self._typed(event, request, text)
            queue()
            reply = self._clicked(event, request)
        except NodbotError as error:
            reply = Reply(Card(text=self._app.masker.text(why_not(error)), tone="warning"))
        except BaseException:  # a user's own code may exit
            log.get().exception("unexpected error")
            reply = Reply(Card(text=t("platform.crashed"), tone="warning"))
        if reply.card and isinstance(event, Click) and not direct:
            # Nobody else saw the click, so the group is told whom the reply is for.
            text = labelled(f"@{person.name}", reply.card.text).strip()
            return replace(reply, card=replace(reply.card, text=text))
        return reply

    # Messages

    def _typed(self, event: Typed, request: Request, text: str) -> Reply:
        began = self._app.engine.clock()
        reply = self._router.handle(request, text)
        if reply.run and reply.card and reply.outcome == "ok":
            for id in _closed_by(self._app.store.open(reply.run).history, request.person, began):
                self.channel.told(event.mode, event.chat, id)
        return self._for_chat(event, reply)

    def _uploads(self, event: Typed, text: str) -> list[Upload]:
        """A message may quote a file and mean nothing by it, as an answer or a command may."""
        workflow = self._workflow(text)
        if not text or (workflow and arguments.takes_files(workflow)):
            return [download() for download in event.files]
        with suppress(NodbotError):
            if event.files and not self._is_command(text):
                return [download() for download in event.files]
        return []

    def _for_chat(self, event: Event, reply: Reply) -> Reply:
        """A group has no private replies, so what only the asker may see goes to them directly."""
        if not (reply.private and reply.card) or event.chat == event.user:
            return reply
        try:
            for step in self.channel.reply(event.mode, event.user, reply.card, None):
                step()
        except Undelivered:
            return Reply(Card(text=t("wecom.ask_directly")))
        return Reply(Card(text=t("wecom.sent_directly")))

    def _command(self, event: Typed) -> str:
        if event.chat == event.user and not event.text.startswith("@"):
            return event.text.strip()
        memory = self._app.store.memory
        text, name = mentions.addressed(event.text, memory.get(_NAME, ""), self._is_command)
        if event.chat == event.user:  # where "@mei" may well be an answer
            return text if text and self._is_command(text.split()[0]) else event.text.strip()
        if name:
            memory.set(_NAME, name, _NAME_LASTS)
        if text is None:
            raise Refused(t("wecom.no_command"))
        return text

    def _is_command(self, word: str) -> bool:
        named = any(name in self._router.command_names for name in self._names(word)[:1])
        return named or self._workflow(word) is not None

    def _workflow(self, text: str) -> AnyWorkflow | None:
        """The one that this text would start."""
        name = next((name for name in self._names(text) if name != "run"), "")
        return self._app.setup().workflows.get(command_name(name))

    def _names(self, text: str) -> list[str]:
        """The first words, as the router would take them."""
        workflows = self._app.setup().workflows

        def own(name: str) -> bool:
            return workflows.get(command_name(name)) is not None

        found = [words.keyword(w.text) for w in words.command_words(words.tidy(text[:200]), own)]
        return [name if own(name) else words.ALIASES.get(name, name) for name in found[:2]]

    # Clicks

    def _clicked(self, click: Click, request: Request) -> Reply:
        kind, _, rest = click.button.partition(":")
        id, _, command = rest.partition(":")
        if kind == cards.COMMAND:
            return self._for_chat(click, self._router.handle(request, command))
        if kind not in (cards.ANSWER, cards.SUBMIT, cards.BEGIN, cards.CLOSED):
            raise Refused(t("platform.unknown_button"))
        journal, question = self._app.engine.question(id)
        if refusal := judge.refusal(self._app.engine, journal.history, question, request.person):
            reply = Reply(Card(text=self._app.masker.text(refusal), tone="warning"), "refused")
        elif kind == cards.BEGIN:
            card = self._router.begin_form(request, id).card
            if card and click.chat != click.user:
                card = replace(card, footer=f"{t('wecom.mention_me')}\n{card.footer}")
            return Reply(card)
        else:
            value = cards.chosen(question.shown["control"], click.button, click.selected)
            reply = self._router.answer(request, id, value)
        journal, question = self._app.engine.question(id)
        counted = reply.outcome == "ok" and reply.run is not None
        if counted and not question.open:
            self.channel.told(click.mode, click.chat, id)
        updated = (counted or not question.open) and self._update(click, journal.history, question)
        return Reply(run=reply.run) if counted and updated else reply

    def _update(self, click: Click, history: History, question: Question) -> bool:
        with speaking(history.language):
            post = posts.question_post(history, question, self._app.setup())
            card = cards.updated(post, question, click.task_id)
        try:
            click.update(card)
        except Undelivered as error:
            log.get().info(t("wecom.not_updated", error=error))
            return False
        return True


def _closed_by(history: History, person: Person, since: float) -> Iterator[str]:
    """The questions that they have just answered or cancelled, of which their reply tells."""

    def theirs(entry: Json) -> bool:
        return bool(entry["by"]["id"] == person.id and entry["at"] >= since)

    cancelled = any(entry["type"] == "cancel" and theirs(entry) for entry in history.entries)
    for question in history.questions.values():
        if question.state == "settled":
            if any(map(theirs, question.answers[-1:])):
                yield question.id
        elif cancelled and (history.cancel or not question.open):
            yield question.id
