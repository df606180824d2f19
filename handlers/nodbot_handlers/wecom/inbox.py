"""Takes messages and clicks from either mode to the router, and replies.

`take` returns at once. One person's messages are handled in order, since a file comes before its
command and a form's fields one after another. A click waits for nothing: the robot has five
seconds to update its card.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nodbot import arguments, log
from nodbot.app import App
from nodbot.cards import Card
from nodbot.definition import AnyWorkflow, command_name
from nodbot.errors import NodbotError, Refused
from nodbot.i18n import speaking, t
from nodbot.people import Conversation
from nodbot.replay.history import History, Question
from nodbot.runtime import judge, posts
from nodbot.runtime.outbox import Undelivered
from nodbot.runtime.pool import Pool
from nodbot_handlers import words
from nodbot_handlers.router import Reply, Request, Router, Upload
from nodbot_handlers.wecom import cards, mentions
from nodbot_handlers.wecom.sending import REMEMBERED, Step, WeComChannel
from nodbot_handlers.wecom.transport import Click, Event, Typed, Unfit

WORKERS = 64  # most of them would be waiting for WeCom
PAUSES = (0.5, 2, 5, 15, 30, 30)
_NAME, _NAME_LASTS = "nodbot:wecom:name", 30 * 86400.0


class Inbox:
    def __init__(self, app: App, router: Router, channel: WeComChannel) -> None:
        self._app, self._router, self.channel = app, router, channel
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._seen: dict[tuple[str, str], threading.Event] = {}
        self._waiting: dict[str, deque[Typed]] = {}
        self._people = Pool(WORKERS, self._read)
        self._clicks: Pool[Step] = Pool(WORKERS, lambda job: job())
        self._late: Pool[Step] = Pool(WORKERS, lambda job: job())

    def take(self, event: Typed | Click) -> threading.Event:
        """What it gives is set once the event's outcome is on disk, which is before the reply."""
        with self._lock:
            if done := self._seen.get((event.mode, event.key)):
                return done  # the router knows of earlier ones too, but sees no files
            done = self._seen[event.mode, event.key] = threading.Event()
            if len(self._seen) > REMEMBERED:
                del self._seen[next(iter(self._seen))]
            if isinstance(event, Typed):
                self._waiting.setdefault(event.user, deque()).append(event)
        if isinstance(event, Typed):
            self._people.submit(event.user)
        else:
            self._clicks.submit(partial(self._handle, event, partial(self._clicked, event)))
        return done

    def finish(self) -> None:
        """Put on disk what has been taken, and reply while that is still possible."""
        self._clicks.join(30)
        self._people.join(30)
        self._stop.set()
        self._late.join(3)

    def _read(self, user: str) -> None:
        with self._lock:
            events = self._waiting.pop(user, ())
        for event in events:
            self._handle(event, partial(self._typed, event))

    def _handle(self, event: Event, work: Callable[[Request], Card | None]) -> None:
        with speaking(self._app.settings.language), self.channel.replying(event.mode, event.chat):
            person = self._app.setup().access.person(f"wecom:{event.user}")
            here = Conversation("wecom", event.chat, event.mode)
            card: Card | None
            try:
                key = f"wecom:{event.mode}:{event.key}"
                card = work(Request(person, here, key, direct=event.chat == event.user))
            except NodbotError as error:
                card = Card(text=self._app.masker.text(str(error)), tone="warning")
            except Exception:
                log.get().exception("unexpected error")
                card = Card(text=t("wecom.crashed"), tone="warning")
            if done := self._seen.get((event.mode, event.key)):
                done.set()
            if card and isinstance(event, Click) and event.chat != event.user:
                # Nobody else saw the click, so the group is told whom the reply is for.
                card = replace(card, text=f"@{person.name} {card.text}".strip())
            if card:
                respond = event.respond if isinstance(event, Typed) else None
                self._reply(event, self.channel.reply(event.mode, event.chat, card, respond))
        self.channel.try_again(event.chat)

    # Messages

    def _typed(self, event: Typed, request: Request) -> Card | None:
        text = self._command(event)
        request = replace(request, uploads=self._uploads(event, text))
        began = self._app.engine.clock()
        reply = self._router.handle(request, text)
        if reply.run and reply.card and reply.outcome == "ok":
            for question in self._app.store.open(reply.run).history.questions.values():
                last = question.answers[-1] if question.state == "settled" else None
                if last and last["by"]["id"] == request.person.id and last["at"] >= began:
                    self.channel.told(event.mode, event.chat, question.id)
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

    def _for_chat(self, event: Event, reply: Reply) -> Card | None:
        """A group has no private replies, so what only the asker may see goes to them directly."""
        if not (reply.private and reply.card) or event.chat == event.user:
            return reply.card
        try:
            for step in self.channel.reply(event.mode, event.user, reply.card, None):
                step()
        except Undelivered:
            return Card(text=t("wecom.ask_directly"))
        return Card(text=t("wecom.sent_directly"))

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

    def _clicked(self, click: Click, request: Request) -> Card | None:
        kind, _, rest = click.button.partition(":")
        id, _, command = rest.partition(":")
        if kind == cards.COMMAND:
            return self._for_chat(click, self._router.handle(request, command))
        if kind not in (cards.ANSWER, cards.SUBMIT, cards.BEGIN, cards.CLOSED):
            raise Refused(t("wecom.unknown_button"))
        journal, question = self._app.engine.question(id)
        if refusal := judge.refusal(self._app.engine, journal.history, question, request.person):
            reply = Reply(Card(text=self._app.masker.text(refusal), tone="warning"), "refused")
        elif kind == cards.BEGIN:
            card = self._router.begin_form(request, id).card
            if card and click.chat != click.user:
                return replace(card, footer=f"{t('wecom.mention_me')} {card.footer}")
            return card
        else:
            value = cards.chosen(question.shown["control"], click.button, click.selected)
            reply = self._router.answer(request, id, value)
        journal, question = self._app.engine.question(id)
        counted = reply.outcome == "ok" and reply.run is not None
        if counted and not question.open:
            self.channel.told(click.mode, click.chat, id)
        updated = (counted or not question.open) and self._update(click, journal.history, question)
        return None if counted and updated else reply.card

    def _update(self, click: Click, history: History, question: Question) -> bool:
        with speaking(history.language):
            post = posts.question_post(history, question, self._app.setup())
            assert post.question is not None
            status = " · ".join(map(posts.plain, post.lines))
            if question.open:
                card = cards.for_question(post.question, click.task_id, status)
            else:
                answer = [question.value] if question.state == "settled" else []
                card = cards.closed(post.question, click.task_id, status, answer)
        try:
            click.update(card)
        except Undelivered as error:
            log.get().info(t("wecom.not_updated", error=error))
            return False
        return True

    # Replies. Unlike a run's messages, they are not kept across restarts.

    def _reply(self, event: Event, steps: list[Step], attempt: int = 0, pause: float = 0) -> None:
        """What WeCom does not take at once is tried again on another thread."""
        with speaking(self._app.settings.language):
            if pause:
                self._stop.wait(pause)
            try:
                while steps:
                    steps[0]()
                    del steps[0]
            except Undelivered as error:
                if isinstance(error, Unfit) or attempt == len(PAUSES) or self._stop.is_set():
                    log.get().warning(t("wecom.no_reply", user=event.user, error=error))
                    return
                pause = min(error.wait or PAUSES[attempt], 60)
                self._late.submit(partial(self._reply, event, steps, attempt + 1, pause))
