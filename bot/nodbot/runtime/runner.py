"""Drives one run until it ends or waits. The caller holds the run's driver lock.

Each turn of the loop asks the replay what is next, and records one thing. Answers and cancels may
arrive at any moment, so whatever depends on their absence is recorded with `decide`, and the turn
is taken again if that conflicts.
"""

import math
import traceback
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from nodbot import arguments
from nodbot.bundled import PACKAGE
from nodbot.errors import Blocked, Cancelled, NodbotError, StepFailed, StoreError
from nodbot.i18n import t
from nodbot.replay.history import History, Json
from nodbot.replay.replayer import Differ, Finish, Perform, Task, Tell
from nodbot.runtime import asking, calls, effects
from nodbot.runtime.session import Session
from nodbot.steps import AskUser, Effect, Sleep, Start
from nodbot.store import Conflict
from nodbot.unyielded import place

MOST_DIFFERENCES = 3


def drive(session: Session) -> None:
    history, engine = session.history, session.engine
    first = True
    while not history.ended and not engine.stopping.is_set():
        try:
            if history.start["lane"] and not history.has_turn:
                due = _queue(session)
            else:
                move = session.replay.next()
                session.seen = len(history.entries)
                position, count = history.differences
                if first and count and position in history.slots and not isinstance(move, Differ):
                    session.decide("steady")
                first = False
                due = _move(session, move)
            if due is not None:
                return _wait(session, due)
            engine.listener.stepped()
        except Conflict:
            continue
    return None


def _move(session: Session, move: Perform | Tell | Finish | Differ) -> float | None:
    """Do one thing, or give the time to wait until."""
    if isinstance(move, Differ):
        _rewind(session, move)
    elif isinstance(move, Finish):
        _finish(session, move)
    elif isinstance(move, Tell):
        _tell(session, move)
    elif session.history.cancel and not _spared(session, move.tasks[0]):
        slot = session.history.slots.get(move.tasks[0].position)
        session.decide(
            "outcome", move.tasks[0], status="skipped", unknown=bool(slot and slot.intent)
        )
    else:
        return _perform(session, move)
    return None


def _spared(session: Session, task: Task) -> bool:
    """A cancel skips no clean-up step, unless that step waits for a person or sleeps."""
    waits = isinstance(task.step, AskUser | Sleep) or session.history.question is not None
    return not waits and session.replay.cleaning_up


def _perform(session: Session, work: Perform) -> float | None:
    task = work.tasks[0]
    if isinstance(task.step, Effect):
        return effects.perform(session, task)
    if isinstance(task.step, AskUser):
        return asking.perform(session, task)
    if isinstance(task.step, Sleep):
        return _sleep(session, task, task.step)
    if isinstance(task.step, Start):
        _start(session, task, task.step)
        return None
    return calls.perform(session, work)


def _wait(session: Session, until: float) -> None:
    history, due = session.history, None if math.isinf(until) else until
    asking.withdraw_stale(session)
    if (history.status, history.due) != ("waiting", due):
        session.decide("wait", due=due)


def _queue(session: Session) -> float | None:
    history = session.history
    session.seen = len(history.entries)
    if history.cancel:
        _end(session, "cancelled")
        return None
    ahead = session.engine.ahead_of(history)
    if ahead is None:
        session.decide("turn")
        return None
    if "key:nodbot:queued" not in history.messages:
        session.say(t("run.queued", run=ahead, lane=history.start["lane"]), key="nodbot:queued")
        return None
    return asking.FOREVER


def _tell(session: Session, tell: Tell) -> None:
    say = tell.say
    try:
        to = session.places(say.to, here=not say.to)
    except NodbotError as error:
        _finish(session, Finish(error=say._misuse(str(error))))
    else:
        session.say(say.message, position=tell.position, key=say.key, to=to)


def _sleep(session: Session, task: Task, step: Sleep) -> float | None:
    slot = session.history.slots.get(task.position)
    if slot is None or slot.due is None:
        session.decide("timer", task, due=session.clock() + step.seconds)
    elif slot.due <= session.clock():
        session.decide("outcome", task, status="done", seconds=step.seconds)
    else:
        return slot.due
    return None


