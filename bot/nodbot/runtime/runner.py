"""Drives one run until it ends or waits. The caller holds the run's driver lock.

Each turn of the loop asks the replay what is next, and records one thing. Answers and cancels may
arrive at any moment, so whatever depends on their absence is recorded with `decide`, and the turn
is taken again if that conflicts.
"""

import math
from contextlib import suppress

from nodbot import arguments
from nodbot.cards import card_to_json
from nodbot.errors import NodbotError, ServiceError, StoreError, WorkflowError
from nodbot.i18n import t
from nodbot.replay.replayer import Differ, Finish, Perform, Task, Tell
from nodbot.runtime import asking, calls, effects, endings, hosting, survivors
from nodbot.runtime.session import Session
from nodbot.steps import AskUser, Effect, Sleep, Start
from nodbot.store import Conflict

LOOK_AGAIN = 5.0  # seconds, when something outside has to end or come back first
LONGEST_CANCEL = 600.0  # how long clean-up waits for an effect that has overrun


def drive(session: Session) -> None:
    history, engine = session.history, session.engine
    if history.needs_worker:
        session.record("taken")
    while not history.ended and not engine.stopping.is_set():
        with suppress(Conflict):
            if (due := _turn(session)) is not None:
                return _wait(session, due)
            engine.listener.stepped()
    return None


def _turn(session: Session) -> float | None:
    """Do one thing, or give the time to wait until."""
    history = session.history
    try:
        if history.start["lane"] and not history.has_turn:
            return _queue(session)
        return _move(session, session.next())
    except (Conflict, StoreError):
        raise
    except ServiceError:  # a user group could not be looked up; an outage only delays
        return session.clock() + LOOK_AGAIN
    except Exception as error:  # left running, it could not even be cancelled
        session.seen = len(history.entries)
        endings.end(session, "failed", error=endings.explain(error))
        return None


def _move(session: Session, move: Perform | Tell | Finish | Differ) -> float | None:
    if isinstance(move, Differ):
        _rewind(session, move)
    elif isinstance(move, Finish):
        endings.finish(session, move)
    elif isinstance(move, Tell):
        _tell(session, move)
    elif (offer := session.history.offer) and offer.reply:
        return _perform(session, move)  # what the host has done is recorded, even after a cancel
    elif session.history.cancel and not _spared(session, move.tasks[0]):
        return _skip(session, move.tasks[0], session.history.cancel["at"])
    else:
        return _perform(session, move)
    return None


def _skip(session: Session, task: Task, cancelled: float) -> float | None:
    slot, now = session.history.slots.get(task.position), session.clock()
    intent = slot.intent if slot else None
    here = isinstance(task.step, Effect)  # nobody can tell whether a host is still at work
    if here and intent and now < cancelled + LONGEST_CANCEL and not survivors.ended(intent):
        return now + LOOK_AGAIN
    session.decide("outcome", task, status="skipped", unknown=intent is not None)
    return None


def _spared(session: Session, task: Task) -> bool:
    """A cancel skips no clean-up step, unless that step waits for a person or a host, or sleeps."""
    history = session.history
    waits = isinstance(task.step, AskUser | Sleep) or history.question or history.offer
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
    if any(hosting.takes(session.history, member.step) for member in work.tasks):
        return hosting.perform(session, work)
    return calls.perform(session, work)


def _wait(session: Session, until: float) -> None:
    history, due = session.history, None if math.isinf(until) else until
    if (history.status, history.due) != ("waiting", due):
        session.decide("wait", due=due)


def _queue(session: Session) -> float | None:
    history = session.history
    session.seen = len(history.entries)
    if history.cancel:
        endings.end(session, "cancelled")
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
    say, history = tell.say, session.history
    card, notes = session.setup.masker.shown(say.card), session.setup.masker.known(dict(say._notes))
    if card in history.said_before_retry.get(tell.position, ()):
        return session.record("say", position=tell.position, repeat=True, **notes)
    try:
        to = session.places(say.to, here=not say.to)
    except WorkflowError as error:  # a message is never lost, and is no reason to stop half-way
        session.say(t("run.sent_here", error=say._misuse(str(error))))
        to = session.places([], here=True)
    try:
        session.make_room(card)
    except WorkflowError as error:
        card = card_to_json(str(say._misuse(str(error))))
    session.record("say", position=tell.position, card=card, key=say.key, to=to, **notes)
    return session.engine.listener.recorded(session.journal)


def _sleep(session: Session, task: Task, step: Sleep) -> float | None:
    slot = session.history.slots.get(task.position)
    if slot is None or slot.due is None:
        asking.withdraw_stale(session)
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
        effects.refuse_masked(session, step)
        workflow = session.setup.workflows.for_run(step.name)
        scope = engine.scope(history.starter, history.conversation)
        args = arguments.bind(workflow, step.args, step.kwargs, scope)
        key = own if step.key is None else f"workflow:{workflow.name}:{step.key}"
        starter, notes = step._starter or history.starter, {"quiet": True} if step._quiet else None
        session.journal.confirm()  # after a pause, the run may have been cancelled elsewhere
        child = engine.start(
            workflow,
            args,
            starter,
            history.conversation,
            key=key,
            parent=history,
            notes=notes,
            named=scope.named,
            command=arguments.as_typed(workflow.name, step.args, step.kwargs),
        )
    except StoreError:
        raise
    except NodbotError as error:
        session.record("outcome", task, status="failed", error=session.failure(error))
    else:
        session.record("outcome", task, status="done", value=child.history.id)


def _rewind(session: Session, differ: Differ) -> None:
    history = session.history
    if reason := endings.why_blocked(history, differ):
        if history.cancel or history.cancel_raised:
            return endings.end(session, "cancelled", error=t("run.changed_no_clean_up"))
        return endings.end(session, "blocked", error=reason)
    question = differ.recorded.question
    if differ.unreadable and question and question.state == "settled":
        session.decide("close", question=question.id, state="withdrawn", reason="changed")
    return session.decide("rewind", position=differ.recorded.position)
