"""What the present code would do with a run. It replays, and records and runs nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from nodbot.replay.history import History
from nodbot.replay.replayer import Differ, Finish, Perform, Task
from nodbot.runtime import endings
from nodbot.runtime.session import Session
from nodbot.steps import AskUser
from nodbot.store import Journal

if TYPE_CHECKING:
    from nodbot.runtime.engine import Engine


@dataclass(frozen=True)
class Forecast:
    """The run "resumes" as it is, or its code differs at a step and it then:

    "asks" a new question there, "ends" there, "rewinds" and runs steps whose results nobody can
    know yet, "blocks", or "raises" (and so would block). `reason` is that step's name, or why it
    blocks. `task` is the next step, if there is one.
    """

    outcome: Literal["resumes", "asks", "ends", "rewinds", "blocks", "raises"]
    reason: str = ""
    task: Task | None = None


def forecast(engine: Engine, journal: Journal) -> Forecast:
    """Raises `WorkflowError` if the run's workflow is not loaded."""
    session = Session(engine, journal, dry=True)
    with session.active():
        move = session.replay.next()
    if not isinstance(move, Differ):
        return Forecast("resumes", task=move.tasks[0] if isinstance(move, Perform) else None)
    found, step = move.found, move.recorded.name
    if reason := endings.why_blocked(journal.history, move):
        if isinstance(found, Finish) and found.error is not None:
            return Forecast("raises", endings.explain(found.error))
        return Forecast("blocks", reason)
    if isinstance(found, Finish):
        return Forecast("ends", step)
    is_new = move.unreadable or found.identity.fingerprint not in _reusable(journal.history, found)
    return Forecast(
        "asks" if isinstance(found.step, AskUser) and is_new else "rewinds", step, found
    )


def _reusable(history: History, task: Task) -> list[str]:
    slots = [slot for slot in history.steps() if slot.position >= task.position]
    return [slot.fingerprint for slot in slots + [question.slot for question in history.loose]]