def _start(session: Session, task: Task, step: Start) -> None:
    history, engine = session.history, session.engine
    # The key makes it safe to do again after a kill, so it needs no intent.
    own = f"step:{history.id}:{task.position}:{task.identity.fingerprint}"
    try:
        workflow = session.setup.workflows.for_run(step.name)
        scope = engine.scope(history.starter, history.conversation)
        args = arguments.bind(workflow, step.args, step.kwargs, scope)
        key = own if step.key is None else f"workflow:{workflow.name}:{step.key}"
        child = engine.start(
            workflow, args, history.starter, history.conversation, key=key, parent=history.id
        )
    except StoreError:
        raise
    except NodbotError as error:
        session.record("outcome", task, status="failed", error=session.failure(error))
    else:
        session.record("outcome", task, status="done", value=child.history.id)


def why_blocked(history: History, differ: Differ) -> str | None:
    """Why the run cannot be rewound to where the code differs, if it cannot."""
    slot, found = differ.recorded, differ.found
    if (
        isinstance(found, Finish)
        and found.error is not None
        and not isinstance(found.error, Blocked)
    ):
        return t(
            "run.blocked_raises",
            number=slot.position + 1,
            step=slot.name,
            error=explain(found.error),
            run=history.id,
        )
    if effect := history.effect_from(slot.position):
        return t(
            "run.blocked_effect",
            number=slot.position + 1,
            step=slot.name,
            effect=effect.name,
            run=history.id,
        )
    if history.differences == (slot.position, MOST_DIFFERENCES - 1):
        return t(
            "run.blocked_unsteady",
            number=slot.position + 1,
            step=slot.name,
            times=MOST_DIFFERENCES,
            run=history.id,
        )
    return None


def _rewind(session: Session, differ: Differ) -> None:
    if reason := why_blocked(session.history, differ):
        return _end(session, "cancelled" if session.history.cancel else "blocked", error=reason)
    question = differ.recorded.question
    if differ.unreadable and question and question.state == "settled":
        session.decide("close", question=question.id, state="withdrawn", reason="changed")
    return session.decide("rewind", position=differ.recorded.position)


def _finish(session: Session, finish: Finish) -> None:
    error = finish.error
    if isinstance(error, StoreError):
        raise error
    if isinstance(error, Cancelled) or (
        error is None and any(s.cancelled for s in session.history.slots.values())
    ):
        unknown = [slot.name for slot in session.history.steps() if slot.intent]
        note = t("run.cancelled_unknown", steps=", ".join(unknown))
        return _end(session, "cancelled", error=note if unknown else None)
    if error is not None:
        status = "blocked" if isinstance(error, Blocked) else "failed"
        return _end(session, status, error=explain(error), **_failed_steps(session, error))
    try:
        result = to_jsonable_python(finish.value, inf_nan_mode="null", bytes_mode="base64")
    except (PydanticSerializationError, ValueError) as problem:
        return _end(session, "failed", error=t("run.bad_result", problem=problem))
    if session.history.cancel and "key:nodbot:too-late" not in session.history.messages:
        return session.say(t("run.too_late"), key="nodbot:too-late")
    return _end(session, "done", result=session.setup.masker.known(result))


def _end(session: Session, status: str, *, error: str | None = None, **fields: Json) -> None:
    session.decide(
        "end", status=status, error=error and session.setup.masker.text(error[:6000]), **fields
    )


def _failed_steps(session: Session, error: BaseException | None) -> dict[str, Any]:
    """Where `retry` goes on from: the step behind this error, with the rest of its `Parallel`."""
    for _ in range(100):
        if isinstance(error, StepFailed) and error._position is not None:
            group = session.replay.groups[error._position]
            return {"steps": [group.start, group.stop]}
        error = error and (error.__cause__ or error.__context__)
    return {}


def explain(error: BaseException) -> str:
    if isinstance(error, StepFailed) and error.step:
        return f"{error.step}: {error}"
    if isinstance(error, NodbotError | Blocked):
        return str(error)
    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if not f.filename.startswith(str(PACKAGE)) and not f.filename.startswith("<")
    ]
    where = f"{place(frames[-1].filename, frames[-1].lineno)}: " if frames else ""
    return f"{where}{type(error).__name__}: {error}"
