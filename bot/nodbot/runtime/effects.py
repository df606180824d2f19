"""An effect is never repeated silently.

    intent -> returned              done, even if the result cannot be stored
           -> raised NotDone        it did not happen: try again if `.retry()` allows, else fail
           -> anything else, or a kill        unknown:
                its check returns             done
                its check raises NotDone      it did not happen: run it again
                no check, the check fails, or the attempt may still be running:    ask a person

Each call makes one move, so that a cancel is seen between any two.
"""

import time
from typing import Any, Literal

from nodbot.errors import NotDone, WorkflowError
from nodbot.i18n import t
from nodbot.masking import PLACEHOLDER, Masker
from nodbot.replay import questions
from nodbot.replay.fingerprint import identify
from nodbot.replay.history import Json, Slot
from nodbot.replay.replayer import Task
from nodbot.runtime import asking, execution, survivors
from nodbot.runtime.calls import prepare, storable
from nodbot.runtime.session import Session
from nodbot.steps import AskUser, Effect, Step

Doubt = Literal["again", "happened", "stop"]


def perform(session: Session, task: Task) -> float | None:
    """Make the next move, or give the time to wait until."""
    step, slot = task.step, session.history.slots.get(task.position)
    assert isinstance(step, Effect)
    if slot and slot.question and slot.question.state in ("open", "settled"):
        return settle_doubt(session, task, slot)
    if slot and slot.due and slot.due > session.clock():
        return slot.due
    if slot and slot.intent:
        _find_out(session, task, step, slot)
    else:
        _run(session, task, step)
    return None


def settle_doubt(session: Session, task: Task, slot: Slot) -> float | None:
    """Make the next move in asking a person whether it happened, or give the time to wait until."""
    question = slot.question
    if question and question.open:
        return asking.wait(session, task, question)
    if question and question.state == "settled":
        _obey(session, task, slot, question.value)
    else:
        _ask(session, task, slot, "")
    return None


def _run(session: Session, task: Task, step: Effect[Any]) -> None:
    try:
        refuse_masked(session, step)
        work = prepare(session, step)
    except Exception as error:
        return session.decide("outcome", task, status="failed", error=session.failure(error))
    attempt = survivors.new_attempt(session.store.spans_machines)
    with session.engine.effect_running():
        session.decide("intent", task, attempt=attempt)
        session.engine.listener.progress(step.name, 0, 1)
        session.journal.confirm()  # after a pause, the run may be someone else's
        began = time.perf_counter()
        try:
            result = survivors.watched(attempt, work)
        except NotDone as error:
            return _not_done(session, task, step, error)
        except execution.FAILURES as error:
            # The pause also lets a request that is still on its way land before the check looks.
            due = _next_try(session, task, step, error) if step.checker else None
            unknown = {"unknown": True, **survivors.remains(attempt)}
            return session.record("attempt", task, error=session.failure(error), due=due, **unknown)
        return _done(session, task, result, seconds=round(time.perf_counter() - began, 4))


def refuse_masked(session: Session, step: Step[Any]) -> None:
    """Text that was read, masked and written back would have lost its secret for good."""
    if session.history.masked and PLACEHOLDER in identify(step, Masker({})).arguments:
        raise WorkflowError(t("run.masked_argument"))


def _failures(session: Session, task: Task) -> int:
    return session.history.slots[task.position].failures


def _next_try(session: Session, task: Task, step: Effect[Any], error: BaseException) -> float:
    return session.clock() + step.retries.pause(_failures(session, task) + 1, error)


def _not_done(session: Session, task: Task, step: Effect[Any], error: NotDone) -> None:
    failure, most = session.failure(error), step.retries.most(type(error).__name__)
    if isinstance(error, step.retries.on) and _failures(session, task) + 1 < most:
        session.record("attempt", task, error=failure, due=_next_try(session, task, step, error))
    else:
        session.record("outcome", task, status="failed", error=failure)


def _done(session: Session, task: Task, result: object, **fields: Json) -> None:
    try:
        stored = storable(session, task, result)
    except Exception as error:
        note = t("run.result_lost", step=task.identity.name, problem=error)
        session.record(
            "outcome", task, status="done", note=session.setup.masker.text(note), **fields
        )
        session.say(note)
    else:
        session.record("outcome", task, status="done", **stored, **fields)


def _check(step: Effect[Any]) -> object:
    assert step.checker is not None
    args, kwargs = (step.args, step.kwargs) if step.checker_takes_arguments else ((), {})
    return execution.call(*execution.detached(step.checker, args, kwargs), step.time_limit)


def _find_out(session: Session, task: Task, step: Effect[Any], slot: Slot) -> None:
    assert slot.intent is not None
    if step.checker is None:
        why = "" if survivors.ended(slot.intent, patient=False) else t("doubt.still_running")
        return _ask(session, task, slot, why)
    ended = survivors.ended(slot.intent)
    if not ended and not survivors.elsewhere(slot.intent):
        return _ask(session, task, slot, t("doubt.still_running"))
    try:
        result = _check(step)
    except NotDone:
        if not ended:
            machine = slot.intent["attempt"]["machine"].split()[0]
            return _ask(session, task, slot, t("doubt.elsewhere", machine=machine))
        if slot.error is None or slot.failures < step.retries.most(slot.error["type"], least=2):
            return session.record("attempt", task, error=slot.error, due=None, counts=False)
        return session.record("outcome", task, status="failed", error=slot.error)
    except execution.FAILURES as error:
        failure = session.failure(error)
        if slot.failures + 1 < step.retries.attempts:
            due = _next_try(session, task, step, error)
            return session.record("attempt", task, error=slot.error, due=due, unknown=True)
        return _ask(session, task, slot, t("doubt.check_failed", error=failure["message"]))
    return _done(session, task, result)


def _ask(session: Session, task: Task, slot: Slot, why: str) -> None:
    if slot.error:
        cause = t("doubt.failed", error=slot.error["message"] or slot.error["type"])
    else:
        cause = t("doubt.interrupted")
    question: AskUser[Doubt] = AskUser(
        t("doubt.question", step=slot.name),
        Doubt,
        details=f"{cause} {why}".strip(),
        labels={
            "again": t("doubt.again"),
            "happened": t("doubt.happened"),
            "stop": t("doubt.stop"),
        },
        expires=None,
    )
    asking.put(session, task, questions.describe(question), question.policy)


def _obey(session: Session, task: Task, slot: Slot, answer: Doubt) -> None:
    step = task.step
    if answer == "stop":
        cause = f" ({slot.error['message']})" if slot.error else ""
        error = {"type": "Stopped", "message": t("doubt.stopped") + cause}
        return session.record("outcome", task, status="failed", error=error, unknown=True)
    if isinstance(step, Effect) and step.checker is not None:  # it may know by now, with the result
        try:
            result = _check(step)
        except execution.FAILURES:
            pass
        else:
            return _done(session, task, result)
    if answer == "again":
        return session.record("attempt", task, error=slot.error, due=None, counts=False)
    return session.record("outcome", task, status="done", note=t("doubt.confirmed"))
