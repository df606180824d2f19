"""Steps that are safe to repeat, `Call` and `Prompt`, alone or side by side."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.models.cache import Cache
from nodbot.models.costs import Tab
from nodbot.replay import values
from nodbot.replay.history import Json
from nodbot.replay.replayer import Perform, Task, result_type
from nodbot.runtime import budgets, execution
from nodbot.runtime.metering import Meter, OverBudget
from nodbot.runtime.session import Session
from nodbot.steps import Call, Code, Prompt, function_name


@dataclass
class Attempt:
    task: Task
    stored: dict[str, Json] = field(default_factory=dict)
    error: BaseException | None = None
    seconds: float = 0
    tab: Tab | None = None


def perform(session: Session, work: Perform) -> float | None:
    """Try each task that is due, once. If none is, give the time when one will be."""
    slots, now = session.history.slots, session.clock()
    due = {}
    for task in work.tasks:
        if (slot := slots.get(task.position)) and slot.question:
            return budgets.follow(session, task, slot.question)
        due[task.position] = (slot and slot.due) or 0
    tasks = [task for task in work.tasks if due[task.position] <= now]
    if not tasks:
        return min(due.values())
    done, held = work.total - len(work.tasks), {}
    session.engine.listener.progress(tasks[0].identity.name, done, work.total)
    meter = Meter(session) if any(isinstance(task.step, Prompt) for task in tasks) else None
    for attempt in _attempts(session, tasks, meter):
        done += record(session, attempt)
        if isinstance(attempt.error, OverBudget) and not session.history.spending_refused:
            held[attempt.task.position] = attempt.error
        if len(tasks) > 1:
            session.engine.listener.progress(attempt.task.identity.name, done, work.total)
    if held:
        session.seen = len(session.history.entries)
        if not session.history.cancel or session.replay.cleaning_up:
            first = next(task for task in tasks if task.position in held)
            budgets.ask(session, first, list(held.values()))
    return None


def _attempts(session: Session, tasks: list[Task], meter: Meter | None) -> Iterator[Attempt]:
    """Each as it ends."""
    if len(tasks) == 1:
        yield _attempt(session, tasks[0], meter)
        return
    running: set[Future[Attempt]] = set()
    left = tasks[::-1]
    cancel = session.history.cancel  # if there is one already, these are clean-up steps
    while running or left:
        if session.history.cancel is not cancel or session.engine.stopping.is_set():
            left.clear()
        while left and len(running) < session.engine.side_by_side:
            running.add(execution.in_thread(partial(_attempt, session, left.pop(), meter)))
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in finished)


def _attempt(session: Session, task: Task, meter: Meter | None) -> Attempt:
    attempt, step, began = Attempt(task), task.step, time.perf_counter()
    try:
        if meter and isinstance(step, Prompt):
            attempt.tab = Tab(guard=meter.spending)
            result = _ask(session, task, step, attempt.tab)
        else:
            assert isinstance(step, Call)
            result = prepare(session, step)()
        attempt.stored = storable(session, task, result)
    except execution.FAILURES as error:
        attempt.error = error
    attempt.seconds = round(time.perf_counter() - began, 4)
    return attempt


def _ask(session: Session, task: Task, step: Prompt[Any], tab: Tab) -> Any:
    history = session.history
    fresh = step.fresh or task.position in history.redone
    sample = [step.name, step.model, task.repeats]
    cache = Cache(session.store.memory, session.clock, sample, fresh=fresh)
    ask = partial(session.setup.models.ask, step, history.language, tab, task.workflows, cache)
    return execution.within(step.time_limit, ask)


def prepare(session: Session, step: Code[Any]) -> Callable[..., Any]:
    fn, args, kwargs = execution.detached(step.fn, step.args, step.kwargs)
    if replaced := session.engine.replaced:
        fn = replaced.get(step.name) or replaced.get(function_name(step.fn), fn)
    return partial(session.files.guarded, execution.call, fn, args, kwargs, step.time_limit)


def storable(session: Session, task: Task, result: object) -> dict[str, Json]:
    """The fields of an outcome that hold this result."""
    kind, masker = result_type(task.step), session.setup.masker
    try:
        if isinstance(result, bytes) and (
            name := masker.first_known(result.decode(errors="replace"))
        ):
            raise values.Unstorable(t("workflow.secret_in_bytes", name=name))
        session.make_room(value := values.encode(result, kind))
    except values.Unstorable as error:
        raise values.Unstorable(t("run.unstorable", problem=error)) from None
    if (masked := masker.known(value)) == value:
        return {"value": value}
    values.decode(masked, kind)  # it must still be what the workflow expects
    return {"value": masked, "masked": True}


def record(session: Session, attempt: Attempt) -> bool:
    """True if the step has ended."""
    task, error = attempt.task, attempt.error
    spent: dict[str, Json] = {"seconds": attempt.seconds}
    if tab := attempt.tab:
        spent |= tab.fields
        spent |= {"currency": session.setup.settings.budget.currency} if tab.cost else {}
    if error is None:
        session.record("outcome", task, status="done", **attempt.stored, **spent)
        return True
    if isinstance(error, StoreError):  # the store's fault, not the step's: it runs again on resume
        raise error
    if isinstance(error, OverBudget):
        if refused := session.history.spending_refused:
            session.record("outcome", task, status="failed", error=budgets.refusal(), **spent)
        elif "usage" in spent:  # it was stopped between two of its requests
            session.record("attempt", task, error=None, due=None, counts=False, **spent)
        return refused
    assert isinstance(task.step, Call | Prompt)
    policy, slot = task.step.retries, session.history.slots.get(task.position)
    failures = 1 + (slot.failures if slot else 0)
    if (
        failures < policy.most(type(error).__name__)
        and isinstance(error, policy.on)
        and not isinstance(error, values.Unstorable)
    ):
        due = session.clock() + policy.pause(failures, error)
        session.record("attempt", task, error=session.failure(error), due=due, **spent)
        return False
    session.record("outcome", task, status="failed", error=session.failure(error), **spent)
    return True
