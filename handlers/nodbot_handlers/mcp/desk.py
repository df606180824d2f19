"""What each tool call does to its run. Every method blocks, and none knows the protocol."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from nodbot.app import App
from nodbot.errors import Refused, UsageError, WorkflowError
from nodbot.i18n import t
from nodbot.people import MCP, RELAYED, Conversation, Person
from nodbot.replay import values
from nodbot.replay.history import History, Json, Offer
from nodbot.runtime import hosting, judge
from nodbot.settings.fields import Names
from nodbot.store import Journal
from nodbot_handlers import starting, words
from nodbot_handlers.mcp import tools
from nodbot_handlers.requests import Request

PATIENCE = 20.0  # how long a call waits for its run; clients give up after 60 seconds
LOOK_AGAIN = 0.5  # another process may be driving the run, or may have died doing so
_NOTHING = (None, "", "null")  # what hosts send for an argument that they mean to leave out


@dataclass(frozen=True)
class Caller:
    """`cwd` is set over stdio, where the host is on this machine. `prefix` begins a command."""

    person: Person
    cwd: Path | None = None
    prefix: str = "nodbot "


@dataclass
class Turn:
    """One tool call. It is `own` if the caller is the run's host."""

    caller: Caller
    tool: str
    journal: Journal
    own: bool
    problems: list[str] = field(default_factory=list)
    answered: Offer | None = None
    since: int | None = None  # for a repeated call, whose first reply may have been lost


class _Run(BaseModel, defer_build=True):
    run_id: str


class _Continue(_Run):
    step: int
    input: Any = None
    error: str | None = None


class _Places(BaseModel, defer_build=True):
    to: Names | None = None


M = TypeVar("M", bound=BaseModel)


class Desk:
    """The engine's listener, a scheduler, is what drives the runs."""

    def __init__(self, app: App) -> None:
        self.app, self._engine = app, app.engine
        self._news, self._rests = threading.Condition(), 0
        app.engine.watchers.append(self._rested)

    def _rested(self, history: History) -> None:
        with self._news:
            self._rests += 1
            self._news.notify_all()

    def call(self, caller: Caller, tool: str, given: Mapping[str, Json]) -> Turn:
        """What it changes is on disk when this returns. Raises `NodbotError`."""
        if tool not in tools.FOR_RUNS:
            return Turn(caller, tool, self._start(caller, tool, given), own=True)
        turn = self.open(caller, tool, _read(_Run, given).run_id)
        if tool == tools.CANCEL:
            self._engine.cancel(turn.journal.history.id, caller.person)
        elif tool == tools.CONTINUE:
            if not turn.own:
                raise Refused(t("mcp.not_host", run=turn.journal.history.id))
            try:
                self._continue(turn, _read(_Continue, given))
            except UsageError as error:
                question = None if turn.journal.history.offer else turn.journal.history.question
                for_people = question and question.number is None
                turn.problems.append(t("mcp.no_relay") if for_people else str(error))
        return turn

    def open(self, caller: Caller, tool: str, run: str) -> Turn:
        journal = self._engine.open(words.keyword(run.strip()), caller.person)
        history = journal.history
        own = history.hosted and self.app.setup().access.same(caller.person, history.starter)
        return Turn(caller, tool, journal, own)

    def _start(self, caller: Caller, name: str, given: Mapping[str, Json]) -> Journal:
        workflow = self.app.setup().workflows.for_command(name, also=tools.FOR_RUNS)
        places = _read(_Places, {"to": given.get("to") or None}).to or ()
        to = [name for text in places for name in starting.names_in(text)]
        args = {name.replace("-", "_"): value for name, value in given.items() if name != "to"}
        request = Request(caller.person, Conversation(MCP), cwd=caller.cwd)
        return starting.start(self.app, request, workflow, args, to, {"hosted": True})

    def _continue(self, turn: Turn, given: _Continue) -> None:
        history, error = turn.journal.history, (given.error or "").strip()
        error = "" if error in _NOTHING else error
        if (given.input not in _NOTHING) if error else ("input" not in given.model_fields_set):
            raise UsageError(t("mcp.input_or_error"))
        offer, question = history.offer, history.question
        if question and question.number == given.step:
            if error:
                raise UsageError(t("mcp.stays_open"))
            self.answer(turn, question.id, given.input, RELAYED)
        elif hosting.give(self._engine, turn.journal, given.step, given.input, error):
            turn.answered = offer
        else:
            replied = [n for n, entry in enumerate(history.entries) if entry["type"] == "reply"]
            turn.since = replied[-1] if replied and history.numbered <= given.step + 1 else None
            raise UsageError(t("mcp.stale", step=given.step))

    def answer(self, turn: Turn, question: str, value: Json, how: str) -> judge.Verdict:
        verdict = judge.judge(self._engine, question, value, turn.caller.person, MCP, how=how)
        turn.problems = [] if verdict.counted else [verdict.text]
        return verdict

    def wait(self, turn: Turn, longest: float) -> None:
        """Until the run has a task, needs a person or has ended, if that comes soon."""
        history, began = turn.journal.history, time.monotonic()
        limit, stirred = min(longest, PATIENCE), turn.tool != tools.STATUS
        while not self._engine.stopping.is_set():
            rests, waited = self._rests, time.monotonic() - began
            turn.journal.refresh()
            # The code may have been edited since its task was recorded, which only a replay shows.
            unbegun = history.offer and not history.offer.slot.intent
            unsure = turn.own and unbegun and not stirred and waited < LOOK_AGAIN
            if waited >= limit or not (unsure or self._busy(history, waited, limit - waited)):
                return
            try:
                self.app.setup().workflows.for_history(history)
            except WorkflowError as error:
                if not history.cancel:
                    turn.problems.append(str(error))
                    return
            if not stirred and history.conversation.kind == MCP:
                self._engine.listener.ready(history.id)
            with self._news:
                stirred = self._rests != rests or self._news.wait(min(LOOK_AGAIN, limit - waited))

    def _busy(self, history: History, waited: float, left: float) -> bool:
        offer = hosting.waiting(self._engine, history)
        if history.status == "running":
            return not offer or waited < LOOK_AGAIN  # its `Parallel` may have a slow `Call`
        if history.due is None or offer:
            return False
        return history.due - self._engine.clock() <= (0 if history.question else left)


def _read(shape: type[M], given: Mapping[str, Json]) -> M:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        raise UsageError(t("common.sentence", text=values.explain(error))) from None
