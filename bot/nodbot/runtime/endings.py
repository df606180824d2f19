"""How a run ends, and what it then says."""

import json
import traceback

from pydantic_core import to_json

from nodbot.bundled import PACKAGE
from nodbot.errors import Blocked, Cancelled, NodbotError, StepFailed, StoreError
from nodbot.i18n import aside, labelled, sentences, series, t
from nodbot.replay import values
from nodbot.replay.history import History, Json
from nodbot.replay.replayer import Differ, Finish
from nodbot.runtime.session import Session
from nodbot.runtime.streaks import note_ending
from nodbot.unyielded import place

MOST_DIFFERENCES = 3


def finish(session: Session, outcome: Finish) -> None:
    history, error = session.history, outcome.error
    if isinstance(error, StoreError):
        raise error
    if isinstance(error, Cancelled) or (error is None and history.cancel_raised):
        unknown = [slot.name for slot in history.steps() if slot.intent]
        note = t("run.cancelled_unknown", steps=series(unknown)) if unknown else ""
        notes = sentences(filter(None, [history.abandoned, note]))
        return end(session, "cancelled", error=notes or None)
    if error is not None:
        status = "blocked" if isinstance(error, Blocked) else "failed"
        why = session.files.explain(explain(error))
        return end(session, status, error=why, **_where_to_retry(session, error))
    try:
        values.require_shallow(outcome.value)
        values.require_size(
            text := to_json(outcome.value, inf_nan_mode="null", bytes_mode="base64")
        )
        result = json.loads(text)
    except values.Unstorable as problem:
        return end(session, "failed", error=t("limits.unstorable_result", problem=problem))
    except (ValueError, TypeError) as problem:
        return end(session, "failed", error=t("run.bad_result", problem=problem))
    if history.cancel and "key:nodbot:too-late" not in history.messages:
        return session.say(t("run.too_late"), key="nodbot:too-late")
    return end(session, "done", result=session.setup.masker.known(result))


def end(session: Session, status: str, *, error: str | None = None, **fields: Json) -> None:
    result = fields.get("result")
    fields |= note_ending(session.store, session.history, status, result, session.clock())
    session.decide(
        "end", status=status, error=error and session.setup.masker.text(error[:6000]), **fields
    )


def _where_to_retry(session: Session, error: BaseException) -> dict[str, Json]:
    """`retry` takes the steps from `redo` up to `after` again, but for those in `keep`.

    They are the step behind the error, with the rest of its `Parallel`. A workflow that blocks
    itself does so on what it has just read or been told, so that step is taken again.
    """
    slots, before = session.history.slots, session.replay.last_before(error)
    cause: BaseException | None = error
    for _ in range(100):
        if isinstance(cause, StepFailed) and (group := cause._positions):
            keep = [position for position in group if slots[position].status == "done"]
            return {"redo": group.start, "after": group.stop, "keep": keep}
        cause = cause and (cause.__cause__ or cause.__context__)
    harmless = all(p in slots and slots[p].kind in ("call", "prompt", "ask") for p in before)
    redo = before.start if isinstance(error, Blocked) and harmless else before.stop
    return {"redo": redo, "after": before.stop}


def why_blocked(history: History, differ: Differ) -> str | None:
    """Why the run cannot be rewound to where the code differs, if it cannot."""
    slot, error = differ.recorded, differ.found.error if isinstance(differ.found, Finish) else None
    names = {"number": slot.position + 1, "step": slot.name, "run": history.id}
    if error is not None and not isinstance(error, Blocked):
        return t("run.blocked_raises", error=explain(error), **names)
    if effect := history.effect_from(slot.position):
        return t("run.blocked_effect", effect=effect.name, **names)
    if history.differences == (slot.position, MOST_DIFFERENCES - 1):
        return t("run.blocked_unsteady", times=MOST_DIFFERENCES, **names)
    return None


def explain(error: BaseException) -> str:
    if isinstance(error, StepFailed) and error.step:
        if error.type in ("NodbotError", "Overflow", "OverBudget"):  # written to be read first
            return f"{error}\n{t('run.at_step', step=error.step)}"
        return aside(labelled(error.step, error), error._place)
    if isinstance(error, NodbotError | Blocked):
        return str(error)
    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if not f.filename.startswith(str(PACKAGE)) and not f.filename.startswith("<")
    ]
    where = f"{place(frames[-1].filename, frames[-1].lineno)}: " if frames else ""
    return f"{where}{type(error).__name__}: {error}"
