"""Steps that are safe to repeat, `Call` and `Prompt`, alone or side by side."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.replay import values
from nodbot.replay.history import Json
from nodbot.replay.replayer import Perform, Task, result_type
from nodbot.runtime import execution
from nodbot.runtime.session import Session
from nodbot.steps import Call, Code, Prompt, function_name


@dataclass
class Attempt:
    task: Task
    stored: dict[str, Json] = field(default_factory=dict)
    error: BaseException | None = None
    seconds: float = 0
    usage: Counter[str] = field(default_factory=Counter)


def perform(session: Session, work: Perform) -> float | None:
    """Try each task that is due, once. If none is, give the time when one will be."""
    slots, now = session.history.slots, session.clock()
    due = {
        task.position: ((slot := slots.get(task.position)) and slot.due) or 0 for task in work.tasks
    }
    tasks = [task for task in work.tasks if due[task.position] <= now]
    if not tasks:
        return min(due.values())
    done = work.total - len(work.tasks)
    session.engine.listener.progress(tasks[0].identity.name, done, work.total)
    if len(tasks) == 1:
        _record(session, _attempt(session, tasks[0]))
        return None
    running: set[Future[Attempt]] = set()
    tasks.reverse()
    cancel = session.history.cancel  # if there is one already, these are clean-up steps
    while running or tasks:
        if session.history.cancel is not cancel or session.engine.stopping.is_set():
            tasks.clear()
        while tasks and len(running) < session.engine.side_by_side:
            running.add(execution.in_thread(partial(_attempt, session, tasks.pop())))
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        for future in finished:
            attempt = future.result()
            done += _record(session, attempt)
            session.engine.listener.progress(attempt.task.identity.name, done, work.total)
    return None


def _attempt(session: Session, task: Task) -> Attempt:
    attempt, step, began = Attempt(task), task.step, time.perf_counter()
    try:
        if isinstance(step, Prompt):
            ask = partial(session.setup.models.ask, step, session.history.language, attempt.usage)
            result = execution.within(step.time_limit, ask)
        else:
            assert isinstance(step, Call)
            result = prepare(session, step)()
        attempt.stored = storable(session, task, result)
    except execution.FAILURES as error:
        attempt.error = error
    attempt.seconds = round(time.perf_counter() - began, 4)
    return attempt


def prepare(session: Session, step: Code[Any]) -> Callable[..., Any]:
    fn, args, kwargs = execution.detached(step.fn, step.args, step.kwargs)
    if replaced := session.engine.replaced:
        fn = replaced.get(step.name) or replaced.get(function_name(step.fn), fn)
    return partial(execution.call, fn, args, kwargs, step.time_limit)


def storable(session: Session, task: Task, result: object) -> dict[str, Json]:
    """The fields of an outcome that hold this result."""
    kind, masker = result_type(task.step), session.setup.masker
    try:
        if isinstance(result, bytes) and (
            name := masker.first_known(result.decode(errors="replace"))
        ):
            raise values.Unstorable(t("workflow.secret_in_bytes", name=name))
        value = values.encode(result, kind)
    except values.Unstorable as error:
        raise values.Unstorable(t("run.unstorable", problem=error)) from None
    if (masked := masker.known(value)) == value:
        return {"value": value}
    values.decode(masked, kind)  # it must still be what the workflow expects
    return {"value": masked, "masked": True}


def _record(session: Session, attempt: Attempt) -> bool:
    """True if the step has ended."""
    task, error = attempt.task, attempt.error
    spent = {"seconds": attempt.seconds} | ({"usage": dict(attempt.usage)} if attempt.usage else {})
    if error is None:
        session.record("outcome", task, status="done", **attempt.stored, **spent)
        return True
    if isinstance(error, StoreError):  # the store's fault, not the step's: it runs again on resume
        raise error
    assert isinstance(task.step, Call | Prompt)
    policy, slot = task.step.retries, session.history.slots.get(task.position)
    failures = 1 + (slot.failures if slot else 0)
    if (
        failures < policy.attempts
        and isinstance(error, policy.on)
        and not isinstance(error, values.Unstorable)
    ):
        due = session.clock() + policy.pause(failures)
        session.record("attempt", task, error=session.failure(error), due=due, **spent)
        return False
    session.record("outcome", task, status="failed", error=session.failure(error), **spent)
    return True
