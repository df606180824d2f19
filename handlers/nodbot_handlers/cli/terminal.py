"""The terminal as a place to run workflows: it drives runs, shows their messages, and asks."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nodbot.errors import NodbotError, StoreError
from nodbot.i18n import speaking, t
from nodbot.people import NO_TERMINAL, SERVER, TERMINAL, Conversation
from nodbot.replay.history import History, Json, Question
from nodbot.replay.report import report
from nodbot.runtime import posts
from nodbot.runtime.outbox import Later, Progress
from nodbot.runtime.setup import Listener
from nodbot.store import Journal
from nodbot.store.disk import Busy
from nodbot_handlers import pasting, platforms, replies, words
from nodbot_handlers.cli import listing
from nodbot_handlers.cli.output import BAD_USAGE, DONE, FAILED, WAITING, Options
from nodbot_handlers.router import Reply, Request, Router
from nodbot_handlers.spelling import spelt_card

if TYPE_CHECKING:
    from nodbot_handlers.cli.screen import Screen

PATIENCE = (
    120.0  # the longest timer that a command sits through; `serve` or `resume` takes the rest
)


class Terminal(Listener):
    def __init__(self, options: Options, commands: Sequence[str]) -> None:
        self.options = options
        self._reported: list[str] = []
        self.app = platforms.make_app(
            options.config, self._reported.append, {TERMINAL: lambda app: self}
        )
        self.engine, self.router = self.app.engine, Router(self.app, commands)
        self.engine.listener = self
        self.conversation = Conversation(TERMINAL)
        self._ready: list[str] = []
        self._shown: dict[str, set[str]] = {}  # each question on the screen, and the lines under it
        self._refusal = ""  # a withdrawn card gives the same reason again
        self._answered_here = False

    @cached_property
    def screen(self) -> "Screen":
        from nodbot_handlers.cli.screen import Screen

        return Screen(self.options.prefix, stderr=self.options.json)

    @property
    def request(self) -> Request:
        operator, how = self.app.setup().access.operator(), "" if os.isatty(0) else NO_TERMINAL
        prefix = self.options.prefix
        return Request(operator, self.conversation, cwd=Path.cwd(), how=how, prefix=prefix)

    # Commands. Each gives its exit code.

    def command(self, name: str, rest: list[str]) -> int:
        request = replace(self.request, piped=pasting.STANDARD_INPUT)
        reply = self.router.command(request, name, rest)
        if reply.outcome == "ok" and reply.run:
            return self.finish(self.carry(reply.run))
        if reply.outcome == "refused" and self.options.json and name in ("retry", "resume"):
            with suppress(NodbotError):
                self.options.emit(report(self._open(rest[0])))
        return self.tell(reply)

    def answer(self, id: str, value: str | bool, comment: str) -> int:
        """True and False are `approve` and `reject`."""
        if isinstance(value, bool):
            reply = self.router.decide(self.request, id, value, comment)
        else:
            reply = self.router.answer(self.request, id, value, comment)
        history = self.follow(reply)
        if history is None:
            return self._code(reply)
        withdrawn = history.questions[words.keyword(id)].state == "withdrawn"
        code = self.finish(history)
        return FAILED if (reply.outcome != "ok" or withdrawn) and not self._answered_here else code

    def cancel(self, run: str) -> int:
        reply = self.router.command(self.request, "cancel", [run])
        if reply.run is None:
            return self.tell(reply)
        try:
            history = self.carry(reply.run, wait=False)
        except Busy:  # whoever drives it sees the request before the next step
            self.tell(reply)
            history = self._open(reply.run)
        code = self.finish(history)
        return DONE if history.status in ("cancelled", "running") or history.needs_worker else code

    def show(self, run: str) -> int:
        if not self.options.json:
            return self.command("show", [run])
        self.options.emit(report(self._open(run)))
        return DONE

    def show_record(self, run: str) -> int:
        from nodbot.tools.contracts import audit

        if self.options.json:
            self.options.emit(self.app.masker.shown(audit.document(self._open(run))))
        else:
            print(audit.as_yaml(self._open(run), self.app.masker), end="")
        return DONE

    def list_runs(self, filters: list[str], limit: int | None) -> int:
        workflow, status = replies.filters(
            self.engine, [words.ALIASES.get(word, words.keyword(word)) for word in filters]
        )
        if self.options.json:
            found = self.app.store.histories(workflow=workflow, status=status)
            listing.emit(self.options, found, limit)
            self._warn()
            return DONE
        with speaking(self.app.settings.language):
            card = replies.runs(self.engine, self.request.person, workflow, status, limit or 20)
            return self.tell(Reply(card))

    # Driving

    def follow(self, reply: Reply) -> History | None:
        """Show a reply, and carry on the run that it concerns."""
        if reply.run is None:
            self.tell(reply)
            return None
        history = self._open(reply.run)
        if reply.outcome != "ok" or history.question or history.conversation.kind != TERMINAL:
            self.tell(reply)  # otherwise the run's own messages say it
        if reply.outcome == "ok" or reply.run in self._ready:
            return self.carry(reply.run)
        return history

    def carry(self, run: str, *, wait: bool = True) -> History:
        """Drive a run until it ends or waits, then those that it started or held up."""
        self._warn()
        done = {run}
        try:
            history = self._drive(run, wait=wait)
            while others := [other for other in self._ready if other not in done]:
                done.add(others[0])
                with suppress(Busy):
                    self._drive_other(others[0])
        except (KeyboardInterrupt, StoreError) as stop:
            self.screen.rest()
            hint = t("terminal.interrupted", run=run, prefix=self.screen.prefix)
            if isinstance(stop, StoreError):
                raise StoreError(f"{stop}\n{hint}") from None
            self.options.complain(hint)
            raise
        finally:
            self._ready.clear()
            self.screen.rest()
            self.app.store.tell(done)
        with suppress(NodbotError):
            self.app.store.prune(self.app.settings.retention)
        return history

    def _drive_other(self, run: str) -> None:
        try:
            self.screen.line(replies.standing(self._drive(run, wait=False)), "dim")
        except NodbotError as error:
            self.options.complain(self.app.masker.text(str(error)))

    def _drive(self, run: str, *, wait: bool) -> History:
        while True:
            journal = self.engine.advance(run, wait=wait)
            history = journal.history
            self._send_to_chat(journal)
            with speaking(history.language):
                if not self._attend(journal):
                    return history

    def _attend(self, journal: Journal) -> bool:
        """Do what a terminal can about whatever the run waits for. True if it may have moved."""
        history, question = journal.history, journal.history.question
        if history.status == "running":  # an answer came while its messages went out
            return True
        if question and question.away:
            from nodbot_handlers.cli import collecting

            return collecting.attend(self, journal, question)
        if question and not question.handed:
            return self._ask(history, question)
        return self._sit_through(history)

    def _sit_through(self, history: History) -> bool:
        """A pause between tries is part of the work. A `Sleep` is a wait, unless it is watched."""
        if history.due is None or (left := history.due - self.engine.clock()) > PATIENCE:
            return False
        slot = next((s for s in history.steps() if s.due), None)
        if slot is None or (slot.kind == "sleep" and not self.options.interactive):
            return False
        self.screen.working(
            t("terminal.again_soon", step=slot.name) if slot.error else replies.standing(history)
        )
        time.sleep(max(0, left))
        return True

    def show_question(self, history: History, question: Question) -> posts.Post:
        post = posts.question_post(history, question, self.app.setup())
        if question.id not in self._shown:
            with self.engine.files_of(history).active():
                self.send(post, self.conversation, None, None)
        return post

    def _ask(self, history: History, question: Question) -> bool:
        """True if the run may have moved."""
        post, request = self.show_question(history, question), self.request
        if self.options.interactive and self.engine.awaits(history, question, request.person):
            from nodbot_handlers.cli import controls

            control, given = question.shown["control"], None
            problems: dict[str, str] = {}
            while (
                given := controls.ask(control, given if "fields" in control else None, problems)
            ) is not None:
                reply = self.router.answer(request, question.id, given)
                problems = reply.problems
                if reply.outcome != "ok" and not (
                    "fields" in control and problems and "" not in problems
                ):
                    self.tell(reply)
                if not problems:
                    self._answered_here = reply.outcome == "ok"
                    return True
        if self.engine.awaits(history, question, request.person) or not question.answers:
            self.screen.how_to_answer(post)
        return False

    def _send_to_chat(self, journal: Journal) -> None:
        question = journal.history.question
        others = (TERMINAL, SERVER) if question and question.away else (TERMINAL,)  # see `_attend`
        for error in self.app.outbox.flush(journal, lambda kind: kind not in others):
            if isinstance(error, Later) and platforms.serving(self.app):
                continue
            self.options.complain(t("terminal.undelivered", error=self.app.masker.text(str(error))))

    # Showing

    def tell(self, reply: Reply) -> int:
        self._warn(besides=reply.card.text if reply.card else "")
        if reply.card and reply.outcome == "ok":
            self.screen.card(spelt_card(reply.card, self.screen.prefix))
        elif reply.card:
            self.screen.rest()
            self.options.complain(reply.card.text)
            self._refusal = reply.card.text
        return self._code(reply)

    def finish(self, history: History) -> int:
        if self.options.json:
            self.options.emit(report(history))
        elif not history.question:
            with speaking(history.language):
                self.screen.line(replies.standing(history), "dim")
                if history.due is not None and not history.offer:
                    self.screen.line(t("reply.stranded"), "dim")
        return {"done": DONE, "waiting": WAITING, "running": WAITING}.get(history.status, FAILED)

    def forget_shown(self) -> None:
        """In a chat, what the last command showed may be asked for again."""
        self._shown, self._refusal = {}, ""

    def _warn(self, besides: str = "") -> None:
        while self._reported:
            if (text := self._reported.pop(0)) not in besides:
                self.options.complain(text)

    def _open(self, run: str) -> History:
        return self.engine.open(words.keyword(run), self.request.person).history

    @staticmethod
    def _code(reply: Reply) -> int:
        return {"ok": DONE, "refused": FAILED, "usage": BAD_USAGE}[reply.outcome]

    # As the engine's listener

    def ready(self, run: str) -> None:
        self._ready.append(run)

    def recorded(self, journal: Journal) -> None:
        self.app.outbox.flush(journal, lambda kind: kind == TERMINAL)

    def progress(self, step: str, done: int, total: int) -> None:
        if self.options.interactive:
            self.screen.working(self.app.masker.text(step), done, total)

    # As a channel

    def send(self, post: posts.Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        """A terminal cannot update in place, so a changed question prints only what is new."""
        asked, lines = post.question, [posts.plain(line) for line in post.lines]
        if asked is None:
            if not post.passing:
                self.screen.post(post)
        elif asked.open and asked.id not in self._shown:
            if receipt is None:  # otherwise `_ask` shows it, if it is still open by then
                if self.options.interactive:
                    from nodbot_handlers.cli import controls

                    controls.discard_typeahead()
                self.screen.post(post)
                self._shown[asked.id] = set(lines)
        else:
            shown = self._shown.setdefault(asked.id, set())
            for line in lines:
                if line not in shown and line != self._refusal:
                    self.screen.line(line, "dim")
            shown.update(lines)
        return Progress({"id": to.id}, True)
