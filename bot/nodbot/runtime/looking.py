"""Finding runs and questions, and who may see, answer and order which."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from nodbot.errors import Refused, ServiceError
from nodbot.i18n import t
from nodbot.people import Conversation, Person, unrestricted
from nodbot.replay.history import History, Question
from nodbot.runtime import judge, posts
from nodbot.runtime.setup import Setup
from nodbot.store import Journal, Store
from nodbot.store.index import Row
from nodbot.store.journal import Missing, Unreadable


class Looking:
    """The half of the engine that records nothing."""

    def __init__(
        self, store: Store, setup: Callable[[], Setup], clock: Callable[[], float]
    ) -> None:
        self.store, self.setup, self.clock = store, setup, clock

    def open(self, id: str, person: Person) -> Journal:
        """The run with this id, or whose question has it. One that is hidden seems not to exist."""
        try:
            journal = self.store.open(self.store.index.owner(id) or id)
            if self.visible(journal.history, person):
                return journal
        except Missing:
            pass
        raise Refused(t("store.no_run", run=id[:40]))

    def question(self, id: str) -> tuple[Journal, Question]:
        with suppress(Missing):
            journal = self.store.open(self.store.index.owner(id) or "")
            if id in journal.history.questions:
                return journal, journal.history.questions[id]
            if id == journal.history.id:
                raise Refused(t("run.not_a_question", id=id))
        raise Refused(t("run.no_question", id=id[:40]))

    def runs(
        self,
        person: Person,
        *,
        workflow: str | None = None,
        status: str | None = None,
        starters: Sequence[str] = (),
        before: tuple[float, str] | None = None,
    ) -> Iterator[History]:
        """Those that `person` may see, newest first. See `Index.rows` for the filters."""
        keep = None if unrestricted(person) else self._may_concern(person, could_start=True)
        rows = self.store.rows(
            workflow=workflow, status=status, starters=starters, before=before, keep=keep
        )
        return (h for h in self.store.opened(rows, status) if self.visible(h, person))

    def _may_concern(self, person: Person, *, could_start: bool) -> Callable[[Row], bool]:
        """Rules out most runs from the index alone, so that their journals stay closed."""
        setup = self.setup()

        @cache
        def concerns(workflow: str, id: str, approvers: str) -> bool:
            starter, access = Person(id, ""), setup.access
            with suppress(ServiceError):
                return (
                    access.same(person, starter)
                    or access.among(person, approvers.splitlines())
                    or (
                        (starter.unattended or (could_start and not starter.operator))
                        and access.may_start(person, workflow, setup.workflows.get(workflow))
                    )
                )
            return True

        return lambda row: concerns(row.workflow, row.starter, row.approvers)

    def visible(self, history: History, person: Person) -> bool:
        """People see the runs that they started, could have started, or were asked about."""
        if unrestricted(person):
            return True
        setup = self.setup()
        access = setup.access
        if access.same(person, history.starter) or any(
            self.may_answer(history, q, person) for q in history.questions.values()
        ):
            return True
        if history.private:
            return False
        with suppress(ServiceError):
            return access.may_start(person, history.workflow, setup.workflows.get(history.workflow))
        return False

    def may_order(self, history: History, person: Person) -> bool:
        """Whether they may cancel and retry it."""
        return unrestricted(person) or judge.owns(self.setup(), history, person)

    def may_answer(self, history: History, question: Question, person: Person) -> bool:
        with suppress(ServiceError):
            return judge.standing(self.setup(), history, question, person) == "approver"
        return False

    def awaits(self, history: History, question: Question, person: Person) -> bool:
        """Whether it is open to `person`, who has not answered it yet."""
        late = question.expires is not None and question.expires <= self.clock()
        return question.open and not late and self._has_a_say(history, question, person)

    def _has_a_say(self, history: History, question: Question, person: Person) -> bool:
        same = self.setup().access.same
        answered = any(same(person, Person(**answer["by"])) for answer in question.answers)
        return not answered and self.may_answer(history, question, person)

    def audiences(self, person: Person) -> Iterator[tuple[Row, int, bool]]:
        """As `Index.audiences`, with whether they await `person`. One journal speaks for each."""
        concerns = self._may_concern(person, could_start=False)
        for row, number in self.store.index.audiences():
            sample = self.store.opened([row] if concerns(row) else [])
            mine = any(h.question and self._has_a_say(h, h.question, person) for h in sample)
            yield row, number, mine

    def awaited(self, history: History, question: Question) -> list[str]:
        """The names of those whom it waits for, as its card gives them."""
        return [str(who) for who in posts.awaited(history, question, self.setup())]

    def waiting_for(self, person: Person) -> Iterator[tuple[History, Question]]:
        concerns = self._may_concern(person, could_start=False)
        for history in self.store.opened(filter(concerns, self.store.rows(status="waiting"))):
            if (question := history.question) and self.awaits(history, question, person):
                yield history, question

    def waiting_at(
        self, conversation: Conversation, person: Person
    ) -> Iterator[tuple[Question, list[Conversation]]]:
        """The questions that await `person` on a card there, each with its threads."""
        for run in self.store.index.asking_at(conversation):
            with suppress(Missing, Unreadable):
                history = self.store.open(run).history
                if (question := history.question) and self.awaits(history, question, person):
                    here = [
                        c
                        for c in history.shown_at(question)
                        if (c.kind, c.id) == (conversation.kind, conversation.id)
                    ]
                    yield from [(question, here)] if here else []
