"""To `[budget]` and to the list of runs, a whole evaluation is one run, with a step a contender.

Its reviews run in a scratch store, but each of their requests passes this run's meter. So the day's
count is the team's, and one yes at a limit serves all that are waiting.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from nodbot.app import App
from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.models.costs import Amount, Tab
from nodbot.people import API, Conversation
from nodbot.replay import questions
from nodbot.replay.history import Json
from nodbot.runtime import budgets
from nodbot.runtime.metering import Meter, OverBudget
from nodbot.runtime.session import Session, stand_in

NAME = "eval"


class Stopped(Exception):
    """A request was not sent. Its case is not measured, which is no failure of the model's."""


@dataclass
class Plea:
    """For the main thread to answer, since that has the keyboard."""

    shown: Json
    may_ask: bool
    answer: "Future[bool]" = field(default_factory=Future)


class Purse:
    def __init__(self, session: Session, plead: Callable[[Plea], None]) -> None:
        self._session, self._meter, self._plead = session, Meter(session), plead
        self._asking, self._grants = threading.Lock(), 0
        self.stopped = False
        self.waited = 0.0  # seconds, for a person

    @property
    def run(self) -> str:
        return self._session.history.id

    @property
    def cancelled(self) -> bool:
        self._session.journal.refresh()
        return self._session.history.cancel is not None

    @contextmanager
    def spending(self, tab: Tab, least: Amount, likely: Amount) -> Iterator[None]:
        with ExitStack() as admitted:
            while True:
                grants = self._grants
                if self.stopped:
                    raise Stopped
                try:
                    admitted.enter_context(self._meter.spending(tab, least, likely))
                    break
                except OverBudget as over:
                    with self._asking:
                        if grants == self._grants and not self.stopped:
                            self._ask(over)
            yield

    def _ask(self, over: OverBudget) -> None:
        session, began = self._session, time.monotonic()
        step, allowed = budgets.proposal(session, self._meter, [over], waits=False)
        self._plead(plea := Plea(questions.describe(step), self._may_allow()))
        if plea.answer.result():
            session.history.allowed |= allowed
            self._grants += 1
        else:
            self.stopped = True
        self.waited += time.monotonic() - began

    def _may_allow(self) -> bool:
        setup = self._session.setup
        approvers = setup.settings.budget.approvers
        with suppress(ServiceError):
            return not approvers or setup.access.among(setup.access.operator(), approvers)
        return False

    def close(self, spent: Mapping[str, Tab], status: str, result: Json) -> None:
        """The steps are written last. Had a kill left some, `resume` could not end the run."""
        session = self._session
        for position, (name, tab) in enumerate(spent.items()):
            step: dict[str, Any] = {"kind": "prompt", "name": name, "fingerprint": "", "input": ""}
            step |= {"currency": session.setup.settings.budget.currency, **tab.fields}
            session.record("outcome", position=position, status="done", **step)
        session.record("end", status=status, error=None, result=result)


@contextmanager
def opened(app: App, plead: Callable[[Plea], None]) -> Iterator[Purse]:
    """Whoever finds the run after a kill has only to end it, with the words that it carries."""
    error, operator = t("eval.cut_short"), app.setup().access.operator()
    notes = {"unstartable": error}
    journal = app.engine.start(stand_in(NAME, error), {}, operator, Conversation(API), notes=notes)
    with app.store.lock(journal.history.id, "drive"):
        yield Purse(Session(app.engine, journal), plead)


def total(tabs: Sequence[Tab], model: str = "") -> Tab:
    return Tab(
        usage=sum((Counter(tab.usage) for tab in tabs), Counter()),
        cost=sum(tab.cost for tab in tabs),
        estimated=any(tab.estimated for tab in tabs),
        model=model,
        templates={name: version for tab in tabs for name, version in tab.templates.items()},
    )
