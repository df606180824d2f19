"""Steps that an MCP host carries out: each `Delegate`, and each `Prompt` that names no model.

    offer -> reply -> fits                 done
                   -> does not fit         offered again, with its number; at last the step fails
                   -> is an error          the step fails
          -> no reply in time              the run is cancelled

Whoever drives the run records the offer, and takes up the reply after replay. So a reply holds only
for a step that the code still has, and no process needs to know whether the host is there.

A `Delegate` is an effect. Its intent is recorded as the host is first shown it, and only a value
that fits settles its outcome.
"""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from nodbot.context import HOST
from nodbot.durations import spell
from nodbot.errors import NodbotError, Overflow, UsageError, WorkflowError
from nodbot.i18n import phrase, t
from nodbot.models import hosted
from nodbot.models.asking import ROUNDS
from nodbot.models.costs import Tab
from nodbot.people import MCP, Person
from nodbot.replay import values
from nodbot.replay.history import History, Json, Offer
from nodbot.replay.replayer import Perform, Task
from nodbot.runtime import asking, calls, effects
from nodbot.runtime.session import Session
from nodbot.steps import Delegate, Prompt, Step
from nodbot.store import Conflict, Journal

if TYPE_CHECKING:
    from nodbot.runtime.engine import Engine

LIFETIME = 86400.0  # of an offer
LONGEST_TASK = LONGEST_VALUE = 400_000  # characters
_NOBODY = Person(f"{MCP}:", "nodbot")


def takes(history: History, step: Step[Any]) -> bool:
    return isinstance(step, Delegate) or (
        history.hosted and isinstance(step, Prompt) and step.model is None
    )


def perform(session: Session, work: Perform) -> float | None:
    """Make the next move, or give the time to wait until. The rest of a `Parallel` runs here."""
    history = session.history
    theirs = [task for task in work.tasks if takes(history, task.step)]
    ours = [task for task in work.tasks if not takes(history, task.step)]
    if (due := _move(session, theirs)) is None or not ours:
        return due
    until = calls.perform(session, replace(work, tasks=ours))
    return None if until is None else min(until, due)


def _move(session: Session, tasks: list[Task]) -> float | None:
    history, now = session.history, session.clock()
    if offer := history.offer:
        task = next(task for task in tasks if task.position == offer.slot.position)
        if offer.reply:
            _take_up(session, task, offer, offer.reply)
        elif now < offer.due:
            return offer.due
        else:
            _run_out(session, task)
        return None
    due = {task.position: slot.due for task in tasks if (slot := history.slots.get(task.position))}
    task = min(tasks, key=lambda task: max(due.get(task.position) or 0, now))
    slot = history.slots.get(task.position)
    if slot and slot.due and slot.due > now:
        return slot.due
    if slot and slot.intent:  # the run was retried
        return effects.settle_doubt(session, task, slot)
    if history.abandoned:  # its clean-up must not wait all over again
        session.decide("outcome", task, status="skipped")
    else:
        _offer(session, task)
    return None


def _offer(session: Session, task: Task, problem: str = "", wrong: int = 0) -> None:
    step, tab = task.step, Tab()
    assert isinstance(step, Prompt | Delegate)
    try:
        text, schema = _wording(session, step, tab), values.json_schema(step.schema)
    except Exception as error:
        return _fail(session, task, error)
    asking.withdraw_stale(session)
    limit = step.time_limit if isinstance(step, Prompt) else None
    return session.decide(
        "offer",
        task,
        text=text,
        schema=session.setup.masker.known(schema),
        templates=tab.templates,
        due=session.clock() + min(limit or LIFETIME, LIFETIME),
        problem=problem,
        wrong=wrong,
    )


