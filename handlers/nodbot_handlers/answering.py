"""Works out which question a person is answering, and with what. The judge does the rest."""

import re
from contextlib import suppress

from nodbot.app import App
from nodbot.cards import Card
from nodbot.errors import Refused, UsageError
from nodbot.i18n import t
from nodbot.people import Person
from nodbot.replay import questions
from nodbot.replay.history import Json, Question
from nodbot.runtime import judge
from nodbot.runtime.engine import Engine
from nodbot.store.journal import Journal
from nodbot_handlers import replies, words
from nodbot_handlers.forms import Form
from nodbot_handlers.requests import Reply, Request

_COMMENT = re.compile(r"(?:^|\s)(?:--|[—–])comment[=\s]\s*", re.I)
_LEAVE = ("cancel", "取消")


def find_question(engine: Engine, id: str, person: Person) -> tuple[Journal, Question]:
    """Only those who may see a run are told that an id is that run's."""
    if engine.store.index.owner(id) == id:
        try:
            engine.open(id, person)
        except Refused:
            raise Refused(t("run.no_question", id=id)) from None
    return engine.question(id)


class Answering:
    def __init__(self, app: App) -> None:
        self._app, self._engine = app, app.engine

    def give(self, request: Request, id: str, value: Json, comment: str = "") -> Reply:
        find_question(self._engine, id, request.person)
        where = request.conversation.kind
        verdict = self._engine.answer(id, value, request.person, where, comment, request.how)
        card = Card(text=verdict.text, tone="plain" if verdict.counted else "warning")
        return Reply(card, "ok" if verdict.counted else "refused", verdict.run, verdict.problems)

    def decide(self, request: Request, id: str, yes: bool, comment: str = "") -> Reply:
        journal, question = find_question(self._engine, id, request.person)
        control, word = question.shown["control"], "yes" if yes else "no"
        refusal = judge.refusal(self._engine, journal.history, question, request.person)
        if word not in control and not refusal:  # the hint names its options and fields
            how = replies.how_to_answer(id, control, request.prefix)
            raise UsageError(t("usage.not_yes_or_no", id=id, how=how))
        return self.give(request, id, control.get(word), comment)

    def typed(self, request: Request, word: str, command: str, id: str, tail: str) -> Reply | None:
        """A line that names its question: `answer ID VALUE`, `approve ID`, `no ID`, `同意 ID`."""
        value, *rest = _COMMENT.split(tail, maxsplit=1)
        if command == "answer":
            if not value.strip():
                return self.begin(request, id)
            return self.give(request, id, words.unquoted(value), words.unquoted("".join(rest)))
        # "no thanks" is text, and 取消 with a run's id is `cancel`.
        names_question = words.ID.fullmatch(id) and self._app.store.index.owner(id) not in (
            None,
            id,
        )
        says_so = word in questions.YES | questions.NO
        if (
            word in ("approve", "reject")
            or (says_so and names_question)
            or (command in ("approve", "reject") and words.ID.fullmatch(id))
        ):
            yes = command == "approve" or word in questions.YES
            return self.decide(request, id, yes, words.unquoted(" ".join([value, *rest])))
        return None

    def bare(self, request: Request, text: str, *, only_options: bool) -> Reply | None:
        """Text with no command counts only when one question here is open to this person."""
        only_options |= text[0] in "/／"
        word = questions.fold(text.lstrip("/／"))
        if (form := self._form_under_way(request)) and (
            not only_options or word in _LEAVE or _fits(form.field, word)
        ):
            return self._fill(request, form, text, word)
        thread = request.conversation.thread
        here = [
            question
            for question, places in self._engine.waiting_at(request.conversation, request.person)
            if not request.in_thread or any(place.thread == thread for place in places)
            if request.at is None or question.asked <= request.at
        ]
        yes_or_no = word in questions.YES | questions.NO
        fitting = [question for question in here if _fits(question.shown["control"], word)]
        if len(here) > 1 and (yes_or_no or fitting):
            listed = "\n".join(f"{question.id}: {question.title}" for question in here[:10])
            raise UsageError(t("usage.which_question", questions=listed))
        if len(here) != 1:
            if yes_or_no:
                raise UsageError(t("usage.nothing_open"))
            return None
        [question] = here
        control = question.shown["control"]
        if fitting:
            return self.give(request, question.id, word)
        if yes_or_no:
            return self.decide(request, question.id, word in questions.YES)
        if only_options or control["kind"] == "choice":
            return None
        if control["kind"] == "form" and not re.search("[=＝{]", text):
            return self.begin(request, question.id)
        return self.give(request, question.id, words.unquoted(text))

    # A field at a time

    def begin(self, request: Request, id: str) -> Reply:
        form = Form.blank(self._open_to(request, id))
        return self._ask(request, form)

    def _open_to(self, request: Request, id: str) -> Question:
        journal, question = find_question(self._engine, id, request.person)
        if refusal := judge.refusal(self._engine, journal.history, question, request.person):
            raise Refused(refusal)
        return question

    def _key(self, request: Request) -> str:
        return (
            f"nodbot:form:{request.person.id}:{request.conversation.kind}:{request.conversation.id}"
        )

    def _form_under_way(self, request: Request) -> Form | None:
        """It outlives a restart. If it can no longer count, that is said once."""
        if stored := self._app.store.memory.get(self._key(request)):
            try:
                return Form(
                    self._open_to(request, stored["question"]), stored["given"], stored["todo"]
                )
            except Refused:
                self._app.store.memory.delete(self._key(request))
                if stored["given"]:
                    raise
        return None

    def _ask(self, request: Request, form: Form, problem: str = "") -> Reply:
        masker = self._app.setup().masker
        stored = {
            "question": form.question.id,
            "given": masker.known(form.given),
            "todo": form.todo,
        }
        self._app.store.memory.set(self._key(request), stored, Form.LIFETIME)
        return Reply(form.prompt(masker.text(problem)))

    def _fill(self, request: Request, form: Form, text: str, word: str) -> Reply:
        if word in _LEAVE and not _fits(form.field, word):
            self._app.store.memory.delete(self._key(request))
            return Reply(Card(text=t("form.left", id=form.question.id)))
        try:
            form.take(words.unquoted(text))
        except questions.Misfit as misfit:
            return self._ask(request, form, str(misfit))
        if form.todo:
            return self._ask(request, form)
        reply = self.give(request, form.question.id, form.value)
        if reply.problems:
            return self._ask(request, form, form.reopen(reply.problems))
        self._app.store.memory.delete(self._key(request))
        return reply


def _fits(control: Json, word: str) -> bool:
    if control["kind"] == "choice":
        with suppress(questions.Misfit):
            questions.read(control, word)
            return True
    return False
