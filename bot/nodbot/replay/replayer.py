"""Walks a workflow's generator along its journal, and says what has to happen next.

Results always reach the generator from the journal, live as well, so it cannot tell the two apart.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from nodbot import unyielded
from nodbot.errors import Cancelled, Expired, StepFailed, WorkflowError
from nodbot.i18n import t
from nodbot.masking import Masker
from nodbot.replay import values
from nodbot.replay.finally_blocks import in_finally
from nodbot.replay.fingerprint import Identity, identify, predates_secret
from nodbot.replay.history import Entry, History, Slot
from nodbot.steps import (
    MOST_MESSAGES,
    MOST_STEPS,
    AskUser,
    Code,
    Delegate,
    Flow,
    Parallel,
    Prompt,
    Say,
    Step,
)

SPARE = 100  # steps and messages past the limits, for clean-up


@dataclass(frozen=True)
class Task:
    """A step at its position."""

    position: int
    step: Step[Any]
    identity: Identity
    workflows: tuple[str, ...]  # those that it stands inside, outermost first
    repeats: int = 0  # for a prompt: how many before it in the run were the same


@dataclass(frozen=True)
class Perform:
    """These have no outcome yet. There are several only for a `Parallel`, out of `total`."""

    tasks: list[Task]
    total: int


@dataclass(frozen=True)
class Tell:
    position: int
    say: Say


@dataclass(frozen=True)
class Finish:
    """The generator returned or raised."""

    value: Any = None
    error: BaseException | None = None


@dataclass(frozen=True)
class Differ:
    """The journal has `recorded` where the code now has `found`, or has finished."""

    recorded: Slot
    found: Task | Finish
    unreadable: bool = False  # the step is the same, but its result no longer fits its type


Next = Perform | Tell | Finish | Differ


class _Abort(BaseException):
    """Ends a workflow that misused a step. `finally` runs, and `except Exception` cannot go on."""


def result_type(step: Step[Any]) -> Any:
    if isinstance(step, Code):
        return values.return_type(step.fn)
    return step.schema if isinstance(step, Prompt | Delegate | AskUser) else Any


class Replay:
    def __init__(self, begin: Callable[[], Flow[Any]], history: History, masker: Masker) -> None:
        self.position = 0
        self.now = history.started
        self.answers: list[Entry] = []
        self.prompts: list[Slot] = []
        self._history, self._masker = history, masker
        self._ledger = unyielded.Ledger()
        self._begin = begin
        self._flow: Flow[Any] | None = None
        self._current: Step[Any] | Finish | None = None
        self._tasks: list[Task] = []
        self._reply: Any = None
        self._raise: BaseException | None = None
        self._said = self._steps = 0
        self._messages: set[str | int] = set()
        self._asked: Counter[str] = Counter()
        self._last = range(0)  # the positions of the last step that was taken
        self._handled: dict[int, tuple[BaseException, range]] = {}
        self._misuse: WorkflowError | None = None

    def next(self) -> Next:
        """Go as far as the journal allows. Call it again once the journal has grown."""
        history = self._history
        while True:
            if self._current is None:
                self._current = self._resume()
            current = self._current
            if isinstance(current, Finish):
                if self.position < history.reach:
                    left = min(p for p in history.slots if p >= self.position)
                    return Differ(history.slots[left], current)
                return current
            if isinstance(current, Say):
                if self.position >= history.reach and self._said >= history.said[self.position]:
                    return Tell(self.position, current)
                self._said += 1
                self._current = None
            elif isinstance(stop := self._take(current), Differ) and self._misuse:
                return Differ(stop.recorded, Finish(error=self._misuse))
            elif stop is not None:
                return stop

    def last_before(self, error: BaseException) -> range:
        """The positions of the last step before `error` was raised, and so before its clean-up."""
        return self._handled.get(id(error), (error, self._last))[1]

    @property
    def workflows(self) -> tuple[str, ...]:
        """Those that the code now stands inside, outermost first."""
        return tuple(self._ledger.workflows)

    @property
    def cleaning_up(self) -> bool:
        """Whether the present step stands in a `finally` block."""
        return any(
            in_finally(flow.gi_frame)
            for flow in self._nesting()
            if flow.gi_frame.f_globals.get("__package__") != "nodbot"
        )

    def close(self) -> None:
        """Drop the generator. Steps in its `finally` blocks are built, and do not run."""
        token = unyielded.current.set(unyielded.Ledger())
        try:
            # A generator that yields while it is closed stays alive, and its caller lets go of it.
            for flow in reversed(self._nesting()):
                for _ in range(100):
                    with suppress(Exception, Cancelled):
                        flow.close()
                        break
        finally:
            unyielded.current.reset(token)

    def _resume(self) -> Step[Any] | Finish:
        reply, error = self._reply, self._raise
        self._reply = self._raise = None
        token = unyielded.current.set(self._ledger)
        try:
            while True:
                step = self._advance(reply, error)
                try:
                    return self._accept(step)
                except WorkflowError as misuse:
                    if self._misuse:
                        raise
                    self._misuse, error = misuse, _Abort()
        except StopIteration as stop:
            return Finish(stop.value, self._misuse or self._ledger.forgotten(finished=True))
        except (Exception, Cancelled, SystemExit, _Abort) as failure:
            if self._misuse:
                self._handled[id(self._misuse)] = (self._misuse, self.last_before(failure))
            return Finish(error=self._misuse or self._blame(failure))
        finally:
            unyielded.current.reset(token)

    def _advance(self, reply: object, error: BaseException | None) -> object:
        if self._flow is None:
            self._flow = self._begin()
        if error is None:
            return self._flow.send(reply)
        self._ledger.forgive(dropped=isinstance(error, _Abort))
        return self._flow.throw(error)

    def _accept(self, step: object) -> Step[Any]:
        if not isinstance(step, Step):
            raise WorkflowError(
                t("workflow.not_a_step", place=self._place(), type=type(step).__name__)
            )
        step._mark_used()
        if forgotten := self._ledger.forgotten():
            raise forgotten
        if error := step._handling:
            self._handled.setdefault(id(error), (error, self._last))
        self._count(step)
        members = (
            step.steps if isinstance(step, Parallel) else [] if isinstance(step, Say) else [step]
        )
        self._tasks = [self._task(self.position + i, member) for i, member in enumerate(members)]
        return step

    def _count(self, step: Step[Any]) -> None:
        steps = self._steps + (max(len(step.steps), 1) if isinstance(step, Parallel) else 1)
        spare = SPARE if self._misuse else 0
        if steps > MOST_STEPS + spare:
            raise step._misuse(t("limits.many_steps", limit=MOST_STEPS))
        self._steps = steps
        if isinstance(step, Say):
            self._messages.add(step.key or steps)
            if len(self._messages) > MOST_MESSAGES + spare:
                raise step._misuse(t("limits.many_messages", limit=MOST_MESSAGES))

    def _task(self, position: int, step: Step[Any]) -> Task:
        identity, repeats = identify(step, self._masker), 0
        slot = self._history.slots.get(position)
        recorded = slot.fingerprint if slot else identity.fingerprint
        if recorded != identity.fingerprint and predates_secret(recorded, step, self._masker):
            identity = identity._replace(fingerprint=recorded)
        if isinstance(step, Prompt):
            repeats = self._asked[identity.fingerprint]
            self._asked[identity.fingerprint] += 1
        return Task(position, step, identity, self.workflows, repeats)

    def _blame(self, failure: BaseException) -> BaseException:
        """A step used as if it were its result fails in many ways, with one cause."""
        if isinstance(failure, TypeError | AttributeError):
            for note in [*self._ledger.dropped, *self._ledger.unused]:
                if f"'{note.what}'" in str(failure):
                    return note.error()
        return failure

    def _place(self) -> str:
        flow = self._nesting()[-1]
        return unyielded.place(flow.gi_code.co_filename, flow.gi_frame.f_lineno)

    def _nesting(self) -> list[Any]:
        """The generators that are suspended, outermost first."""
        flows: list[Any] = []
        flow: object = self._flow
        while inspect.isgenerator(flow):
            flows.append(flow)
            flow = flow.gi_yieldfrom
        return flows

    def _take(self, step: Step[Any]) -> Perform | Differ | None:
        """Hand the step's outcome to the generator, or say what stands in the way."""
        if self._tasks and self.position >= self._history.reach:  # none of it is recorded yet
            return Perform(self._tasks, len(self._tasks))
        slots = [self._history.slots.get(task.position) for task in self._tasks]
        for task, slot in zip(self._tasks, slots, strict=True):
            if slot and slot.fingerprint != task.identity.fingerprint:
                return Differ(slot, task)
        finished = [slot for slot in slots if slot and slot.finished]
        if any(slot.cancelled for slot in finished):
            self._raise = Cancelled()
        elif len(finished) < len(slots):
            todo = [
                task for task, s in zip(self._tasks, slots, strict=True) if not (s and s.finished)
            ]
            return Perform(todo, len(slots))
        elif differ := self._deliver(step, finished):
            return differ
        if slots:
            self._last = range(self.position, self.position + len(slots))
            self.position, self._said = self._last.stop, 0
        for slot in finished:
            self.now = max(self.now, slot.ended)
            if slot.kind == "ask" and slot.question:
                self.answers += slot.question.answers
            elif slot.kind == "prompt":
                self.prompts.append(slot)
        self._current = None
        return None

    def _deliver(self, step: Step[Any], slots: list[Slot]) -> Differ | None:
        results: list[Any] = []
        failures = []
        for task, slot in zip(self._tasks, slots, strict=True):
            if slot.status == "failed":
                failures.append(self._failure(slot))
                results.append(failures[-1])
            elif slot.note:  # an effect that happened, and whose result is not known
                results.append(None)
            else:
                try:
                    results.append(values.decode(slot.value, result_type(task.step)))
                except (ValidationError, values.Unstorable):
                    return Differ(slot, task, unreadable=True)
        if failures and (not isinstance(step, Parallel) or step.raises):
            self._raise = failures[0]
        else:
            self._reply = results if isinstance(step, Parallel) else results[0]
        return None

    def _failure(self, slot: Slot) -> StepFailed:
        kind = Expired if slot.kind == "ask" and slot.error["type"] == "Expired" else StepFailed
        failure = kind(slot.error["message"], type=slot.error["type"], step=slot.name)
        failure._place = slot.error.get("place", "")
        failure._positions = range(self.position, self.position + len(self._tasks))
        return failure