def _wording(session: Session, step: Prompt[Any] | Delegate[Any], tab: Tab) -> str:
    history = session.history
    if not history.hosted:
        raise WorkflowError(t("mcp.needs_host"))
    if isinstance(step, Delegate):
        effects.refuse_masked(session, step)
        text = session.setup.masker.text(step.task)
    else:
        text = hosted.wording(session.setup.models, step, history.language, tab)
    if len(text) > LONGEST_TASK:
        raise Overflow(t("mcp.long_task", limit=f"{LONGEST_TASK:,}"))
    return text


def _take_up(session: Session, task: Task, offer: Offer, reply: Json) -> None:
    step = task.step
    assert isinstance(step, Prompt | Delegate)
    if reply["error"]:
        return _fail(session, task, NodbotError(t("mcp.host_failed", error=reply["error"])))
    try:
        stored = calls.storable(session, task, hosted.read(reply["value"], step.schema))
    except ValueError as error:
        problem = phrase(session.setup.masker.text(str(error))[:1000])
        if (wrong := offer.entry["wrong"] + 1) < ROUNDS:
            return _offer(session, task, problem, wrong)
        gave_up = t("mcp.invalid", rounds=ROUNDS, problem=problem)
        return _fail(session, task, NodbotError(gave_up))
    except Exception as error:  # a validator of the workflow's own, say
        return _fail(session, task, error)
    if isinstance(step, Prompt):
        stored |= Tab(model=HOST.name, templates=offer.entry["templates"]).fields
    if reply["masked"]:
        stored["masked"] = True
    seconds = round(reply["at"] - offer.entry["at"], 4)
    return session.record("outcome", task, status="done", seconds=seconds, **stored)


def _run_out(session: Session, task: Task) -> None:
    limit = task.step.time_limit if isinstance(task.step, Prompt) else None
    if limit and limit < LIFETIME:
        return _fail(session, task, TimeoutError(t("run.timed_out", limit=spell(limit))))
    why = t("mcp.abandoned", time=spell(LIFETIME))
    return session.decide("cancel", by=asdict(_NOBODY), why=why, abandoned=True)


def _fail(session: Session, task: Task, error: Exception) -> None:
    if isinstance(task.step, Prompt):
        calls.record(session, calls.Attempt(task, error=error))  # which knows of `.retry()`
    else:
        session.record("outcome", task, status="failed", error=session.failure(error), unknown=True)


# For whoever speaks to the host


def waiting(engine: "Engine", history: History) -> Offer | None:
    """The offer that the host may reply to."""
    offer = history.offer
    is_open = offer and not offer.reply and not history.cancel and engine.clock() < offer.due
    return offer if is_open else None


def hand_out(engine: "Engine", journal: Journal) -> tuple[Offer | None, bool]:
    """The offer to show the host now, and whether its work may have been begun already."""
    history = journal.history
    while True:
        length, offer = len(history.entries), waiting(engine, history)
        if offer is None or offer.slot.kind != Delegate.kind:
            return offer, False
        if offer.slot.intent:
            return offer, True
        step = {k: offer.entry[k] for k in ("position", "kind", "name", "fingerprint", "input")}
        with suppress(Conflict):
            journal.append({"type": "intent", "at": engine.clock(), **step}, length)
            return offer, False


def give(engine: "Engine", journal: Journal, number: int, value: Json, error: str = "") -> bool:
    """Put the host's reply on disk. False, with nothing changed, unless this offer is waiting."""
    if len(json.dumps(value, ensure_ascii=False)) > LONGEST_VALUE:
        raise UsageError(t("mcp.long_value", limit=f"{LONGEST_VALUE:,}"))
    history, masker = journal.history, engine.setup().masker
    masked = masker.known(value)
    reply = {"value": masked, "masked": masked != value, "error": masker.text(error)[:4000]}
    while True:
        length, offer = len(history.entries), waiting(engine, history)
        unseen = offer and offer.slot.kind == Delegate.kind and not offer.slot.intent
        if offer is None or offer.number != number or unseen:
            return False
        with suppress(Conflict):
            journal.append({"type": "reply", "at": engine.clock(), **reply}, length)
            engine.listener.ready(history.id)
            return True
